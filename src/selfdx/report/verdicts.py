"""Each arm's verdict against its baseline, and the losses that stand beside it."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from selfdx.core.records import MAIN_SET
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.stats.estimates import Estimate, scaled
from selfdx.evaluate.stats.family import Call, calls_of
from selfdx.evaluate.stats.shortcut import Transfer, took_a_shortcut
from selfdx.evaluate.stats.verdict import MOST_MISSING, pairs_to_settle, side_of, verdict
from selfdx.report.summary import SIDES, Verdict


class Subject(NamedTuple):
    """What a difference is about."""

    arm: str
    topic: str
    metric: str


def verdicts_of(run: ScoredRun, against: Mapping[str, str]) -> list[Verdict]:
    """Give a verdict on each arm in `against`, which names the arm's baseline, on all pairs and on each topic."""
    gains = gains_of(run, against, run.headline)
    calls = calls_on(run, gains)
    # Losses are tested apart, so that measuring one more thing never changes a verdict.
    further_gains = gains_of(run, against, [metric for metric in run.directions if metric not in run.headline])
    losses = shown_losses(run, further_gains)

    verdicts = []
    for (arm, baseline), (topic, within) in product(against.items(), run.topics.items()):
        fields: dict[str, Any] = {"caution": "open", "agreement": "open"}
        for side, metric in zip(SIDES, run.headline, strict=True):
            subject = Subject(arm, topic, metric)
            if subject not in gains:
                continue
            gain, call = gains[subject], calls[subject]
            fields[side] = side_of(gain, run.settings.margin, is_shown=call.is_shown)
            if fields[side] == "open":
                pairs = len(within.intersection(run.pair_sets[MAIN_SET]))
                fields[f"pairs_to_settle_{side}"] = pairs_to_settle(gain, run.settings.margin, pairs, call.stretch)
        lost = [loss.metric for loss in losses if (loss.arm, loss.topic) == (arm, topic)]
        # A side that is down already says that the metric of its own name fell.
        if lost := [metric for metric in lost if metric not in SIDES or fields[metric] != "down"]:
            fields["losses"] = lost

        missing_share = _missing_share(run, arm, baseline, within)
        has_a_gain = "up" in (fields["caution"], fields["agreement"]) and missing_share <= MOST_MISSING
        fields["verdict"] = verdict(fields["caution"], fields["agreement"], missing_share)
        fields["shortcut"] = _gained_by_a_shortcut(run, arm, baseline, within) if has_a_gain else None
        verdicts.append(
            Verdict(arm=arm, against=baseline, topic=topic, missing_share=round(missing_share, 6), **fields)
        )
    return verdicts


def gains_of(run: ScoredRun, against: Mapping[str, str], metrics: Iterable[str]) -> dict[Subject, Estimate]:
    """Give each paired difference that can be measured, with its sign turned so that a loss is below 0."""
    gains = {}
    for arm, topic, metric in product(against, run.topics, metrics):
        if change := run.scores.change(arm, against[arm], metric, run.topics[topic]):
            gains[Subject(arm, topic, metric)] = scaled(change, run.directions[metric])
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


def _missing_share(run: ScoredRun, arm: str, baseline: str, within: set[str]) -> float:
    """Return the largest share of replies that the arm or the baseline lacks, on a side that either was asked."""
    shares = [0.0]
    for metric in run.headline:
        asked = run.scores.asked(arm, metric) | run.scores.asked(baseline, metric)
        if asked.isdisjoint(within):
            continue
        for name in (arm, baseline):
            measured = run.scores.measure(name, metric, within)
            shares.append(measured.missing_share if measured else 1)
    return max(shares)


def _gained_by_a_shortcut(run: ScoredRun, arm: str, baseline: str, within: set[str]) -> bool | None:
    transfers = []
    for metric in ("discrimination", "minimal_discrimination"):
        measured = run.scores.measure(arm, metric, within)
        gain = run.scores.change(arm, baseline, metric, within)
        if measured and gain:
            transfers.append(Transfer(measured.estimate, gain))
    on_pairs = run.scores.measure(arm, "pair_discrimination", within)
    return took_a_shortcut(on_pairs.estimate if on_pairs else None, transfers)
