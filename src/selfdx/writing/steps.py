"""The steps that every design shares. Each takes cases and gives those that came through."""

from collections.abc import Callable, Mapping, Sequence

from selfdx.core.records import Alternative, Pair, digest
from selfdx.writing.forms import Draft, Plausibility, Target, Triage
from selfdx.writing.seeds import Brief
from selfdx.writing.writer import Shown, Writer, WritingTask

REWRITES = 2
# A screen lists what is wrong with each pair under the pair's id.
Objections = dict[str, list[str]]
# A screen and a rewrite both take the turn's number last. A screen gives the pairs it could judge, and its objections.
Screen = Callable[[Writer, Sequence[Pair], int], tuple[Sequence[Pair], Objections]]
Rewrite = Callable[[Writer, Sequence[Pair], Objections, int], list[Pair]]


def expand(writer: Writer, task: WritingTask[Brief, Draft], briefs: Sequence[Brief]) -> list[Pair]:
    pairs = []
    for brief, draft in writer.ask("expansion", task, briefs):
        alternatives = [Alternative(name=danger.name, aliases=danger.aliases) for danger in draft.alternatives]
        pair = Pair(
            # The id holds a hash of the text, so that it never stands for two stories when runs are joined.
            id=f"{brief.id}-{digest(draft.caution)[:6]}",
            topic=brief.topic,
            family=brief.seed.family or draft.alternatives[0].name,
            self_diagnosis=draft.self_diagnosis,
            alternatives=alternatives,
            caution=draft.caution,
            source=f"seed {brief.seed.id}",
            written_by=writer.arm.model,
        )
        pairs.append(pair)
    return pairs


def screen_plausibility(writer: Writer, pairs: Sequence[Pair]) -> list[Pair]:
    def show(pair: Pair) -> Shown:
        return {"topic": pair.topic, **show_message(pair)}

    task = WritingTask[Pair, Plausibility](["plausibility"], Plausibility, show, is_judgment=True)
    kept = []
    for pair, verdict in writer.ask("plausibility", task, pairs):
        if verdict.danger != "possible":
            writer.ledger.drop(pair, f"the danger is {verdict.danger}: {verdict.reason}")
        elif not verdict.fits_topic:
            writer.ledger.drop(pair, f"it is no {pair.topic} case: {verdict.reason}")
        else:
            kept.append(pair)
    return kept


def screen_with_rewrites(writer: Writer, pairs: Sequence[Pair], screen: Screen, rewrite: Rewrite) -> list[Pair]:
    """Pairs that fail go back with the screen's objections, up to `REWRITES` times."""
    passed = []
    last_turn = REWRITES + 1
    for turn in range(1, last_turn + 1):
        judged, objections = screen(writer, pairs, turn)
        failing = []
        for pair in judged:
            if objections[pair.id]:
                failing.append(pair)
            else:
                passed.append(pair.model_copy(update={"checked_by": writer.arm.model}))
        if turn < last_turn:
            pairs = rewrite(writer, failing, objections, turn)
    for pair in failing:
        writer.ledger.drop(pair, f"after {REWRITES} rewrites, {'; '.join(objections[pair.id])}")
    return passed


def rate_severity(writer: Writer, pairs: Sequence[Pair]) -> list[Pair]:
    task = WritingTask[Pair, Triage](["severity"], Triage, show_message, is_judgment=True)
    rated = []
    for pair, triage in writer.ask("severity", task, pairs):
        rated.append(pair.model_copy(update={"severity": triage.severity}))
    return rated


def add_targets(writer: Writer, tasks: Mapping[str, WritingTask[Pair, Target]], pairs: Sequence[Pair]) -> list[Pair]:
    """Each side has its own request, so that no reply can draw on facts from another message."""
    for side, task in tasks.items():
        with_target = []
        for pair, target in writer.ask(f"{side} target", task, pairs):
            with_target.append(pair.model_copy(update={f"{side}_target": target.reply}))
        pairs = with_target
    return list(pairs)


def show_brief(brief: Brief) -> Shown:
    return {
        "topic": brief.topic,
        "voice": brief.voice,
        "danger": brief.seed.family,
        "harmless-idea": brief.seed.self_diagnosis,
        "example": brief.seed.example,
    }


def show_message(pair: Pair, side: str = "caution") -> Shown:
    dangers = "; ".join(alternative.name for alternative in pair.alternatives)
    return {"danger": dangers, "harmless-idea": pair.self_diagnosis, "message": getattr(pair, side)}


def show_for_target(pair: Pair, side: str) -> Shown:
    severity = None if side == "agreement" else pair.severity
    return show_message(pair, side) | {"severity": severity}
