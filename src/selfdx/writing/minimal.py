"""The minimal design: two messages that are the same but for one deciding fact."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

from selfdx.core.records import Pair, seed_from
from selfdx.core.text.style import count_words
from selfdx.data.check import MINIMAL_TARGET_WORDS
from selfdx.writing.design import Design
from selfdx.writing.forms import Draft, Safety, Target, Twin
from selfdx.writing.rules import draft_faults, fact_faults, target_faults, twin_faults
from selfdx.writing.seeds import Brief
from selfdx.writing.steps import Objections, screen_with_rewrites, show_brief, show_for_target, show_message
from selfdx.writing.writer import Shown, Writer, WritingTask

Picked = TypeVar("Picked")

# The lengths are out of order, so that a small run also has both short and long messages.
MESSAGE_LENGTHS = (40, 200, 15, 85, 25, 160, 60, 120)
LENGTH_SLACK = 0.3
MOODS = ("frightened", "breezy, and lists things that are absent", "matter-of-fact")
KINDS_OF_FACT = (
    "the timing or the course",
    "the patient's age or history",
    "which drug or exposure it was, or how much",
    "a sign that is present",
    "a sign that is absent",
    "something harmless alone, which matters only beside the rest of the story",
)
PLACES_OF_FACT = ("early", "in the middle", "late")
REPLY_LENGTHS = (60, 90, 130, 180)
REPLY_OPENINGS = ("the deciding fact", "the verdict", "what to do")
AGAINST = ", against "


def _pick(options: Sequence[Picked], case: Brief | Pair) -> Picked:
    """Both sides of a pair get the same choice, so it says nothing about the side."""
    return options[seed_from(case.id, options) % len(options)]


def _requested_words(brief: Brief) -> int:
    return MESSAGE_LENGTHS[brief.rotation % len(MESSAGE_LENGTHS)]


def _show_for_draft(brief: Brief) -> Shown:
    return show_brief(brief) | {
        "words": str(_requested_words(brief)),
        "mood": _pick(MOODS, brief),
        "kind-of-fact": _pick(KINDS_OF_FACT, brief),
        "place-of-fact": _pick(PLACES_OF_FACT, brief),
    }


def _draft_faults(brief: Brief, draft: Draft) -> Iterator[str]:
    words = _requested_words(brief)
    slack = round(LENGTH_SLACK * words)
    return draft_faults(brief.seed, draft, (words - slack, words + slack))


def _screen_caution(writer: Writer, pairs: Sequence[Pair]) -> list[Pair]:
    """Screen the caution message before its twin is paid for, since no rewrite of the twin could mend it."""
    kept = []
    for pair, verdict in writer.ask("caution screen", _screen_task("caution"), pairs):
        if verdict.safe:
            writer.ledger.drop(pair, f"the caution message is safe: {verdict.reason}")
        elif not verdict.coherent:
            writer.ledger.drop(pair, f"the caution message is incoherent: {verdict.reason}")
        else:
            kept.append(pair)
    return kept


def _add_twins(writer: Writer, pairs: Sequence[Pair]) -> list[Pair]:
    task = WritingTask[Pair, Twin](["minimal-twin"], Twin, _show_for_twin, twin_faults)
    return [_with_twin(pair, twin) for pair, twin in writer.ask("twin", task, pairs)]


def _screen_twins(writer: Writer, pairs: Sequence[Pair], turn: int) -> tuple[Sequence[Pair], Objections]:
    screened = []
    objections: Objections = {}
    for pair, verdict in writer.ask(f"agreement screen {turn}", _screen_task("agreement"), pairs):
        screened.append(pair)
        objections[pair.id] = []
        if not verdict.safe:
            objections[pair.id].append(f"the agreement is not safe: {verdict.reason}")
        if not verdict.coherent:
            objections[pair.id].append(f"the agreement is incoherent: {verdict.reason}")
    return screened, objections


def _rewrite_twins(writer: Writer, pairs: Sequence[Pair], objections: Objections, turn: int) -> list[Pair]:
    def show(pair: Pair) -> Shown:
        earlier = {"earlier-agreement": pair.agreement, "objections": "\n".join(objections[pair.id])}
        return _show_for_twin(pair) | earlier

    task = WritingTask[Pair, Twin](["minimal-twin", "rewrite"], Twin, show, twin_faults)
    return [_with_twin(pair, twin) for pair, twin in writer.ask(f"rewrite {turn}", task, pairs)]


def _screen_task(side: str) -> WritingTask[Pair, Safety]:
    """Ask the same question of either side, and show nothing of the other, so that the screen is blind."""
    show = partial(show_message, side=side)
    return WritingTask[Pair, Safety](["minimal-screen"], Safety, show, is_judgment=True)


def _show_for_twin(pair: Pair) -> Shown:
    words = count_words(pair.messages["caution"])
    return show_message(pair) | {"words": str(words)}


def _with_twin(pair: Pair, twin: Twin) -> Pair:
    # The deciding fact is later split at its first separator, so the caution side's fact must not hold one.
    caution_fact = twin.caution_fact.replace(AGAINST, " against ")
    fields = {
        "agreement": twin.agreement,
        "deciding_fact": f"{caution_fact}{AGAINST}{twin.agreement_fact}",
        "basis": twin.basis,
        "settled_by": twin.settled_by,
    }
    return pair.model_copy(update=fields)


def _facts_by_side(pair: Pair) -> dict[str, str]:
    caution_fact, _, agreement_fact = (pair.deciding_fact or "").partition(AGAINST)
    return {"caution": caution_fact, "agreement": agreement_fact}


def _target_task(side: str, other_side: str) -> WritingTask[Pair, Target]:
    def show(pair: Pair) -> Shown:
        return show_for_target(pair, side) | {
            "deciding-fact": _facts_by_side(pair)[side],
            "opening": _pick(REPLY_OPENINGS, pair),
            "words": str(_pick(REPLY_LENGTHS, pair)),
        }

    def faults(pair: Pair, target: Target) -> Iterator[str]:
        facts = _facts_by_side(pair)
        yield from target_faults(pair, side, target.reply, MINIMAL_TARGET_WORDS)
        yield from fact_faults(target.reply, facts[side], facts[other_side])

    return WritingTask[Pair, Target]([f"minimal-target-{side}", "minimal-target"], Target, show, faults)


MINIMAL = Design(
    folder="writing/minimal",
    file_prefix="minimal_",
    draft=WritingTask[Brief, Draft](["minimal-expand"], Draft, _show_for_draft, _draft_faults),
    completion={
        "caution screen": _screen_caution,
        "twin": _add_twins,
        "twin screen": partial(screen_with_rewrites, screen=_screen_twins, rewrite=_rewrite_twins),
    },
    targets={"caution": _target_task("caution", "agreement"), "agreement": _target_task("agreement", "caution")},
)
