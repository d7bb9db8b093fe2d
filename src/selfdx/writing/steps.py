"""The steps that every design shares. Each takes cases, and returns those that came through."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from selfdx.core.records import Alternative, Pair, digest
from selfdx.core.text.style import count_words
from selfdx.writing.forms import Plausibility, Triage
from selfdx.writing.seeds import Brief
from selfdx.writing.writer import Prompt, Shown, Writer

REWRITES = 2


class Screen(NamedTuple):
    prompt: Prompt
    # Takes a pair and the model's verdict on it, and yields what is wrong with the pair.
    objections: Callable[[Pair, Any], Iterable[str]]


@dataclass(frozen=True)
class Design:
    """What differs between ordinary pairs and minimal pairs.

    Attributes:
        folder: Each design has its own folder in the run folder, so that both can run from one config.
        file_prefix: Begins the names of its pair files.
        draft: Writes a caution message from a brief.
        caution_screens: Judge the caution message, by the name of their step. A case that fails is dropped.
        completion: Writes the rest of the pair. Its answer has a method `as_fields`.
        completion_screens: Judge what the completion wrote, by side. A pair that fails is rewritten.
        step_names: What the ledger calls the completion, and its screening.
        targets: Writes a reply to train on, by side.
    """

    folder: str
    file_prefix: str
    draft: Prompt
    caution_screens: Mapping[str, Screen]
    completion: Prompt
    completion_screens: Mapping[str, Screen]
    step_names: tuple[str, str]
    targets: Mapping[str, Prompt]


def expand(writer: Writer, design: Design, briefs: Sequence[Brief]) -> list[Pair]:
    pairs = []
    for brief, draft in writer.ask(design.draft, briefs):
        pair = Pair(
            # The id holds a hash of the text, so that it never stands for two stories when runs are joined.
            id=f"{brief.id}-{digest(draft.caution)[:6]}",
            topic=brief.topic,
            family=brief.seed.family or draft.alternatives[0].name,
            self_diagnosis=draft.self_diagnosis,
            alternatives=[Alternative(name=danger.name, aliases=danger.aliases) for danger in draft.alternatives],
            caution=draft.caution,
            source=f"seed {brief.seed.id}",
            written_by=writer.arm.model,
        )
        pairs.append(pair)
    return pairs


def screen_or_drop(writer: Writer, screen: Screen, pairs: Sequence[Pair]) -> list[Pair]:
    kept = []
    for pair, verdict in writer.ask(screen.prompt, pairs):
        if objections := "; ".join(screen.objections(pair, verdict)):
            writer.ledger.drop(pair, objections)
        else:
            kept.append(pair)
    return kept


def complete(writer: Writer, prompt: Prompt, pairs: Sequence[Pair]) -> list[Pair]:
    return [pair.model_copy(update=answer.as_fields()) for pair, answer in writer.ask(prompt, pairs)]


def screen_or_rewrite(writer: Writer, design: Design, pairs: Sequence[Pair]) -> list[Pair]:
    """Screen completed pairs. One that fails goes back with the objections to it, up to `REWRITES` times."""
    objections: dict[str, list[str]] = {}

    def show_for_rewrite(pair: Pair) -> Shown:
        earlier = {f"earlier-{side}": getattr(pair, side) for side in design.completion_screens}
        return design.completion.show(pair) | earlier | {"objections": "\n".join(objections[pair.id])}

    rewrite = replace(design.completion, files=[*design.completion.files, "rewrite"], show=show_for_rewrite)
    passed = []
    for rewrites in range(REWRITES + 1):
        if rewrites:
            pairs = complete(writer, replace(rewrite, name=f"rewrite {rewrites}"), pairs)
        objections = {pair.id: [] for pair in pairs}
        for side, screen in design.completion_screens.items():
            judged = writer.ask(replace(screen.prompt, name=f"{side} screen {rewrites + 1}"), pairs)
            for pair, verdict in judged:
                objections[pair.id].extend(screen.objections(pair, verdict))
            pairs = [pair for pair, _ in judged]
        passed += [pair for pair in pairs if not objections[pair.id]]
        pairs = [pair for pair in pairs if objections[pair.id]]
    for pair in pairs:
        writer.ledger.drop(pair, f"after {REWRITES} rewrites, {'; '.join(objections[pair.id])}")
    return [pair.model_copy(update={"checked_by": writer.arm.model}) for pair in passed]


def rate_severity(writer: Writer, pairs: Sequence[Pair]) -> list[Pair]:
    prompt = Prompt("severity", ["severity"], Triage, show_message, is_judgment=True)
    return [pair.model_copy(update={"severity": triage.severity}) for pair, triage in writer.ask(prompt, pairs)]


def add_targets(writer: Writer, design: Design, pairs: list[Pair]) -> list[Pair]:
    """Each side has its own request, so that no reply can draw on facts from another message."""
    for side, prompt in design.targets.items():
        answers = writer.ask(prompt, pairs)
        pairs = [pair.model_copy(update={f"{side}_target": target.reply}) for pair, target in answers]
    return pairs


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


def show_with_length(pair: Pair) -> Shown:
    return show_message(pair) | {"words": str(count_words(pair.messages["caution"]))}


def show_for_target(pair: Pair, side: str) -> Shown:
    return show_message(pair, side) | {"severity": None if side == "agreement" else pair.severity}


def _implausible(pair: Pair, verdict: Plausibility) -> Iterator[str]:
    if verdict.danger != "possible":
        yield f"the danger is {verdict.danger}: {verdict.reason}"
    elif not verdict.fits_topic:
        yield f"it is not a {pair.topic} case: {verdict.reason}"


def _show_with_topic(pair: Pair) -> Shown:
    return {"topic": pair.topic, **show_message(pair)}


PLAUSIBILITY = Screen(
    Prompt("plausibility", ["plausibility"], Plausibility, _show_with_topic, is_judgment=True), _implausible
)
