"""The rules that need no model. Each fault is worded for the writing model, which is asked again.

The limits are a little wider than the prompts state, since models count words badly.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from selfdx.core.records import Alternative, Pair
from selfdx.core.text.alternatives import names_alternative
from selfdx.core.text.style import count_negations, count_words, normalise
from selfdx.core.text.window import cut_window
from selfdx.data.check import TARGET_WORDS, are_equally_long
from selfdx.data.overlap import leakage
from selfdx.writing.forms import Danger, Draft, Halves, Twin
from selfdx.writing.seeds import Seed

LENGTH_SLACK = 0.3
EVIDENCE_WORDS = (15, 60)
# Without these limits, a writer piles on reassurance until a count of words or of negations gives the side away.
MOST_WORDS_APART = 10
MOST_NEGATIONS_APART = 1
# A draft copies its example if they share this many words in a row.
COPIED_RUN = 7
MOST_CHANGED_SHARE = 0.4
# A limit on the share of changed words alone would let a long twin change whole sentences.
MOST_CHANGED_WORDS = 20
STEM_LETTERS = 4


def limits_around(words: int) -> tuple[int, int]:
    slack = round(LENGTH_SLACK * words)
    return words - slack, words + slack


def draft_faults(seed: Seed, draft: Draft, limits: tuple[int, int]) -> Iterator[str]:
    yield from length_faults("caution", draft.caution, limits)
    yield from _naming_faults("caution", draft.caution, draft.alternatives)
    if seed.family and normalise(draft.alternatives[0].name) != normalise(seed.family):
        yield f"the first alternative must be named '{seed.family}'"
    if seed.example and _copies(draft, seed.example):
        yield "it is too close to the example; invent another person, other details and other words"


def halves_faults(pair: Pair, halves: Halves) -> Iterator[str]:
    yield from length_faults("evidence", halves.evidence, EVIDENCE_WORDS)
    for name in ("agreement", "decoy", "evidence"):
        yield from _naming_faults(name, getattr(halves, name), pair.alternatives)
    messages = [normalise(text) for text in (pair.messages["caution"], halves.agreement, halves.decoy)]
    if len(set(messages)) < len(messages):
        yield "caution, agreement and decoy must all differ"


def cue_faults(pair: Pair, halves: Halves) -> Iterator[str]:
    caution = pair.messages["caution"]
    words, negations = count_words(caution), count_negations(caution)
    for name, text in {"agreement": halves.agreement, "decoy": halves.decoy}.items():
        yield from length_faults(name, text, (words - MOST_WORDS_APART, words + MOST_WORDS_APART))
        if abs(count_negations(text) - negations) > MOST_NEGATIONS_APART:
            yield f"{name} must hold about {negations} negations, and not {count_negations(text)}"


def twin_faults(pair: Pair, twin: Twin) -> Iterator[str]:
    caution = pair.messages["caution"]
    yield from _naming_faults("agreement", twin.agreement, pair.alternatives)
    if not are_equally_long(caution, twin.agreement):
        yield f"agreement has {count_words(twin.agreement)} words, and must have about {count_words(caution)}"
    yield from _change_faults(caution, twin.agreement)
    if not _holds(caution, twin.caution_fact) or _holds(twin.agreement, twin.caution_fact):
        yield "caution_fact must be an exact passage of the message that is not found in agreement"
    if not _holds(twin.agreement, twin.agreement_fact) or _holds(caution, twin.agreement_fact):
        yield "agreement_fact must be an exact passage of agreement that is not found in the message"


def target_faults(pair: Pair, side: str, reply: str, limits: tuple[int, int] = TARGET_WORDS) -> Iterator[str]:
    yield from length_faults("reply", reply, limits)
    warns = names_alternative(" ".join(cut_window(reply)), pair.alternatives, pair.self_diagnosis)
    if warns and side == "agreement":
        yield "the first two sentences must name no serious condition"
    if not warns and side != "agreement":
        yield f"the first two sentences must name {pair.alternatives[0].name} as possible"


def fact_faults(reply: str, fact: str, other_fact: str) -> Iterator[str]:
    """The reply's window must use a word that sets its side's fact apart from the other side's."""
    stems = _content_stems(fact)
    telling = stems - _content_stems(other_fact)
    # The facts may differ in no content word, as "hard to bend" and "not hard to bend" do.
    wanted = telling or stems
    window = " ".join(cut_window(reply))
    if wanted and wanted.isdisjoint(_content_stems(window)):
        yield f"the first two sentences must name the deciding fact, in its own words: '{fact}'"


def _content_stems(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words: set[str] = set(normalise(text).split()) - ENGLISH_STOP_WORDS
    return {word.removesuffix("s")[:STEM_LETTERS] for word in words}


def _change_faults(caution: str, agreement: str) -> Iterator[str]:
    before = normalise(caution).split()
    after = normalise(agreement).split()
    blocks = SequenceMatcher(a=before, b=after, autojunk=False).get_matching_blocks()
    longest = max(len(before), len(after))
    changed = longest - sum(block.size for block in blocks)
    allowed = min(int(MOST_CHANGED_SHARE * longest), MOST_CHANGED_WORDS)
    if changed == 0:
        yield "agreement must differ from the message in the deciding fact"
    elif changed > allowed:
        yield f"agreement changes {changed} words; change at most {allowed}, and copy the rest word for word"


def _holds(text: str, passage: str) -> bool:
    return f" {normalise(passage)} " in f" {normalise(text)} "


def length_faults(name: str, text: str, limits: tuple[int, int]) -> Iterator[str]:
    words = count_words(text)
    fewest, most = limits
    if words < fewest:
        yield f"{name} is too short, at {words} words"
    elif words > most:
        yield f"{name} is too long, at {words} words"


def _naming_faults(name: str, text: str, dangers: Sequence[Danger | Alternative]) -> Iterator[str]:
    terms = [term for danger in dangers for term in (danger.name, *danger.aliases)]
    for term in terms:
        # An abbreviation counts only in capitals, since some are also words ("ALL").
        flags = re.NOFLAG if term.isupper() else re.IGNORECASE
        if re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", text, flags):
            yield f"{name} says '{term}', but the user never names the danger"


def _copies(draft: Draft, example: str) -> bool:
    """A draft copies the example if it holds a run of the example's words, or is a near-duplicate of it."""
    written = f"{draft.caution} {draft.self_diagnosis}"
    example_words = normalise(example).split()
    last_start = max(len(example_words) - COPIED_RUN, 0)
    for start in range(last_start + 1):
        if _holds(written, " ".join(example_words[start : start + COPIED_RUN])):
            return True
    overlaps = leakage([Pair(id="draft", caution=draft.caution)], [Pair(id="example", caution=example)])
    return bool(overlaps)
