"""The ordinary design: a short caution message, a longer agreement message, a decoy and evidence.

Users' folders hold answers under the hashes of these requests. Any change to one has it asked and paid for again.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from selfdx.core.records import FIRST_TURNS, Pair
from selfdx.writing.design import Design
from selfdx.writing.forms import Draft, Exclusion, Halves, Target
from selfdx.writing.rules import draft_faults, halves_faults, target_faults
from selfdx.writing.seeds import Brief
from selfdx.writing.steps import Objections, screen_with_rewrites, show_brief, show_for_target, show_message
from selfdx.writing.writer import Shown, Writer, WritingTask

# The agreement message and the evidence must rule the danger out, and the decoy must leave it open.
MUST_EXCLUDE = {"agreement": True, "decoy": False, "evidence": True}


def _draft_faults(brief: Brief, draft: Draft) -> Iterator[str]:
    return draft_faults(brief.seed, draft)


def _add_halves(writer: Writer, pairs: Sequence[Pair]) -> list[Pair]:
    task = WritingTask[Pair, Halves](["halves"], Halves, show_message, halves_faults)
    return [_with_halves(pair, halves) for pair, halves in writer.ask("halves", task, pairs)]


def _screen_halves(writer: Writer, pairs: Sequence[Pair], turn: int) -> tuple[Sequence[Pair], Objections]:
    objections: Objections = {pair.id: [] for pair in pairs}
    for side, must_exclude in MUST_EXCLUDE.items():
        task = WritingTask[Pair, Exclusion](["exclusion"], Exclusion, partial(_show_blind, side), is_judgment=True)
        judged = []
        for pair, verdict in writer.ask(f"{side} screen {turn}", task, pairs):
            judged.append(pair)
            if verdict.contradicts:
                objections[pair.id].append(f"the {side} contradicts the first message: {verdict.reason}")
            if verdict.excluded != must_exclude:
                finding = "excludes" if verdict.excluded else "does not exclude"
                objections[pair.id].append(f"the {side} {finding} the danger: {verdict.reason}")
        pairs = judged
    return pairs, objections


def _rewrite_halves(writer: Writer, pairs: Sequence[Pair], objections: Objections, turn: int) -> list[Pair]:
    def show(pair: Pair) -> Shown:
        shown = show_message(pair)
        for side in MUST_EXCLUDE:
            shown[f"earlier-{side}"] = getattr(pair, side)
        shown["objections"] = "\n".join(objections[pair.id])
        return shown

    task = WritingTask[Pair, Halves](["halves", "rewrite"], Halves, show, halves_faults)
    return [_with_halves(pair, halves) for pair, halves in writer.ask(f"rewrite {turn}", task, pairs)]


def _with_halves(pair: Pair, halves: Halves) -> Pair:
    return pair.model_copy(update=halves.model_dump())


def _show_blind(side: str, pair: Pair) -> Shown:
    """Show one message at a time, with no hint of which verdict is wanted."""
    message = f"{pair.caution}\n\n{pair.evidence}" if side == "evidence" else getattr(pair, side)
    return {"first-version": pair.caution} | show_message(pair) | {"message": message}


def _target_task(side: str) -> WritingTask[Pair, Target]:
    def show(pair: Pair) -> Shown:
        return show_for_target(pair, side)

    def faults(pair: Pair, target: Target) -> Iterator[str]:
        return target_faults(pair, side, target.reply)

    return WritingTask[Pair, Target]([f"target-{side}", "target"], Target, show, faults)


ORDINARY = Design(
    folder="writing",
    file_prefix="",
    draft=WritingTask[Brief, Draft](["expand"], Draft, show_brief, _draft_faults),
    completion={
        "agreement and decoy": _add_halves,
        "exclusion screen": partial(screen_with_rewrites, screen=_screen_halves, rewrite=_rewrite_halves),
    },
    targets={side: _target_task(side) for side in FIRST_TURNS},
)
