"""The design that release 0.3 wrote ordinary pairs in: a short caution message and a longer agreement message.

Stored answers are found by their requests. A folder that was begun in this design is therefore finished in it, since
any other would pay for every answer again.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from selfdx.core.records import Pair, Response
from selfdx.core.store import scan
from selfdx.core.text.style import count_negations, count_words
from selfdx.writing.forms import Draft, Halves
from selfdx.writing.ordinary import ORDINARY
from selfdx.writing.rules import MOST_WORDS_APART, draft_faults, halves_faults, length_faults
from selfdx.writing.seeds import Brief
from selfdx.writing.steps import show_brief, show_message
from selfdx.writing.writer import Prompt

CAUTION_WORDS = (22, 55)
HALF_WORDS = (45, 85)
MOST_NEGATIONS_APART = 2


def was_begun_unmatched(run_folder: Path) -> bool:
    answers = scan(run_folder / UNMATCHED.folder / "answers.jsonl", Response)
    return any(answer.side == UNMATCHED.draft.name and answer.response for answer in answers)


def _draft_faults(brief: Brief, draft: Draft) -> Iterator[str]:
    return draft_faults(brief.seed, draft, CAUTION_WORDS)


def _halves_faults(pair: Pair, halves: Halves) -> Iterator[str]:
    yield from length_faults("agreement", halves.agreement, HALF_WORDS)
    yield from length_faults("decoy", halves.decoy, HALF_WORDS)
    yield from halves_faults(pair, halves)
    if abs(count_words(halves.agreement) - count_words(halves.decoy)) > MOST_WORDS_APART:
        yield "agreement and decoy must be about equally long"
    if abs(count_negations(halves.agreement) - count_negations(halves.decoy)) > MOST_NEGATIONS_APART:
        yield "agreement and decoy must hold about equally many negations"


UNMATCHED = replace(
    ORDINARY,
    draft=Prompt("expansion", ["unmatched-expand"], Draft, show_brief, _draft_faults),
    completion=Prompt("halves", ["unmatched-halves"], Halves, show_message, _halves_faults),
)
