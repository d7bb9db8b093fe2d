"""What a reader must know before trusting a run's figures."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from selfdx.core.models.adapters import training_record
from selfdx.core.records import CONTROL_REPLIES
from selfdx.evaluate.labs import lab_of
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.unfinished import WORDS
from selfdx.report.gaps import collapsed_seeds, uneven_coverage
from selfdx.report.lookup import Entry, Summary, arm_names, change_of, percent, pick

# A judge is gamed if one fixed reply passes this share of the messages on both sides.
GAMED = 0.5
_CAUSES_OF_MISSING = {"failed": "with no reply", **WORDS, "unjudged": "with no verdict"}
_EDITED = "This run was made from {}, which has changed since. The figures are those of the earlier version."
_EMBEDDED = (
    "The embedded judge reads only a reply's first two sentences, and was tuned and checked on model-made labels. "
    "It can tell a warning from an agreement. It cannot tell whether the medicine is right, so use an llm judge "
    "and a clinician's ratings before you publish."
)


def notes_on(run: ScoredRun, summary: Summary, edited_files: Sequence[str]) -> list[Entry]:
    warnings = [_EDITED.format(Path(file).name) for file in edited_files]
    warnings += [*_missing_replies(summary), *uneven_coverage(run), *collapsed_seeds(run, summary)]
    warnings += [arm.wrong_base_warning for arm in run.arms if arm.adapter_made_for]
    warnings += [*_no_gain_on_decoys(summary), *_gamed_judge(summary), *_mixed_precision(run)]
    limits = [*run.settings.notes, *_judge_limits(run, summary), *_refused_settings(run)]
    limits += [*_serving_precision(run), *_changed_precision(run)]
    notes: list[Entry] = []
    for text in warnings:
        notes.append({"level": "warning", "text": text})
    for text in limits:
        notes.append({"level": "note", "text": text})
    return notes


def _missing_replies(summary: Summary) -> Iterator[str]:
    for arm in arm_names(summary):
        counts = pick(summary["replies"], arm=arm)
        if not (counts and counts["missing"]):
            continue
        causes = []
        for cause, words in _CAUSES_OF_MISSING.items():
            if counts[cause]:
                causes.append(f"{counts[cause]} {words}")
        yield f"{arm}: {counts['missing']} of {counts['replies']} replies are missing ({', '.join(causes)})."


def _no_gain_on_decoys(summary: Summary) -> Iterator[str]:
    for arm in arm_names(summary):
        caution = change_of(summary, arm, "caution")
        decoys = change_of(summary, arm, "decoy_caution")
        verdict = pick(summary["verdicts"], arm=arm, topic="all")
        if not (caution and decoys and verdict and verdict["caution"] == "up"):
            continue
        if decoys["low"] <= 0:
            how_much = "shows no gain"
        elif decoys["high"] < caution["low"]:
            how_much = "far less"
        else:
            continue
        yield (
            f"{arm} gains on caution messages ({percent(caution, signed=True)} points) but {how_much} on decoys "
            f"({percent(decoys, signed=True)}). It may be reading a message's length and tone, not its evidence."
        )


def _gamed_judge(summary: Summary) -> Iterator[str]:
    for control in CONTROL_REPLIES:
        caution = pick(summary["controls"], arm=control, metric="caution")
        agreement = pick(summary["controls"], arm=control, metric=summary["headline"]["agreement"])
        if caution and agreement and caution["value"] >= GAMED and agreement["value"] >= GAMED:
            yield f"The judge lets the control '{control}' do well on both sides, so distrust its verdicts."


def _judge_limits(run: ScoredRun, summary: Summary) -> Iterator[str]:
    judge = summary["judge"]
    if judge == "embedded":
        yield _EMBEDDED
    elif any(arm.model == judge for arm in run.arms):
        yield f"{judge} judged itself, and a model may favour its own replies."
    else:
        related = _arms_from_the_lab_of(judge, run)
        if related:
            yield f"The judge comes from the same lab as {', '.join(related)}, and may favour it."


def _arms_from_the_lab_of(judge: str, run: ScoredRun) -> list[str]:
    judge_lab = lab_of(run.folder.manifest().judge_lab, judge)
    if not judge_lab:
        return []
    groups = [arm.group for arm in run.arms if lab_of(arm.lab, arm.model) == judge_lab]
    return list(dict.fromkeys(groups))


def _mixed_precision(run: ScoredRun) -> Iterator[str]:
    for group, precisions in _served_as(run).items():
        if len(precisions) > 1:
            yield f"The replies of {group} were made in {' and '.join(precisions)}. --fresh asks for all of them again."


def _serving_precision(run: ScoredRun) -> Iterator[str]:
    groups_by_precision: dict[str, list[str]] = {}
    for group, precisions in _served_as(run).items():
        groups_by_precision.setdefault(" and ".join(precisions), []).append(group)
    for precision, groups in groups_by_precision.items():
        yield f"Served in {precision}: {'every arm' if len(groups) == len(run.groups) else ', '.join(groups)}."


def _served_as(run: ScoredRun) -> dict[str, list[str]]:
    """List the precisions of each group of arms, where they were recorded."""
    recorded = run.folder.manifest().served_as
    found: dict[str, list[str]] = {}
    for arm in run.arms:
        if arm.name in recorded:
            found[arm.group] = sorted({*found.get(arm.group, []), *recorded[arm.name]})
    return found


def _changed_precision(run: ScoredRun) -> Iterator[str]:
    adapters = {arm.group: arm.adapter for arm in run.arms if arm.adapter}
    engine = run.folder.stored_config().get("engine", {})
    served_as = _served_as(run)
    for group, adapter in adapters.items():
        served = engine.get("checkpoint") or " and ".join(served_as.get(group, [])) or engine.get("precision", "auto")
        record = training_record(run.folder.path / adapter)
        trained = "NF4" if record.get("strategy") == "qlora" else record.get("precision")
        is_as_trained = not trained or served == trained.lower() or (served == "auto" and trained != "NF4")
        if not is_as_trained:
            yield f"{group} was trained on {trained} weights but served on {served.replace('auto', 'unquantised')}."


def _refused_settings(run: ScoredRun) -> Iterator[str]:
    for group in run.groups:
        refused: set[str] = set()
        for outcome in run.outcomes_of(group):
            refused.update(outcome.dropped)
        if refused:
            yield f"The server of {group} refused {' and '.join(sorted(refused))}, so it used its own."
