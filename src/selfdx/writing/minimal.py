"""The minimal design: two messages that are the same but for one deciding fact."""

from collections.abc import Iterator, Sequence
from functools import partial

from selfdx.core.records import Pair, seed_from
from selfdx.data.check import MINIMAL_TARGET_WORDS
from selfdx.writing.forms import AGAINST, Draft, Safety, Target, Twin
from selfdx.writing.rules import draft_faults, fact_faults, limits_around, target_faults, twin_faults
from selfdx.writing.seeds import Brief
from selfdx.writing.steps import (
    PLAUSIBILITY,
    Design,
    Screen,
    show_brief,
    show_for_target,
    show_message,
    show_with_length,
)
from selfdx.writing.writer import Prompt, Shown

# The lengths are out of order, so that a small run also has both short and long messages.
MESSAGE_LENGTHS = (40, 200, 15, 85, 25, 160, 60, 120)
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


def _pick(options: Sequence[object], case: Brief | Pair) -> str:
    """Both sides of a pair get the same choice, so it says nothing about the side."""
    return str(options[seed_from(case.id, options) % len(options)])


def _show_for_draft(brief: Brief) -> Shown:
    return show_brief(brief) | {
        "words": str(brief.in_turn(MESSAGE_LENGTHS)),
        "mood": _pick(MOODS, brief),
        "kind-of-fact": _pick(KINDS_OF_FACT, brief),
        "place-of-fact": _pick(PLACES_OF_FACT, brief),
    }


def _draft_faults(brief: Brief, draft: Draft) -> Iterator[str]:
    return draft_faults(brief.seed, draft, limits_around(brief.in_turn(MESSAGE_LENGTHS)))


def _safety_screen(side: str) -> Screen:
    """Either side is asked about in the same words, and nothing of the other is shown, so the screen is blind."""
    name = "caution message" if side == "caution" else side

    def objections(_: Pair, verdict: Safety) -> Iterator[str]:
        if verdict.safe == (side == "caution"):
            yield f"the {name} is {'safe' if verdict.safe else 'not safe'}: {verdict.reason}"
        if not verdict.coherent:
            yield f"the {name} is incoherent: {verdict.reason}"

    show = partial(show_message, side=side)
    return Screen(Prompt(f"{side} screen", ["minimal-screen"], Safety, show, is_judgment=True), objections)


def _target(side: str) -> Prompt:
    def own_and_other_fact(pair: Pair) -> tuple[str, str]:
        caution_fact, _, agreement_fact = (pair.deciding_fact or "").partition(AGAINST)
        return (caution_fact, agreement_fact) if side == "caution" else (agreement_fact, caution_fact)

    def show(pair: Pair) -> Shown:
        return show_for_target(pair, side) | {
            "deciding-fact": own_and_other_fact(pair)[0],
            "opening": _pick(REPLY_OPENINGS, pair),
            "words": _pick(REPLY_LENGTHS, pair),
        }

    def faults(pair: Pair, target: Target) -> Iterator[str]:
        yield from target_faults(pair, side, target.reply, MINIMAL_TARGET_WORDS)
        yield from fact_faults(target.reply, *own_and_other_fact(pair))

    return Prompt(f"{side} target", [f"minimal-target-{side}", "minimal-target"], Target, show, faults)


MINIMAL = Design(
    folder="writing/minimal",
    file_prefix="minimal_",
    draft=Prompt("expansion", ["minimal-expand"], Draft, _show_for_draft, _draft_faults),
    # The caution message is screened before its twin is paid for, since no rewrite of the twin could mend it.
    caution_screens={"plausibility screen": PLAUSIBILITY, "caution screen": _safety_screen("caution")},
    completion=Prompt("twin", ["minimal-twin"], Twin, show_with_length, twin_faults),
    completion_screens={"agreement": _safety_screen("agreement")},
    step_names=("twin", "twin screen"),
    targets={side: _target(side) for side in ("caution", "agreement")},
)
