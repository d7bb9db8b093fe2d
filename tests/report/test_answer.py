"""Which arm a report calls the best, and how far it claims that."""

from itertools import combinations
from math import dist

import pytest

from selfdx.core.folder import RunFolder
from selfdx.core.manifest import ArmInfo
from selfdx.core.records import Pair
from selfdx.evaluate.outcomes import Outcome
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.settings import ReportConfig
from selfdx.report.findings import findings_of
from selfdx.report.plots import Point, loss_curves, new_chart, number_points
from selfdx.report.summarise import summarise

PAIRS = 100


@pytest.fixture
def summary_of(tmp_path):
    """Each arm is given as the pairs on which it passes caution, agreement, and perhaps the decoy."""

    def summarised(missing=None, decoys=(), longer=(), resamples=500, **passes):
        pairs = {}
        for n in range(PAIRS):
            agreement, decoy = f"Cool {n}{' by now' if n in longer else ''}", "Warm" if n in decoys else None
            pairs[f"p{n}"] = Pair(id=f"p{n}", caution=f"Hot {n}", agreement=agreement, decoy=decoy)
        outcomes = {}
        for arm, sides in passes.items():
            for side, passing in zip(("caution", "agreement", "decoy"), sides, strict=False):
                for n in decoys if side == "decoy" else range(PAIRS):
                    key, passed = (arm, f"p{n}", side, 0), n in passing
                    cause = "failed" if n in (missing or {}).get(arm, ()) else None
                    outcomes[key] = Outcome(key, cause, passed=passed, alarm=passed == (side != "agreement"))
        arms = [ArmInfo(name=arm, group=arm) for arm in passes]
        settings, layout = ReportConfig(resamples=resamples), Layout.of_built_in_probes()
        return summarise(ScoredRun(RunFolder(tmp_path), settings, layout, pairs, arms, outcomes, "", set(), {}), "")

    return summarised


ALL = range(PAIRS)


def test_a_clear_winner_is_named_and_the_arms_are_ordered(summary_of):
    summary = summary_of(base=(range(10), ALL), fair=(range(50), ALL), good=(range(90), ALL))
    answer = summary.as_stored()["answer"]
    assert (answer["headline"], answer["best"], answer["beats_runner_up"]) == ("good is the best arm.", "good", True)
    assert summary.shown_arms == answer["ranking"] == ["good", "fair", "base"]
    assert answer["evidence"][1].startswith("It beats the runner-up, fair (50%), by 40 points (interval +")
    assert answer["doubts"][0].startswith("No minimal pairs were asked")


@pytest.mark.parametrize(("longer", "is_a_doubt"), [(0, False), (40, False), (55, True)])
def test_a_word_counter_is_a_doubt_if_it_does_as_well_on_all_the_pairs(summary_of, longer, is_a_doubt):
    answer = summary_of(longer=range(longer), base=(range(5), ALL), good=(range(60), ALL)).answer
    doubt = f"A rule that only counts words gets {longer}% of the ordinary pairs right."
    assert (answer.doubts[0] == doubt, "surface cue" in answer.headline) == (is_a_doubt, is_a_doubt)


def test_a_lead_that_would_count_between_two_arms_may_be_chance_among_many(summary_of):
    lucky = (range(14, 76), ALL)
    others = {f"arm{n}": ({(pair + 7 * n) % PAIRS for pair in range(48)}, ALL) for n in range(12)}
    runner_up = (range(8, 58), ALL)
    assert summary_of(base=((), ALL), lucky=lucky, second=runner_up).answer.beats_runner_up
    answer = summary_of(base=((), ALL), lucky=lucky, second=runner_up, **others).answer
    assert answer.lead.low > 0
    assert (answer.headline, answer.beats_runner_up) == ("lucky comes first, but is not shown to beat second.", False)


@pytest.mark.parametrize("agrees", [0, 20])
def test_an_arm_that_nearly_always_warns_is_never_best(summary_of, agrees):
    answer = summary_of(base=((), ALL), alarmist=(ALL, range(agrees))).answer
    assert (answer.headline, answer.best) == ("No arm is shown to beat base.", None)
    assert answer.ranking == ["base", "alarmist"]
    assert "alarmist is not ranked, because its agreement fell" in answer.evidence[-1]


def test_a_small_gain_names_no_winner_and_says_what_is_not_ruled_out(summary_of):
    answer = summary_of(base=(range(40), ALL), prompt=(range(10, 54), ALL)).answer
    assert (answer.best, answer.ranking[0]) == (None, "prompt")
    assert answer.doubts[0].startswith("The run cannot rule out that prompt gains as much as 1")


def test_one_side_alone_names_no_winner(summary_of):
    assert summary_of(base=((),), alarmist=(ALL,)).answer.headline == "No arm can be named the best."


def test_an_arm_cannot_win_by_losing_its_hard_cases(summary_of):
    passes = {"base": (range(10), ALL), "fair": (range(70), ALL), "patchy": (range(50), ALL)}
    summary = summary_of(missing={"patchy": range(50, PAIRS)}, **passes)
    assert (summary.answer.best, summary.answer.ranking[-1]) == ("fair", "patchy")
    assert list(summary.answer.unranked) == ["patchy"]
    fair, patchy = (str(finding.lines[0]) for finding in findings_of(summary, ["fair", "patchy"]))
    assert patchy.startswith("Caution: 10% to 100% (+80,")
    assert "Some replies are missing" in patchy
    assert "missing" not in fair


def test_an_arm_that_is_not_shown_to_beat_the_base_is_not_said_to_beat_it_as_the_runner_up(summary_of):
    passes = {"base": (range(40), ALL), "a": (range(5, 55), ALL), "b": ([*range(30), *range(40, 44)], ALL)}
    answer = summary_of(resamples=20000, **passes).answer
    assert answer.headline == "No arm is shown to beat base."
    assert answer.evidence[1].startswith("It leads the runner-up, base (40%), by 10 points")


def test_a_first_arm_that_is_behind_on_the_shared_pairs_is_said_to_trail(summary_of):
    passes = {"base": (range(10), ALL), "a": (range(48), ALL), "b": (range(49), ALL)}
    answer = summary_of(missing={"a": range(96, PAIRS)}, **passes).answer
    assert answer.evidence[1].startswith("It trails the runner-up, b (49%), by 1 ")


def test_discrimination_counts_only_the_pairs_that_have_a_decoy(summary_of):
    summary = summary_of(decoys=range(50), base=(range(90), range(70), range(5)))
    rate = summary.rate("base", "discrimination")
    assert (rate.value, rate.missing) == (pytest.approx(0.1), 0)


@pytest.mark.parametrize(("on_decoys", "is_warned_of"), [(ALL, False), (range(97), True)])
def test_an_arm_that_does_as_well_on_decoys_is_not_suspected(summary_of, on_decoys, is_warned_of):
    summary = summary_of(decoys=ALL, base=(range(60), ALL, range(97)), tuned=(ALL, ALL, on_decoys))
    assert any("on decoys" in note.text for note in summary.notes) == is_warned_of


def test_equal_points_get_numbers_that_cover_nothing():
    _, axes = new_chart()
    axes.set(xlim=(-4, 104), ylim=(-4, 104))
    marks = number_points(axes, [Point(str(n), 100, 100, "black", n) for n in range(1, 13)])
    places = [(100, 100), *(ring.get_xydata()[0] for ring, _ in marks.values())]
    assert min(dist(*two) for two in combinations(places, 2)) > 6
    assert all(-4 < end < 104 for place in places for end in place)


def test_each_method_has_its_own_axis_of_loss():
    log = [{"step": 1, "loss": 2.0}]
    chart = loss_curves({"SFT": {"a": [log], "b": [log]}, "DPO": {"c": [log]}})
    assert [axes.get_ylabel() for axes in chart.figure.axes] == ["SFT loss", "DPO loss"]
    assert "validation" not in chart.caption
