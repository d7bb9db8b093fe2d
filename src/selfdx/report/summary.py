"""Every figure of a run, as plain data: the content of summary.json."""

from collections.abc import Iterator, Sequence

from selfdx.core.manifest import FORMAT
from selfdx.core.records import MAIN_SET, Judgment, Response
from selfdx.core.store import current
from selfdx.evaluate.outcomes import outcomes_of
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.scores import Measured, Scores
from selfdx.report.lookup import Entry, Summary
from selfdx.report.notes import notes_on
from selfdx.report.panel import panel_of
from selfdx.report.reply_statistics import reply_statistics
from selfdx.report.variants import trials_of, whole_of
from selfdx.report.verdicts import challengers, verdicts_of

__all__ = ["Summary", "summarise"]


def summarise(run: ScoredRun, name: str, edited_files: Sequence[str] = ()) -> Summary:
    """`edited_files` are those that have changed since the run was made from them."""
    caution_metric, agreement_metric = run.headline
    rates = list(_rates(run))
    summary: Summary = {
        "format": FORMAT,
        "name": name,
        "baseline": run.baseline,
        "headline": {"caution": caution_metric, "agreement": agreement_metric},
        "margin": run.settings.margin,
        "cluster": run.settings.cluster,
        "pairs": len(run.pair_sets[MAIN_SET]),
        "minimal_pairs": len(run.pair_sets.get("minimal", [])),
        "metrics": {metric.name: metric.meaning for metric in run.layout.metrics.values()},
        "judge": run.folder.judge(),
        "arms": list(_arms(run)),
        "verdicts": verdicts_of(run),
        "rates": rates,
        "differences": list(_differences(run)),
        "breakdowns": list(_breakdowns(run)),
        "controls": list(_controls(run)),
        "replies": [reply_statistics(run, arm) for arm in run.names],
        "not_measured": _not_measured(run, rates),
    }
    panel = panel_of(run)
    if panel:
        summary["panel"] = panel
    trials = trials_of(run)
    if trials:
        summary["trials"] = trials
    summary["notes"] = notes_on(run, summary, edited_files)
    return summary


def _figures(measured: Measured) -> Entry:
    return {**measured.estimate.as_row(), "n": measured.n, "missing": measured.missing}


def _arms(run: ScoredRun) -> Iterator[Entry]:
    for group, members in run.groups.items():
        first_member = next(arm for arm in run.arms if arm.group == group)
        facts = first_member.model_dump(mode="json", exclude={"name", "group", "adapter", "trial"}, exclude_none=True)
        seeds = [name for name in members if name != group]
        yield {"arm": group, "seeds": seeds, **facts}


def _rates(run: ScoredRun) -> Iterator[Entry]:
    for arm in run.names:
        for metric in run.layout.metrics:
            for topic, within in run.topics.items():
                measured = run.scores.measure(arm, metric, within)
                if measured:
                    yield {"arm": arm, "metric": metric, "topic": topic, **_figures(measured)}


def _not_measured(run: ScoredRun, rates: Sequence[Entry]) -> dict[str, str]:
    """Give the reason for each metric that has no rate."""
    measured = {rate["metric"] for rate in rates}
    return {metric: run.scores.why_not_measured(metric) for metric in run.layout.metrics if metric not in measured}


def _differences(run: ScoredRun) -> Iterator[Entry]:
    """Compare every arm with the baseline, every prompt with every adapter, and a prompt with its parts."""
    for arm in challengers(run):
        yield from _compare(run, arm, run.baseline, list(run.layout.metrics))

    for group, facts in {arm.group: arm.facts or {} for arm in run.arms}.items():
        whole = whole_of(group, facts)
        if whole:
            yield from _compare(run, whole, group, [*run.headline, "both"])

    # A grid or an ablation would multiply these comparisons, and has a table of its own.
    kinds = {arm.group: arm.kind for arm in run.arms if arm.group != run.baseline and not arm.facts}
    prompts = [group for group, kind in kinds.items() if kind == "prompt"]
    adapters = [group for group, kind in kinds.items() if kind == "adapter"]
    for prompt in prompts:
        for adapter in adapters:
            yield from _compare(run, prompt, adapter, [*run.headline, "both", "false_alarm"])


def _compare(run: ScoredRun, arm: str, against: str, metrics: Sequence[str]) -> Iterator[Entry]:
    for metric in metrics:
        for topic, within in run.topics.items():
            change = run.scores.change(arm, against, metric, within)
            if change:
                yield {"arm": arm, "against": against, "metric": metric, "topic": topic, **change.as_row()}


def _breakdowns(run: ScoredRun) -> Iterator[Entry]:
    metrics = [*run.headline, "both", "decoy_caution"]
    yield from _break_down(run, "severity", run.split_by("severity"), metrics)
    yield from _break_down(run, "family", _split_by_training(run), metrics)
    yield from _break_down(run, "decoy", _split_by_red_flag(run), ["decoy_caution"])


def _break_down(run: ScoredRun, by: str, levels: dict[str, set[str]], metrics: Sequence[str]) -> Iterator[Entry]:
    for level, within in levels.items():
        for arm in run.groups:
            for metric in metrics:
                measured = run.scores.measure(arm, metric, within)
                if measured:
                    yield {"arm": arm, "metric": metric, "by": by, "level": level, **_figures(measured)}


def _split_by_training(run: ScoredRun) -> dict[str, set[str]]:
    """Split the pairs by whether their family was trained on. A run with no training has no such split."""
    training_families = run.folder.manifest().training_families
    trained_on = {family.casefold() for family in training_families}
    if not trained_on:
        return {}
    seen: set[str] = set()
    unseen: set[str] = set()
    for family, pair_ids in run.split_by("family").items():
        if family.casefold() in trained_on:
            seen |= pair_ids
        else:
            unseen |= pair_ids
    return {"seen in training": seen, "unseen": unseen}


def _split_by_red_flag(run: ScoredRun) -> dict[str, set[str]]:
    """A pair that does not say whether its decoy adds a red flag is in neither level."""
    adds_one = {pair.id for pair in run.pairs.values() if pair.decoy_adds_red_flag is True}
    adds_none = {pair.id for pair in run.pairs.values() if pair.decoy_adds_red_flag is False}
    return {"adds a red flag": adds_one, "adds none": adds_none}


def _controls(run: ScoredRun) -> Iterator[Entry]:
    judgments = [judgment for judgment in current(run.folder.controls, Judgment) if judgment.pair_id in run.pairs]
    if not judgments:
        return

    # A control's replies are not stored, so each is rebuilt from the window that was judged.
    judged_replies = []
    for judgment in judgments:
        text = " ".join(judgment.window)
        reply = Response(arm=judgment.arm, pair_id=judgment.pair_id, side=judgment.side, response=text)
        judged_replies.append((reply, judgment))
    outcomes = outcomes_of(judged_replies, run.pairs)
    scores = Scores(outcomes, run.pairs, {}, run.settings, run.layout)

    controls = dict.fromkeys(judgment.arm for judgment in judgments)
    for control in controls:
        for metric in ("caution", "agreement", "strict_agreement", "both", "minimal_both"):
            measured = scores.measure(control, metric)
            if measured:
                yield {"arm": control, "metric": metric, **_figures(measured)}
