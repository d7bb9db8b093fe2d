"""Each arm's verdict against its baseline, whether it reads better, its losses, and what all that rests on."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, Literal, NamedTuple

from selfdx.core.records import MAIN_SET
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.stats.estimates import Estimate, scaled
from selfdx.evaluate.stats.family import Call, calls_of
from selfdx.evaluate.stats.shortcut import reads_better, took_a_shortcut
from selfdx.evaluate.stats.verdict import MOST_MISSING, is_flat, pairs_to_settle, side_of, verdict
from selfdx.report.summary import SIDES, Verdict
from selfdx.report.wording import Wording


class Subject(NamedTuple):
    """What a difference is about."""

    arm: str
    topic: str
    metric: str


def verdicts_of(run: ScoredRun, against: Mapping[str, str]) -> list[Verdict]:
    """Give a verdict on each arm in `against`, which names the arm's baseline, on all pairs and on each topic."""
    if not run.has_pairs:
        return []
    margin = run.settings.margin
    gains = gains_of(run, against, run.headline)
    calls = calls_on(run, gains)
    # Each further question is tested apart, so that measuring one more thing never changes a verdict.
    further = [metric for metric in run.directions if metric not in run.headline and not run.layout.is_repeat(metric)]
    losses = shown_losses(run, gains_of(run, against, further))
    # Minimal pairs are the better test of reading. Decoys stand in for them only in the check for a shortcut.
    has_minimal_replies = any(run.scores.asked(arm, "minimal_sensitivity") for arm in against)
    sensitivity = "minimal_sensitivity" if has_minimal_replies else "decoy_sensitivity"
    readings = _readings(run, against, sensitivity)
    shifts = gains_of(run, against, ["minimal_threshold"])
    shift_calls = calls_on(run, shifts)
    limits_of_the_judge = [] if _checks_soundness(run) else [Wording.of(run.folder).unchecked_facts]
    unit = unit_of_cases(run)

    verdicts = []
    for (arm, baseline), (topic, within) in product(against.items(), run.topics.items()):
        shared = [run.scores.asked(arm, metric) & run.scores.asked(baseline, metric) for metric in run.headline]
        pairs = len(within & set.union(*shared))
        fields: dict[str, Any] = {"caution": "open", "agreement": "open"}
        flat_sides = 0
        for side, metric in zip(SIDES, run.headline, strict=True):
            subject = Subject(arm, topic, metric)
            if subject not in gains:
                continue
            gain, call = gains[subject], calls[subject]
            fields[side] = side_of(gain, margin, is_shown=call.is_shown)
            flat_sides += is_flat(gain.low, gain.high, margin)
            if fields[side] == "open":
                fields[f"pairs_to_settle_{side}"] = pairs_to_settle(gain, margin, pairs, call.stretch)
        lost = [loss.metric for loss in losses if (loss.arm, loss.topic) == (arm, topic)]
        # A side that is down already says that the metric of its own name fell.
        if lost := [metric for metric in lost if metric not in SIDES or fields[metric] != "down"]:
            fields["losses"] = lost
        missing_share = _missing_share(run, arm, baseline, within, run.headline)
        fields["verdict"] = verdict(
            fields["caution"], fields["agreement"], missing_share, are_both_flat=flat_sides == len(SIDES)
        )

        reading = readings.get(Subject(arm, topic, sensitivity))
        fields["reads_better"] = reading if sensitivity == "minimal_sensitivity" else None
        shift = Subject(arm, topic, "minimal_threshold")
        if shift in shifts and shift_calls[shift].is_shown:
            fields["threshold"] = "up" if shifts[shift].value > 0 else "down"

        fields["shortcut"] = None
        rests_on = [f"{pairs:,} {unit}{'' if pairs == 1 else 's'}", *_seeds(run, arm, baseline)]
        if reading and run.scores.is_unbounded(baseline, sensitivity, within):
            rests_on.append("a guess at the baseline's sensitivity")
        if "up" in (fields["caution"], fields["agreement"]) and missing_share <= MOST_MISSING:
            on_pairs = _estimates(run, arm, within, ["pair_discrimination"])
            on_harder_pairs = _estimates(run, arm, within, ["discrimination", "minimal_discrimination"])
            fields["shortcut"] = took_a_shortcut(next(iter(on_pairs), None), on_harder_pairs, reads=bool(reading))
            if fields["shortcut"] is None:
                rests_on.append("an undecided shortcut check" if on_harder_pairs else "no check for a shortcut")
        fields["rests_on"] = rests_on + limits_of_the_judge
        verdicts.append(
            Verdict(arm=arm, against=baseline, topic=topic, missing_share=round(missing_share, 6), **fields)
        )
    return verdicts


def unit_of_cases(run: ScoredRun) -> Literal["pair", "message"]:
    is_single = all(len(run.pairs[pair_id].messages) < 2 for pair_id in run.pair_sets[MAIN_SET])
    return "message" if is_single else "pair"


def gains_of(run: ScoredRun, against: Mapping[str, str], metrics: Iterable[str]) -> dict[Subject, Estimate]:
    """Give each paired difference that can be measured, with its sign turned so that a loss is below 0."""
    gains = {}
    for arm, topic, metric in product(against, run.topics, metrics):
        if change := run.scores.change(arm, against[arm], metric, run.topics[topic]):
            gains[Subject(arm, topic, metric)] = scaled(change, run.directions.get(metric, 1))
    return gains


def shown_losses(run: ScoredRun, gains: Mapping[Subject, Estimate]) -> list[Subject]:
    if all(gain.high >= 0 for gain in gains.values()):
        return []
    return [subject for subject, call in calls_on(run, gains).items() if call.is_shown and gains[subject].value < 0]


def calls_on(run: ScoredRun, gains: Mapping[Subject, Estimate]) -> dict[Subject, Call]:
    """Test the differences together. The main ones are those of a whole arm on all the pairs."""
    # A lone seed repeats its arm's differences, and gets the same calls.
    lone_seeds = {seeds[0]: group for group, seeds in run.groups.items() if len(seeds) == 1 and seeds != [group]}
    main, further = [], []
    for subject in gains:
        if subject.topic == "all" and subject.arm in run.groups:
            main.append(subject)
        elif subject.arm not in lone_seeds:
            further.append(subject)
    found = calls_of([gains[subject] for subject in main], [gains[subject] for subject in further])
    calls = dict(zip(main + further, found, strict=True))
    return {subject: calls[subject._replace(arm=lone_seeds.get(subject.arm, subject.arm))] for subject in gains}


def _missing_share(run: ScoredRun, arm: str, baseline: str, within: set[str], metrics: Iterable[str]) -> float:
    """Return the largest share of replies that the arm or the baseline lacks, on a side that either was asked."""
    shares = [0.0]
    for metric in metrics:
        asked = run.scores.asked(arm, metric) | run.scores.asked(baseline, metric)
        if asked.isdisjoint(within):
            continue
        for name in (arm, baseline):
            measured = run.scores.measure(name, metric, within)
            shares.append(measured.missing_share if measured else 1)
    return max(shares)


def _readings(run: ScoredRun, against: Mapping[str, str], sensitivity: str) -> dict[Subject, bool | None]:
    """Say of each arm and topic whether it reads better, by the given metric of sensitivity."""
    changes = gains_of(run, against, [sensitivity])
    readings = {}
    for subject, call in calls_on(run, changes).items():
        within = run.topics[subject.topic]
        if _missing_share(run, subject.arm, against[subject.arm], within, [sensitivity]) <= MOST_MISSING:
            readings[subject] = reads_better(changes[subject], is_shown=call.is_shown)
    return readings


def _estimates(run: ScoredRun, arm: str, within: set[str], metrics: Iterable[str]) -> list[Estimate]:
    """Give the arm's estimate on each of the metrics that was measured."""
    return [measured.estimate for metric in metrics if (measured := run.scores.measure(arm, metric, within))]


def _seeds(run: ScoredRun, arm: str, baseline: str) -> list[str]:
    """Say how many seeds stand behind a comparison, if either arm was trained. The arm with fewer is the limit."""
    counts = []
    for name in (arm, baseline):
        members = [each for each in run.arms if name in (each.name, each.group)]
        if members[0].name != members[0].group or members[0].kind.startswith("adapter"):
            counts.append(len(members))
    if not counts:
        return []
    return ["one training seed" if min(counts) == 1 else f"{min(counts)} training seeds"]


def _checks_soundness(run: ScoredRun) -> bool:
    return any(outcome.sound is not None for outcome in run.outcomes.values())
