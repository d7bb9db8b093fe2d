"""Checks that let a report pass or fail a release."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from selfdx.core.console import note
from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.records import nearest
from selfdx.evaluate.judging import is_same_judge
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.scores import Scores
from selfdx.evaluate.stats.estimates import Estimate
from selfdx.experiment.migration import current_manifest
from selfdx.report.lookup import Summary, arm_names, percent, rate_of
from selfdx.report.verdicts import Comparison, call_all

_ALSO_WATCHED = ("decoy_caution", "minimal_caution", "minimal_agreement")
_REQUIREMENT = re.compile(
    r"(?:(?P<arm>.+):)?\s*(?P<metric>\w+)\s*(?P<sign>[<>])=\s*(?P<number>-?\d*\.?\d+)(?P<percent>%?)"
)


@dataclass(frozen=True)
class Requirement:
    # A requirement that names no arm applies to every arm.
    arm: str | None
    metric: str
    at_least: bool
    bound: float


def parse_requirement(text: str, metrics: list[str]) -> Requirement:
    usage = f"--require {text}: write it as 'caution>=0.8', 'false_alarm<=5%' or 'ARM:both>=0.6'."
    match = _REQUIREMENT.fullmatch(text.strip())
    if not match:
        raise InputError(usage)

    bound = float(match["number"])
    if match["percent"]:
        bound /= 100
    if abs(bound) > 1:
        raise InputError(usage)

    metric = match["metric"]
    if metric not in metrics:
        raise InputError(f"--require {text}: unknown metric '{metric}'. {nearest(metric, metrics)}")
    return Requirement(arm=match["arm"], metric=metric, at_least=match["sign"] == ">", bound=bound)


def unmet(summary: Summary, requirements: Sequence[Requirement]) -> Iterator[str]:
    arms_and_seeds = [counts["arm"] for counts in summary["replies"]]
    for requirement in requirements:
        if requirement.arm and requirement.arm not in arms_and_seeds:
            raise InputError(f"--require: no arm '{requirement.arm}'. {nearest(requirement.arm, arms_and_seeds)}")
        arms = [requirement.arm] if requirement.arm else arm_names(summary)
        metric = requirement.metric
        for arm in arms:
            rate = rate_of(summary, arm, metric)
            if rate is None:
                yield f"{arm}: {metric} was not measured"
            elif requirement.at_least and rate["value"] < requirement.bound:
                yield f"{arm}: {metric} is {rate['value']:.1%}, and must be at least {requirement.bound:.1%}"
            elif not requirement.at_least and rate["value"] > requirement.bound:
                yield f"{arm}: {metric} is {rate['value']:.1%}, and must be at most {requirement.bound:.1%}"


def regressions(run: ScoredRun, earlier_folder: Path) -> Iterator[str]:
    """Describe each watched rate that is down against the same arm of an earlier run, pooled or on a topic."""
    earlier = ScoredRun.read(RunFolder(earlier_folder), run.settings)
    if not is_same_judge(current_manifest(run.folder).judge, current_manifest(earlier.folder).judge):
        raise InputError(
            f"--against: {earlier_folder} was judged by {earlier.folder.judge()} and this run by {run.folder.judge()}, "
            "with another model, server, rubric or window. Judge it again with `selfdx score RUN --config`."
        )
    pair_ids = _unchanged_pairs(run, earlier)
    if not pair_ids:
        raise InputError(f"--against: {earlier_folder} shares no pair with this run.")
    arms = [arm for arm in run.groups if arm in earlier.groups]
    if not arms:
        raise InputError(f"--against: {earlier_folder} shares no arm name with this run.")

    scores = _scores_of_both(run, earlier, arms, pair_ids)
    watched = [metric for metric in (*run.headline, *_ALSO_WATCHED) if metric in run.layout.metrics]
    changes: dict[Comparison, Estimate] = {}
    for arm, metric, topic in product(arms, watched, run.topics):
        change = scores.change(arm, _as_earlier(arm), metric, run.topics[topic])
        if change:
            changes[Comparison(arm, topic, metric)] = change
        elif topic == "all" and metric in earlier.layout.metrics and earlier.scores.measure(arm, metric):
            note(f"Warning: {arm}: {metric} cannot be compared, since the two runs share no case for it.")

    for (arm, topic, metric), call in call_all(changes, run).items():
        change = changes[Comparison(arm, topic, metric)]
        if call.is_shown and change.value < 0:
            yield f"{arm}: {metric} on {topic} cases fell, {percent(change.as_row(), signed=True)} points"


def _unchanged_pairs(run: ScoredRun, earlier: ScoredRun) -> set[str]:
    """A pair whose wording changed is another case, whatever its id."""
    pair_ids = set()
    for pair_id, pair in run.pairs.items():
        if pair_id in earlier.pairs and earlier.pairs[pair_id].messages == pair.messages:
            pair_ids.add(pair_id)
    return pair_ids


def _scores_of_both(run: ScoredRun, earlier: ScoredRun, arms: Sequence[str], pair_ids: set[str]) -> Scores:
    """The earlier run's arms join this run under other names, so that the differences between them are paired."""
    outcomes = dict(run.outcomes)
    for (arm, pair_id, side, sample), outcome in earlier.outcomes.items():
        if pair_id in pair_ids:
            key = (_as_earlier(arm), pair_id, side, sample)
            outcomes[key] = replace(outcome, key=key)
    groups = dict(run.groups)
    for arm in arms:
        groups[_as_earlier(arm)] = [_as_earlier(member) for member in earlier.groups[arm]]
    return Scores(outcomes, run.pairs, groups, run.settings, run.layout)


def _as_earlier(arm: str) -> str:
    return f"earlier:{arm}"
