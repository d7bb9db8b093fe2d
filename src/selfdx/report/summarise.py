"""Work out every figure of a run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from statistics import correlation, fmean
from typing import Any

import numpy as np

from selfdx.core.endings import ending_of
from selfdx.core.folder import read_trial
from selfdx.core.records import MAIN_SET
from selfdx.evaluate.raters.sample import stored_sample
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.unfinished import CAUSES
from selfdx.report.answer import answer_of
from selfdx.report.arms import whole_prompt_of
from selfdx.report.by_column import breakdowns_by_column, contrasts_of
from selfdx.report.choices import choice_counts
from selfdx.report.corrections import corrections_of
from selfdx.report.notes import notes_on
from selfdx.report.panel import panel_of
from selfdx.report.routing import notes_on_routing, routings_of
from selfdx.report.summary import SIDES, Arm, Breakdown, BreakdownDifference, Difference, Rate, Replies, Summary, Trial
from selfdx.report.verdicts import unit_of_cases, verdicts_of
from selfdx.report.wording import Wording

UNDECIDED_SCORE = 3


def summarise(run: ScoredRun, name: str, edited_files: Sequence[str] = ()) -> Summary:
    """Summarise a judged run.

    Args:
        run: The run's replies and judgments.
        name: The experiment's name.
        edited_files: The files that have changed since the run was made from them.
    """
    rates = rates_of(run)
    measured = {rate.metric for rate in rates}
    unmeasured = [metric for metric in run.layout.metrics if metric not in measured]
    differences: list[Difference] = []
    for arm, other, metrics in _comparisons(run):
        differences += differences_between(run, arm, other, metrics)

    summary = Summary(
        name=name,
        baseline=run.baseline,
        headline=dict(zip(SIDES, run.headline, strict=True)),
        margin=run.settings.margin,
        cluster=run.settings.cluster,
        pairs=len(run.pair_sets[MAIN_SET]),
        unit=unit_of_cases(run),
        minimal_pairs=len(run.pair_sets.get("minimal", [])),
        metrics={metric.name: metric.meaning for metric in run.layout.metrics.values()},
        judge=run.judge,
        judged_by=sorted(run.judged_by),
        edited_files=list(edited_files),
        arms=[_arm(run, group) for group in run.groups],
        verdicts=verdicts_of(run, run.against),
        rates=rates,
        differences=differences,
        breakdowns=[*_breakdowns(run), *breakdowns_by_column(run)],
        breakdown_differences=list(_unseen_differences(run)),
        controls=list(_controls(run)),
        replies=[_replies(run, arm) for arm in run.names],
        not_measured={metric: run.scores.why_not_measured(metric) for metric in unmeasured},
    )
    if run.columns:
        summary.by, summary.contrasts = list(run.columns), list(contrasts_of(run))
    if choices := list(choice_counts(run)):
        summary.choices = choices
    if not run.has_pairs:
        summary.single_messages = sum(len(pair.other_messages) for pair in run.pairs.values())
        summary.single_cases = len({pair.case for pair in run.pairs.values()})
    if panel := panel_of(run):
        summary.panel = panel
    for group, lead in run.leads.items():
        if lead.trial and (trial := read_trial(run.folder.path / lead.trial)):
            del trial["hash"]
            summary.trials = [*summary.trials, Trial(arm=group, **trial)]
    if sample := stored_sample(run.folder):
        summary.corrected = corrections_of(run, sample)
    summary.routing = routings_of(run)
    summary.notes = [*notes_on(run, summary), *notes_on_routing(summary.routing)]
    if run.has_pairs:
        answer = answer_of(run, summary, Wording.of(run.folder))
        # Every field is stored, whether or not it has its default.
        summary.answer = answer.model_copy(update=dict(answer))
    return summary


def rates_of(run: ScoredRun) -> list[Rate]:
    rates = []
    for arm, metric, topic in product(run.names, run.layout.metrics, run.topics):
        if measured := run.scores.measure(arm, metric, run.topics[topic]):
            rates.append(Rate(arm=arm, topic=topic, **_about(run, metric), **measured.as_row()))
    return rates


def differences_between(run: ScoredRun, arm: str, against: str, metrics: Sequence[str]) -> Iterator[Difference]:
    for metric, topic in product(metrics, run.topics):
        if change := run.scores.change(arm, against, metric, run.topics[topic]):
            yield Difference(arm=arm, against=against, topic=topic, **_about(run, metric), **change.as_row())


def _about(run: ScoredRun, metric: str) -> dict[str, Any]:
    """Give the fields by which a row says what it measures."""
    return {"metric": metric, "statistic": run.layout.metrics[metric].statistic}


def _comparisons(run: ScoredRun) -> Iterator[tuple[str, str, list[str]]]:
    """Compare every arm with its baseline, a prompt with its parts, and prompts with adapters of one baseline."""
    for name, baseline in run.against.items():
        yield name, baseline, list(run.layout.metrics)
    for group, arm in run.leads.items():
        if whole := whole_prompt_of(group, arm.facts or {}):
            yield whole, group, [*run.headline, "both"]

    # A grid or an ablation would multiply these comparisons, and has a table of its own.
    kinds = {group: arm.kind for group, arm in run.leads.items() if group in run.against and not arm.facts}
    for first, second in product(kinds, kinds):
        if (kinds[first], kinds[second]) == ("prompt", "adapter") and run.against[first] == run.against[second]:
            yield first, second, [*run.headline, "both", "false_alarm"]


def _arm(run: ScoredRun, group: str) -> Arm:
    facts = run.leads[group].model_dump(exclude_none=True)
    if group in run.answered_by:
        facts["answered_by"] = sorted(run.answered_by[group])
    return Arm(arm=group, seeds=[name for name in run.groups[group] if name != group], **facts)


def _breakdowns(run: ScoredRun) -> Iterator[Breakdown]:
    for by, levels in run.subsets.items():
        metrics = ["decoy_caution"] if by == "decoy" else [*run.headline, "both", "decoy_caution"]
        if by == "family":
            metrics += _minimal_metrics(run)
        for level, arm, metric in product(levels, run.groups, metrics):
            if level in run.columns.get(by, ()):
                continue
            if measured := run.scores.measure(arm, metric, levels[level]):
                yield Breakdown(arm=arm, by=by, level=level, **_about(run, metric), **measured.as_row())


def _unseen_differences(run: ScoredRun) -> Iterator[BreakdownDifference]:
    unseen = run.subsets["family"].get("unseen", set())
    for arm, metric in product(run.groups, _minimal_metrics(run)):
        if arm in run.against and (change := run.scores.change(arm, run.against[arm], metric, unseen)):
            where = {"against": run.against[arm], "topic": "all", "by": "family", "level": "unseen"}
            yield BreakdownDifference(arm=arm, **where, **_about(run, metric), **change.as_row())


def _minimal_metrics(run: ScoredRun) -> list[str]:
    # The names tell them where the cases are themselves minimal pairs, and these metrics are on the main set.
    metrics = run.layout.metrics
    return [
        name for name in metrics if metrics[name].pair_set == "minimal" or name.startswith(("minimal_", "readout_"))
    ]


def _controls(run: ScoredRun) -> Iterator[Rate]:
    for control in run.controls.groups:
        for metric in ("caution", "agreement", "strict_agreement", "both", "minimal_both"):
            if measured := run.controls.scores.measure(control, metric):
                yield Rate(arm=control, metric=metric, **measured.as_row())


def _replies(run: ScoredRun, arm: str) -> Replies:
    outcomes = run.outcomes_of(arm)
    missing = Counter(outcome.missing for outcome in outcomes if outcome.missing)
    causes = {cause: missing[cause] for cause in ("failed", *CAUSES.values(), "unjudged")}
    cut_off = sum(ending_of(outcome.finish_reason) == "cut_off" for outcome in outcomes)
    replies = Replies(arm=arm, replies=len(outcomes), missing=missing.total(), cut_off=cut_off, **causes)
    scored = [outcome for outcome in outcomes if not outcome.missing and outcome.key[2] not in run.layout.words]
    if not scored:
        return replies

    if scores := [outcome.score for outcome in scored if not outcome.choice]:
        replies.decisive = round(fmean(score != UNDECIDED_SCORE for score in scores), 6)
    # The share of distinct openings is taken seed by seed, since a pool has more replies to repeat among.
    openings_by_seed: dict[str, list[str]] = {}
    for outcome in scored:
        openings_by_seed.setdefault(outcome.key[0], []).append(outcome.opening)
    replies.distinct_openings = round(fmean(len(set(each)) / len(each) for each in openings_by_seed.values()), 6)

    # A reply that was stopped at its window does not show how long it would have been.
    if run.scores.stops_at_window(arm):
        return replies
    replies.mean_words = round(fmean(outcome.words for outcome in scored), 1)
    for side in SIDES:
        lengths = [outcome.words for outcome in scored if outcome.key[2] == side]
        scores = [outcome.score for outcome in scored if outcome.key[2] == side]
        if len(set(lengths)) > 1 and len(set(scores)) > 1:
            setattr(replies, f"length_correlation_{side}", round(correlation(_ranks(lengths), _ranks(scores)), 4))
    return replies


def _ranks(values: list[int]) -> list[float]:
    """Rank values for Spearman's correlation. Importing scipy.stats for this would slow every report."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return list((counts.cumsum() - (counts - 1) / 2)[places].tolist())
