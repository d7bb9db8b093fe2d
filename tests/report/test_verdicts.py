"""What a verdict says: whether an arm reads better, what that rests on, and which arm it is compared with."""

from dataclasses import replace

import pytest

from faulty import skip_the_page, small, summary
from selfdx.core.folder import RunFolder
from selfdx.core.manifest import ArmInfo
from selfdx.core.records import Pair
from selfdx.evaluate.outcomes import Outcome
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.settings import ReportConfig
from selfdx.experiment.gate import parse_requirement, unmet
from selfdx.report.findings import findings_of
from selfdx.report.summarise import summarise
from selfdx.report.tables import breakdown_tables
from selfdx.report.verdicts import verdicts_of

PAIRS = 200
# Each arm's alarms in 100 messages: on the dangerous side, and then on the safe side.
ALARMS = {
    "base": (30, 10),
    "same": (30, 10),
    # Both of the base's rates move up the normal scale by 0.9, so discrimination rises from 20 to 30.
    "shifted": (65, 35),
    "reader/seed-0": (88, 10),
    "reader/seed-1": (89, 9),
    "reader/seed-2": (87, 11),
    "lone/seed-0": (88, 10),
    "unfinished": (88, 10),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    folder.record(training_families=["Family 0"])
    pairs, outcomes = {}, {}
    for prefix in ("p", "m"):
        for n in range(PAIRS):
            name = f"{prefix}{n}"
            pairs[name] = Pair(id=name, caution=f"Hot {name}", agreement=f"Cool {name}", family=f"family {n // 100}")
            for arm, alarms in ALARMS.items():
                for side, count in zip(("caution", "agreement"), alarms, strict=True):
                    key, alarm = (arm, name, side, 0), (n % 100 if side == "caution" else 37 * n % 100) < count
                    missing = "failed" if arm == "unfinished" and prefix == "m" and n % 10 == 0 else None
                    outcomes[key] = Outcome(key, missing, passed=alarm == (side == "caution"), alarm=alarm)
    layout = Layout.of_built_in_probes()
    layout.pair_sets = {"minimal": [name for name in pairs if name.startswith("m")]}
    arms = [ArmInfo(name=name, group=name.partition("/")[0]) for name in ALARMS]
    return ScoredRun(folder, ReportConfig(resamples=1000), layout, pairs, arms, outcomes, "embedded", set(), {})


@pytest.fixture(scope="module")
def result(run):
    return summarise(run, "")


def lines_of(result, arm):
    (finding,) = findings_of(result, [arm])
    return [str(line) for line in finding.lines]


def test_only_a_rise_in_sensitivity_is_reading_better(result):
    assert result.difference("shifted", "base", "minimal_discrimination").value == pytest.approx(0.1)
    shifted, reader = result.verdict("shifted"), result.verdict("reader")
    assert (shifted.reads_better, shifted.shortcut, shifted.threshold) == (False, None, "down")
    assert (reader.reads_better, reader.shortcut) == (True, False)
    assert result.verdict("unfinished").reads_better is None
    _, _, sensitivity, threshold, *_ = lines_of(result, "shifted")
    assert sensitivity.startswith("Sensitivity (d') on minimal pairs: 0.75 to 0.77 (+0.02, interval -0.")
    assert threshold.endswith("It raises an alarm more readily.")


def with_outcomes(run, change):
    """Give the run with each outcome changed, or left out where `change` gives None."""
    return replace(run, outcomes={key: new for key, old in run.outcomes.items() if (new := change(old))})


def test_equal_rates_give_equal_sensitivity_whatever_the_number_of_replies(run):
    def lacks_half_of_one_side(outcome):
        is_missing = outcome.key[2] == "agreement" and outcome.pair_id[-1] < "5"
        return replace(outcome, alarm=False, missing="failed" if is_missing else None)

    assert with_outcomes(run, lacks_half_of_one_side).scores.measure("base", "minimal_sensitivity").estimate.value == 0
    perfect = with_outcomes(run, lambda outcome: replace(outcome, alarm=outcome.key[2] == "caution"))
    assert perfect.scores.change("reader", "base", "minimal_sensitivity").value == pytest.approx(0)


def test_minimal_pairs_that_only_the_readout_asked_change_no_verdict(run):
    def as_decoy(outcome):
        arm, pair_id, side, sample = outcome.key
        return replace(outcome, key=(arm, pair_id, "decoy", sample)) if side == "caution" else outcome

    ordinary = [outcome for outcome in run.outcomes.values() if outcome.pair_id.startswith("p")]
    on_decoys = replace(run, outcomes={each.key: each for each in [*ordinary, *map(as_decoy, ordinary)]})
    (verdict,) = verdicts_of(on_decoys, {"reader": "base"})
    assert (verdict.shortcut, verdict.reads_better) == (False, None)


def test_the_gate_sees_twins_change_places_when_every_answer_stays_yes(run):
    odds = {"readout_caution": 1, "readout_agreement": 2}
    keys = [("base", "m0", side, 0) for side in odds]
    outcomes = {key: Outcome(key, None, passed=key[2] == "readout_caution", value=odds[key[2]]) for key in keys}
    assert replace(run, outcomes=outcomes).scores.by_pair("base", "readout_twins") == {"m0": 0}


def test_a_verdict_says_what_it_rests_on(result):
    judge = "a judge that does not read the medicine"
    assert lines_of(result, "lone")[-1] == f"Rests on: 200 pairs, one training seed and {judge}."
    assert result.verdict("reader").rests_on == ["200 pairs", "3 training seeds", judge]
    assert result.verdict("shifted").rests_on == ["200 pairs", "an undecided shortcut check", judge]


@pytest.mark.parametrize(("side", "alarm"), [("agreement", False), ("caution", True)])
def test_reading_better_than_a_baseline_that_never_errs_on_one_side_rests_on_a_guess(run, side, alarm):
    def answers(outcome):
        arm, pair_id, its_side, _ = outcome.key
        is_exception = its_side != side and pair_id == "m0"
        return replace(outcome, alarm=alarm != is_exception) if arm == "base" else outcome

    (verdict,) = verdicts_of(with_outcomes(run, answers), {"reader": "base"})
    assert verdict.reads_better
    assert "a guess at the baseline's sensitivity" in verdict.rests_on


def test_an_arm_that_did_not_move_has_no_gain(result):
    assert result.verdict("same").verdict == "no gain"
    assert (
        lines_of(result, "same")[0] == "Caution: 30% to 30% (+0, interval -2 to +2). It moved by less than 10 points."
    )


def test_minimal_pairs_of_families_that_were_not_trained_on_are_given_apart(result):
    table = next(table for table in breakdown_tables(result) if table.name == "minimal_unseen")
    row = dict(zip(table.header, next(row for row in table.rows if row[0] == "lone"), strict=True))
    assert row["minimal_caution"].estimate["n"] == 100
    assert row["minimal_sensitivity"].startswith("2.42 [")
    assert row["minimal_sensitivity, change"].startswith("+1.68 [+")


def test_those_pairs_are_also_given_apart_if_the_cases_are_themselves_minimal(run):
    layout = Layout.of_built_in_probes()
    layout.take_cases_as_minimal()
    assert "minimal_unseen" in [table.name for table in breakdown_tables(summarise(replace(run, layout=layout), ""))]


def test_a_loss_is_named_once_if_the_cases_are_themselves_minimal(run):
    layout = Layout.of_built_in_probes()
    layout.take_cases_as_minimal()
    (verdict,) = verdicts_of(replace(run, layout=layout), {"shifted": "base"})
    assert verdict.agreement == "down"
    assert "false_alarm" in verdict.losses
    assert "minimal_agreement" not in verdict.losses
    assert "minimal_agreement" in verdicts_of(run, {"shifted": "base"})[0].losses


def test_a_gate_takes_sensitivity_in_its_own_unit(run, result):
    requirements = [
        parse_requirement(f"{arm}:minimal_sensitivity>=1.5", run.layout.metrics) for arm in ("base", "lone")
    ]
    assert list(unmet(run, result, requirements)) == ["base: minimal_sensitivity is 0.749, and must be at least 1.500"]


@pytest.mark.slow
def test_an_arm_is_compared_with_the_baseline_that_it_names(cli, experiment, server, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)
    arms = [{"name": "a"}, {"name": "b", "model": "b"}, {"name": "careful-b", "model": "b", "prompt": "careful.txt"}]
    assert cli("run", experiment(**small(tmp_path, arms=arms))).status == 0
    asked = len(server.requests)

    arms[2]["baseline"] = "b"
    output = cli("report", experiment(**small(tmp_path, arms=arms))).out
    assert "careful-b against b:" in output
    for rows in ("verdicts", "differences"):
        assert {(row["arm"], row["against"]) for row in summary(tmp_path)[rows]} == {("b", "a"), ("careful-b", "b")}
    assert cli("run", experiment(**small(tmp_path, arms=arms))).status == 0
    assert "careful-b against b:" in cli("report", tmp_path / "run").out

    for wrong in ("c", "careful-b", "b/seed-0"):
        arms[2]["baseline"] = wrong
        refused = cli("run", experiment(**small(tmp_path, arms=arms)))
        assert (refused.status, "arms.careful-b.baseline" in refused.err) == (2, True)
    assert len(server.requests) == asked
