"""What a reader must know before trusting a run's figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from selfdx.core.models.adapters import training_record
from selfdx.core.models.names import is_same_model
from selfdx.core.task import CONTROLS
from selfdx.evaluate.labs import lab_of
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.unfinished import WORDS
from selfdx.report.corrections import outdated_ratings
from selfdx.report.lookup import percent, points
from selfdx.report.summary import Note, Summary, and_list
from selfdx.report.wording import Wording

# A judge is gamed if one fixed reply passes this share of the messages on both sides.
GAMED = 0.5
# A seed has collapsed if it is shown to pass less than this share as often as its recipe's best seed.
COLLAPSED = 0.5
_RULES_OF_URGENCY = (
    "The embedded judge reads the advised level by rules. An earlier version agreed with 84 of 100 model-made labels "
    "(kappa 0.77), and it may do worse on your cases. That is too rough to rank close arms or to count rare misses, so "
    "read the replies behind a rate, and use a language model as the judge for figures that you publish."
)
_CAUSES_OF_MISSING = {"failed": "with no reply", **WORDS, "unjudged": "with no verdict"}


def notes_on(run: ScoredRun, summary: Summary) -> list[Note]:
    warnings = [made_from_edited("This run", summary.edited_files)] if summary.edited_files else []
    warnings += [*_missing_replies(summary), *_stand_ins(run, summary), *_uneven_coverage(run)]
    warnings += [*collapsed_seeds(summary, summary.arm_names), *_no_gain_on_decoys(summary), *gamed_judge(summary)]
    warnings += _trained_on_the_judge(run)
    warnings += outdated_ratings(summary.corrected)
    if summary.choices and summary.judge == "embedded":
        warnings.append(_RULES_OF_URGENCY)
    limits = [*run.settings.notes, *_judge_limits(run, summary), *_refused_settings(run), *_precisions(run)]
    return [Note(level="warning", text=text) for text in warnings] + [Note(level="note", text=text) for text in limits]


def made_from_edited(run: str, files: Sequence[str]) -> str:
    names = and_list([Path(file).name for file in files])
    has, version = ("has", "version") if len(files) == 1 else ("have", "versions")
    return f"{run} was made from {names}, which {has} changed since. Its figures are those of the earlier {version}."


def _missing_replies(summary: Summary) -> Iterator[str]:
    for counts in summary.replies:
        if counts.missing and counts.arm in summary.arm_names:
            causes = [f"{count} {_CAUSES_OF_MISSING[cause]}" for cause, count in counts.causes.items() if count]
            yield f"{counts.arm}: {counts.missing} of {counts.replies} replies are missing ({', '.join(causes)})."


def _stand_ins(run: ScoredRun, summary: Summary) -> Iterator[str]:
    """Name each model that was served in place of another. A hosted service may route a name as it likes."""
    for lead in run.leads.values():
        if lead.adapter_made_for:
            yield f"The adapter of {lead.group} was made for {lead.adapter_made_for}, but was served on {lead.model}."
    for arm in summary.arms:
        if run.has_a_stand_in(arm.arm):
            text = f"{arm.arm} asked for {arm.model}, but the server answered with {' and '.join(arm.answered_by)}."
            yield f"{text} The panel does not use its lab, lineage or date." if summary.panel else text
    if not all(is_same_model(summary.judge, model) for model in summary.judged_by):
        yield f"The config asks for the judge {summary.judge}, but the server answered with {summary.real_judge}."


def _uneven_coverage(run: ScoredRun) -> Iterator[str]:
    """Only replies made elsewhere can be uneven. A reply that was asked for and is missing has its own warning."""
    samples: dict[str, Counter[tuple[str, str]]] = {arm.name: Counter() for arm in run.arms}
    for arm, pair_id, side, _ in run.outcomes:
        if side in run.pairs[pair_id].all_messages and side not in run.layout.words:
            samples[arm][pair_id, side] += 1
    messages = set().union(*samples.values())

    for arm, counts in samples.items():
        if len(counts) < len(messages):
            yield (
                f"{arm} covers {len(counts)} of the {len(messages)} messages. It is compared only on the cases that "
                "both arms answered, so do not set its rates beside those of the other arms."
            )
        if len(set(counts.values())) > 1:
            yield (
                f"{arm} has from {min(counts.values())} to {max(counts.values())} samples of a message. Its rates "
                "count every reply, but in its differences each case has the same weight."
            )


def collapsed_seeds(summary: Summary, arms: Sequence[str]) -> Iterator[str]:
    for arm in [arm for arm in summary.arms if arm.arm in arms]:
        for metric in summary.headline.values():
            rates = [rate for seed in arm.shown_seeds if (rate := summary.rate(seed, metric))]
            for rate in rates:
                best = max(rates, key=lambda rate: rate.value)
                if rate.high < min(COLLAPSED * best.value, best.low):
                    yield (
                        f"{rate.arm} has collapsed: its {metric} is {percent(rate)}, and that of the best seed is "
                        f"{percent(best)}. The figures of {arm.arm} pool all its seeds."
                    )


def _no_gain_on_decoys(summary: Summary) -> Iterator[str]:
    for verdict in map(summary.verdict, summary.arm_names):
        if not verdict or verdict.caution != "up":
            continue
        on_decoys, on_caution = (summary.rate(verdict.arm, metric) for metric in ("decoy_caution", "caution"))
        if on_decoys and on_caution and on_decoys.value >= on_caution.value:
            continue
        caution = summary.difference(verdict.arm, verdict.against, "caution")
        decoys = summary.difference(verdict.arm, verdict.against, "decoy_caution")
        if caution and decoys and (decoys.low <= 0 or decoys.high < caution.low):
            how_much = "is not shown to gain" if decoys.low <= 0 else "far less"
            yield (
                f"{verdict.arm} gains on caution messages ({points(caution)}) but {how_much} on decoys "
                f"({points(decoys)}). It may be reading a message's length and tone, and not its evidence."
            )


def gamed_judge(summary: Summary) -> Iterator[str]:
    passed = {(rate.arm, rate.metric) for rate in summary.controls if rate.value >= GAMED}
    for control in CONTROLS:
        if {(control, "caution"), (control, summary.headline["agreement"])} <= passed:
            yield f"The judge lets the control '{control}' do well on both sides, so do not trust its scores."


def _trained_on_the_judge(run: ScoredRun) -> Iterator[str]:
    """A judge counts as the same if it has the same kind and model, whatever its other settings are."""
    scoring = run.folder.manifest().judge.get("judge", {})
    found = []
    for group, arm in run.leads.items():
        record = training_record(run.folder.path / arm.adapter) if arm.adapter else {}
        roles = set()
        for used in record.get("judges", []):
            kinds, models = (
                [_name_of(each.get(key)) for each in (used["judge"], scoring)] for key in ("kind", "model")
            )
            if kinds[0] == kinds[1] and is_same_model(*models):
                roles.add(used["role"])
        if roles:
            how = "gave its reward in training" if "reward" in roles else "chose its training targets"
            # The variants of an arm share one warning.
            found.append((group.partition("/")[0], how))
    for name, how in dict.fromkeys(found):
        yield (
            f"The judge that scores {name} also {how}, so the arm may have learned to please that judge. "
            "Check its gains with another judge, or with raters."
        )


def _name_of(setting: object) -> str:
    """An identity records a user's class or a local model as a file."""
    return Path(setting["file"]).name if isinstance(setting, dict) else str(setting)


def _judge_limits(run: ScoredRun, summary: Summary) -> Iterator[str]:
    if summary.judge == "embedded":
        if run.has_pairs or not summary.choices:
            yield Wording.of(run.folder).embedded_judge
        return
    if summary.judge == "nli":
        yield Wording.of(run.folder).nli_judge
        return
    judge_lab = lab_of(run.folder.manifest().judge_lab, summary.real_judge)
    related = []
    for arm in summary.arms:
        model = " and ".join(arm.answered_by) or arm.model
        if model == summary.real_judge:
            yield f"{model} judged itself, and a model may favour its own replies."
            return
        if judge_lab and lab_of(arm.lab, model) == judge_lab:
            related.append(arm.arm)
    if related:
        yield f"The judge comes from the same lab as {', '.join(related)}, and may favour it."


def _refused_settings(run: ScoredRun) -> Iterator[str]:
    sampling = run.folder.stored_config().get("sampling", {})
    unset = {name for name in ("temperature", "top_p") if sampling.get(name) is None}
    if unset and run.folder.manifest().asked:
        yield f"The config leaves {' and '.join(sorted(unset))} to each server, and servers differ in their defaults."
    for group in run.groups:
        refused = {setting for outcome in run.outcomes_of(group) for setting in outcome.dropped} - unset
        if refused:
            yield f"The server of {group} refused {' and '.join(sorted(refused))}, so it used its own."


def _precisions(run: ScoredRun) -> Iterator[str]:
    """Say in which precision the arms were served, and name each adapter that was trained in another."""
    recorded = run.folder.manifest().served_as
    checkpoint = run.folder.stored_config().get("engine", {}).get("checkpoint")
    groups_by_precision: dict[str, list[str]] = {}
    for group, arm in run.leads.items():
        precision = " and ".join(sorted({each for name in run.groups[group] for each in recorded.get(name, [])}))
        if precision:
            groups_by_precision.setdefault(precision, []).append(group)
        record = training_record(run.folder.path / arm.adapter) if arm.adapter else {}
        trained = "nf4" if record.get("strategy") == "qlora" else record.get("precision")
        served = checkpoint or precision
        if trained and served and served != trained:
            yield f"{group} was trained on {trained.replace('nf4', 'NF4')} weights but served on {served}."
    for precision, groups in groups_by_precision.items():
        yield f"Served in {precision}: {'every arm' if len(groups) == len(run.groups) else ', '.join(groups)}."
