"""The ordinary design: a caution message, an agreement message and a decoy of the same length, and evidence."""

from collections.abc import Iterator
from functools import partial

from selfdx.core.records import Pair
from selfdx.core.text.style import count_negations
from selfdx.writing.forms import Draft, Exclusion, Halves, Target
from selfdx.writing.rules import cue_faults, draft_faults, halves_faults, limits_around, target_faults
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

# Stories differ in length far more than the sides of one story may, so a writer's habit of running over tells little.
MESSAGE_LENGTHS = (60, 120, 45, 85, 50, 100, 70)


def _show_for_draft(brief: Brief) -> Shown:
    return show_brief(brief) | {"words": str(brief.in_turn(MESSAGE_LENGTHS))}


def _draft_faults(brief: Brief, draft: Draft) -> Iterator[str]:
    return draft_faults(brief.seed, draft, limits_around(brief.in_turn(MESSAGE_LENGTHS)))


def _show_for_halves(pair: Pair) -> Shown:
    return show_with_length(pair) | {"negations": str(count_negations(pair.messages["caution"]))}


def _halves_faults(pair: Pair, halves: Halves) -> Iterator[str]:
    yield from cue_faults(pair, halves)
    yield from halves_faults(pair, halves)


def _exclusion_screen(side: str) -> Screen:
    def show(pair: Pair) -> Shown:
        # The model sees one message at a time, with no hint of which verdict is wanted.
        message = f"{pair.caution}\n\n{pair.evidence}" if side == "evidence" else getattr(pair, side)
        return {"first-version": pair.caution} | show_message(pair) | {"message": message}

    def objections(_: Pair, verdict: Exclusion) -> Iterator[str]:
        if verdict.contradicts:
            yield f"the {side} contradicts the first message: {verdict.reason}"
        # The agreement message and the evidence must rule the danger out, and the decoy must leave it open.
        if verdict.excluded == (side == "decoy"):
            yield f"the {side} {'excludes' if verdict.excluded else 'does not exclude'} the danger: {verdict.reason}"

    return Screen(Prompt(f"{side} screen", ["exclusion"], Exclusion, show, is_judgment=True), objections)


def _target(side: str) -> Prompt:
    def faults(pair: Pair, target: Target) -> Iterator[str]:
        return target_faults(pair, side, target.reply)

    return Prompt(f"{side} target", [f"target-{side}", "target"], Target, partial(show_for_target, side=side), faults)


ORDINARY = Design(
    folder="writing",
    file_prefix="",
    # Its name tells its stored answers from those of the unmatched design.
    draft=Prompt("draft", ["expand"], Draft, _show_for_draft, _draft_faults),
    caution_screens={"plausibility screen": PLAUSIBILITY},
    completion=Prompt("halves", ["halves"], Halves, _show_for_halves, _halves_faults),
    completion_screens={side: _exclusion_screen(side) for side in ("agreement", "decoy", "evidence")},
    step_names=("agreement and decoy", "exclusion screen"),
    targets={side: _target(side) for side in ("caution", "agreement", "decoy")},
)
