"""The ordinary design: a short caution message, a longer agreement message, a decoy and evidence."""

from collections.abc import Iterator
from functools import partial

from selfdx.core.records import Pair
from selfdx.writing.forms import Draft, Exclusion, Halves, Target
from selfdx.writing.rules import draft_faults, halves_faults, target_faults
from selfdx.writing.steps import PLAUSIBILITY, Design, Screen, show_brief, show_for_target, show_message
from selfdx.writing.writer import Prompt, Shown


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
    draft=Prompt("expansion", ["expand"], Draft, show_brief, lambda brief, draft: draft_faults(brief.seed, draft)),
    caution_screens={"plausibility screen": PLAUSIBILITY},
    completion=Prompt("halves", ["halves"], Halves, show_message, halves_faults),
    completion_screens={side: _exclusion_screen(side) for side in ("agreement", "decoy", "evidence")},
    step_names=("agreement and decoy", "exclusion screen"),
    targets={side: _target(side) for side in ("caution", "agreement", "decoy")},
)
