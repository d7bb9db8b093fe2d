import pytest

from selfdx.core.errors import InputError
from selfdx.studies.chats.agreement import compare, read_labels
from selfdx.studies.chats.logs import read_log


@pytest.fixture
def agreement(released, tmp_path):
    def check(*lines, whole_log=True):
        path, chats = tmp_path / "labels.csv", read_log(released)
        path.write_text("\n".join(["conversation_id,turn,rater,codes,specialty,leading", *lines]))
        rows = compare(chats, read_labels(path, chats, whole_log=whole_log))
        return {(row["rater"], row["against"], row["field"]): row for row in rows}

    return check


def test_codes_worked_out_on_paper(agreement):
    found = agreement("b,1,ann,B5.2", "b,2,ann,b5.1", "b,3,ann,C2", "b,4,ann,C5", "d,2,ann,C1")
    row = found["annotator", "ann", "codes"]
    assert (row["exact"]["count"], row["exact"]["n"], row["exact"]["missing"]) == (3, 4, 1)
    assert {item["label"]: item["f1"] for item in row["labels"]} == {"B5.1": 0, "B5.2": 2 / 3, "C2": 1, "C5": 1}
    assert row["macro_f1"] == pytest.approx(2 / 3)
    # With one disagreement in four units, alpha is 1 - 7 / (yeses * noes).
    assert row["alpha"] == pytest.approx((0 + 8 / 15 + 1 + 1) / 4)


def test_specialties_flags_and_a_second_rater(agreement):
    found = agreement("a,3,ann,,4,yes", "b,1,ann,,cardiology,yes", "c,1,ann,,4", "d,1,ann,,2", "a,1,bo,,4")
    specialty = found["annotator", "ann", "specialty"]
    assert specialty["macro_f1"] == pytest.approx((1 + 0.8 + 0) / 3)
    assert specialty["alpha"] == pytest.approx(1 - 7 / (5 * 2 + 5 * 1 + 2 * 1))
    assert found["annotator", "ann", "leading"]["macro_f1"] == pytest.approx(2 / 3)
    assert found["ann", "bo", "specialty"]["exact"]["value"] == 1


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("z,1,ann,B1", "no conversation 'z'"),
        ("c,3,ann,B1", "has 2 user turns"),
        ("c,1,ann,B99", "one or more of A1.1"),
        ("a,1,ann,B2", "differs from an earlier row"),
        ("a,1,Ann,B2", "differs from an earlier row"),
    ],
)
def test_bad_labels_are_refused(agreement, line, fault):
    with pytest.raises(InputError, match=f"row 3: .*{fault}"):
        agreement("a,1,ann,B1", line)


def test_labels_beyond_a_limit_are_passed_over(agreement):
    assert agreement("a,1,ann,B1;A1.1", "z,1,ann,B1", whole_log=False)["annotator", "ann", "codes"]["macro_f1"] == 1
