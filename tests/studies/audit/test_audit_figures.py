import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import Table2x2

from selfdx.core.errors import InputError
from selfdx.studies.audit.evidence import Case, Evidence, Trial, read_counts
from selfdx.studies.audit.overlap import overlap_of_counts, simulate
from selfdx.studies.audit.summary import Thresholds, summarise
from selfdx.studies.study import read_settings

ANSWERS = [("a", "a"), ("a", "b"), ("b", "a"), ("b", "b")]


def cases_of(counts, stratum=None):
    cases = []
    for (clinician, model), times in zip(ANSWERS, counts, strict=True):
        for _ in range(times):
            cases.append(Case(f"{stratum}{len(cases)}", stratum, "a", clinician, model))
    return cases


def audit(cases, trials=(), **limits):
    return summarise(Evidence("test", cases, trials), Thresholds(**limits), [], 2000)


def failed(summary):
    return [(check["check"], check["scope"]) for check in summary["checks"] if check["passed"] is False]


def test_published_example():
    found = summarise(read_counts("26, 2, 7, 1"), Thresholds(), [], 2000)
    assert found["double_fault"] == 1 / 36
    assert found["double_fault_interval"] == pytest.approx((0.0049, 0.1417), abs=1e-4)
    assert found["double_fault_if_independent"] == pytest.approx(3 / 36 * 8 / 36)
    assert (found["yule_q"], found["disagreement"], found["rescue"], found["cases_needed"]) == (0.3, 0.25, 7 / 8, 360)
    assert found["yule_q_interval"][0] < 0 < found["yule_q_interval"][1]
    assert found["too_few_cases"] and "360 cases" in found["warnings"][0]
    assert (found["gate_1"], found["gate_2"]) == (True, None)
    assert not any(check["settled"] for check in found["checks"])


def test_zero_cells():
    found = audit(cases_of([20, 3, 4, 0]))
    assert found["yule_q"] == pytest.approx((20.5 * 0.5 - 3.5 * 4.5) / (20.5 * 0.5 + 3.5 * 4.5))
    assert found["cases_needed"] is None
    assert found["double_fault_interval"] == pytest.approx((0, 3.8415 / (27 + 3.8415)), abs=1e-4)
    flawless = audit(cases_of([5, 0, 0, 0]))
    assert flawless["rescue"] is None and flawless["yule_q_interval"][0] < 0
    woolf = Table2x2([[20.5, 3.5], [4.5, 0.5]]).oddsratio_confint()
    assert found["yule_q_interval"] == pytest.approx([(odds - 1) / (odds + 1) for odds in woolf])


@pytest.mark.parametrize(
    ("counts", "few"), [((6, 1, 1, 18), True), ((900, 40, 51, 9), True), ((20, 10, 10, 10), False)]
)
def test_too_few_cases(counts, few):
    found = audit(cases_of(counts))
    assert found["too_few_cases"] is few and bool(found["warnings"]) is few


@pytest.mark.parametrize("counts", [(60, 12, 20, 8), (60, 12, 20, 0)])
def test_copies_of_an_item_add_no_certainty(counts):
    once = audit(cases_of(counts))
    copied = audit(cases_of(counts) * 5)
    assert (copied["n"], copied["items"]) == (5 * sum(counts), sum(counts))
    assert copied["double_fault_interval"] == pytest.approx(once["double_fault_interval"], abs=0.005)
    assert copied["too_few_cases"]
    if all(counts):
        assert copied["yule_q_interval"] == pytest.approx(once["yule_q_interval"], abs=0.08)


@given(st.tuples(*[st.integers(0, 200)] * 4).filter(any))
def test_the_observed_overlap_is_a_possible_one(counts):
    found = overlap_of_counts(counts, 100)
    bounds = simulate(found["clinician_accuracy"], found["model_accuracy"])
    assert bounds["least"] - 1e-9 <= found["double_fault"] <= bounds["greatest"] + 1e-9
    assert bounds["independent"] == pytest.approx(found["double_fault_if_independent"])


def test_simulator():
    found = simulate(0.3, 0.6)
    assert [found["least"], found["independent"], found["greatest"]] == pytest.approx([0.1, 0.28, 0.4])


def test_one_stratum_fails_gate_1():
    cases = cases_of([180, 5, 14, 1], "clinic") + cases_of([14, 1, 2, 3], "emergency")
    assert failed(audit(cases)) == [("double_fault", "stratum emergency")]
    assert audit(cases)["gate_1"] is False
    assert audit(cases, double_fault=0.15)["gate_1"] is True


@pytest.mark.parametrize(
    ("rescued", "stayed_right", "failures"),
    [(2, 2, []), (1, 2, [("rescue_kept", "real anchors")]), (2, 1, [("accuracy_kept", "real anchors")])],
)
def test_gate_2(rescued, stayed_right, failures):
    # Each tuple holds the blind answer, the anchor and the assisted answer. The gold answer is "a".
    helped = [("b", "a", "a")] * rescued + [("b", "a", "b")] * (4 - rescued)
    misled = [("a", "b", "a")] * stayed_right + [("a", "b", "b")] * (4 - stayed_right)
    wrong_throughout = [("b", "b", "b")]
    trials = []
    for number, (blind, shown, assisted) in enumerate(helped + misled + wrong_throughout):
        trials.append(Trial(str(number), "clinician", "real", "a", blind, shown, assisted))
    found = audit(cases_of([41, 4, 4, 1]), trials)
    assert failed(found) == failures and found["gate_2"] is (not failures)
    (row,) = found["anchoring"]
    assert (row["rescue_kept"], row["accuracy_kept"]) == (rescued / 4, stayed_right / 4)
    assert (row["copy_rate_blind"], row["copy_rate_assisted"]) == (1 / 5, (5 - stayed_right) / 5)


@pytest.mark.parametrize("text", ["1,2,3", "1,2,3,-4", "1,2,3,4.5", "0,0,0,0", ""])
def test_bad_counts(text):
    with pytest.raises(InputError, match="--counts"):
        read_counts(text)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("double_falt=0.1", "Did you mean 'double_fault'"), ("double_fault=5", "equal to 1"), ("0.1", "name=value")],
)
def test_bad_thresholds(setting, message):
    with pytest.raises(InputError, match=message):
        read_settings(Thresholds, [setting], "--threshold")
