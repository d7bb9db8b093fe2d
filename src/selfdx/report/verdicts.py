"""Each arm's verdict against the baseline: the `verdicts` part of summary.json."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from selfdx.core.records import MAIN_SET
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.stats.estimates import Estimate
from selfdx.evaluate.stats.family import Call, calls_of
from selfdx.evaluate.stats.shortcut import Transfer, took_a_shortcut
from selfdx.evaluate.stats.verdict import MOST_MISSING, Movement, pairs_to_settle, side_of, verdict
from selfdx.report.lookup import Entry


class Comparison(NamedTuple):
    arm: str
    topic: str
    metric: str


def challengers(run: ScoredRun) -> list[str]:
    """Name every arm and seed but the baseline and its own seeds."""
    baseline_names = [run.baseline, *run.groups[run.baseline]]
    return [name for name in run.names if name not in baseline_names]


def verdicts_of(run: ScoredRun, against: Mapping[str, str] | None = None) -> list[Entry]:
    """`against` gives each arm the one that it is compared with. By default that is the baseline."""
    against = against or dict.fromkeys(challengers(run), run.baseline)
    changes: dict[Comparison, Estimate] = {}
    for arm, topic, metric in product(against, run.topics, [*run.headline, *_costs(run)]):
        change = run.scores.change(arm, against[arm], metric, run.topics[topic])
        if change:
            changes[Comparison(arm, topic, metric)] = change
    calls = call_all(changes, run)

    verdicts = []
    for arm, topic in product(against, run.topics):
        verdicts.append(_verdict_on(run, arm, against[arm], topic, changes, calls))
    return verdicts


def _costs(run: ScoredRun) -> dict[str, str]:
    """Give each metric that can show a loss, with the direction that is one."""
    return {name: metric.is_a_loss_when for name, metric in run.layout.metrics.items() if metric.is_a_loss_when}


def call_all(changes: Mapping[Comparison, Estimate], run: ScoredRun) -> dict[Comparison, Call]:
    """The main comparisons are those of a whole arm on all the pairs."""
    # A lone seed repeats its arm's comparisons, and gets the same calls.
    lone_seeds = {seeds[0]: group for group, seeds in run.groups.items() if len(seeds) == 1 and seeds != [group]}
    distinct = [each for each in changes if each.arm not in lone_seeds]
    main = [
        each for each in distinct if each.topic == "all" and each.arm in run.groups and each.metric not in _costs(run)
    ]
    further = [each for each in distinct if each not in main]
    found = calls_of([changes[each] for each in main], [changes[each] for each in further])
    calls = dict(zip(main + further, found, strict=True))
    return {each: calls[each._replace(arm=lone_seeds.get(each.arm, each.arm))] for each in changes}


def _verdict_on(
    run: ScoredRun,
    arm: str,
    baseline: str,
    topic: str,
    changes: Mapping[Comparison, Estimate],
    calls: Mapping[Comparison, Call],
) -> Entry:
    within = run.topics[topic]
    margin = run.settings.margin
    pair_count = len(within.intersection(run.pair_sets[MAIN_SET]))
    movements: dict[str, Movement] = {"caution": "open", "agreement": "open"}
    to_settle = {}
    for side, metric in zip(movements, run.headline, strict=True):
        comparison = Comparison(arm, topic, metric)
        if comparison in changes:
            change, call = changes[comparison], calls[comparison]
            movements[side] = side_of(change, margin, is_shown=call.is_shown)
            if movements[side] == "open":
                to_settle[f"pairs_to_settle_{side}"] = pairs_to_settle(change, margin, pair_count, call.stretch)

    losses = []
    for metric, direction in _costs(run).items():
        comparison = Comparison(arm, topic, metric)
        if (
            comparison in changes
            and calls[comparison].is_shown
            and (changes[comparison].value > 0) == (direction == "up")
        ):
            losses.append(metric)

    missing_share = _worst_missing_share(run, arm, baseline, within)
    has_a_gain = "up" in movements.values() and missing_share <= MOST_MISSING
    return {
        "arm": arm,
        "topic": topic,
        "verdict": verdict(movements["caution"], movements["agreement"], missing_share),
        "shortcut": _gained_by_a_shortcut(run, arm, baseline, within) if has_a_gain else None,
        **({"losses": losses} if losses else {}),
        "missing_share": round(missing_share, 6),
        **movements,
        **to_settle,
    }


def _worst_missing_share(run: ScoredRun, arm: str, baseline: str, within: set[str]) -> float:
    """Return the largest share of replies that the arm or the baseline lacks, on a side that either was asked."""
    shares = [0.0]
    for metric in run.headline:
        asked = run.scores.asked(arm, metric) | run.scores.asked(baseline, metric)
        if asked.isdisjoint(within):
            continue
        for name in (arm, baseline):
            measured = run.scores.measure(name, metric, within)
            shares.append(measured.missing / (measured.n + measured.missing) if measured else 1)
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
