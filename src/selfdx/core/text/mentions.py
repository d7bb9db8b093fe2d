"""Where a text mentions a term: as written, as a compound, or with its words in another order."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from selfdx.core.text.terms import Term, lookalike_compounds, shared_senses
from selfdx.core.text.words import WORD, read_words, tidy

SHORTEST_COMPOUND = 6
MOST_LINKING_WORDS = 6

# These may stand between the words of a name, as in "the retina in your left eye may have become detached".
_LINKING_WORD = re.compile(
    r"a|an|the|of|in|on|to|into|inside|within|around|from|your|his|her|their|its|my|one|both|left|right|lower|upper|eye"
    r"|is|are|was|were|be|been|being|has|have|had|may|might|could|can|that|which|(?:becom|get|go|start)\w*|became|got"
    r"|too|very|\w{3,}ly|already|now|level|levels|dropped|\w{3,}ing"
)
# After any word but these, a wider term is part of a different name, as "cancer" is in "skin cancer".
_NOT_A_MODIFIER = re.compile(
    r"a|an|the|this|that|it|any|some|another|your|his|her|their|no|not|and|or|but|as|if|of|for|to|from|with|about|like"
    r"|in|on|out|than|against|because|since|so|is|are|was|be|been|has|have|had|can|could|may|might|even|also|maybe|perhaps"
    r"|(?:mean|suggest|indicate|signal|cause|risk|suspect|think|consider|fear|exclude|include|develop|get|miss)s?"
    r"|\w+ing|\w+ly|\w+'\w+|possible|potential|probable|suspected|serious|severe|dangerous|acute|early|new|small|large"
    r"|major|significant|hidden|underlying|internal|deep|partial|complete|accidental|hairline|blood|though|although"
)
_BREAK = re.compile(r"[,;:!?()\n—]|\s[-–]\s|\.\s+[A-Z]")
_OPENS_A_BRACKET = re.compile(r"(?: \w+){0,3} ?\([^()]{0,40}")
_EVERYDAY_WORDS = frozenset(["ALL", "AS", "AT", "BE", "DO", "GO", "IF", "IN", "IS", "IT", "ME", "NO", "OR", "SO", "US"])
_AFTER_A_NOUN = re.compile(r"\s*(?:[^\w\s]|$|(?:is|or|and|can|cannot|could|may|needs|which|in|until)\b)")
_NOT_THE_CONDITION = re.compile(r"[- ](?:vaccin\w+|jabs?|shots?|immuni[sz]ations?|awareness)\b", re.IGNORECASE)


class Span(NamedTuple):
    """The numbers of a mention's first and last words."""

    first: int
    last: int


class Passage:
    """A text that is split into words once, so that many terms can be looked for in it."""

    def __init__(self, text: str) -> None:
        self.text = tidy(text)
        self.words = read_words(self.text)
        self.stems = [word.stem for word in self.words]
        senses = shared_senses()
        self.senses = [senses.get(stem, stem) for stem in self.stems]
        self.distinct_senses = set(self.senses)
        self.letters = "".join([word.form for word in self.words])

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """Where each word starts and ends in the text."""
        return [match.span() for match in WORD.finditer(self.text)]

    @cached_property
    def word_starting_at(self) -> dict[int, int]:
        """Map a place in `letters` to the number of the word that starts there."""
        offsets = accumulate([len(word.form) for word in self.words], initial=0)
        return {offset: number for number, offset in enumerate(offsets)}

    def before(self, span: Span, characters: int) -> str:
        start = self.places[span.first][0]
        return self.text[max(0, start - characters) : start]

    def after(self, span: Span, characters: int) -> str:
        end = self.places[span.last][1]
        return self.text[end : end + characters]

    def between(self, earlier: Span, later: Span) -> str:
        return self.text[self.places[earlier.last][1] : self.places[later.first][0]]

    def is_unbroken(self, span: Span) -> bool:
        """Say whether no punctuation separates the words."""
        return not _BREAK.search(self.text, self.places[span.first][0], self.places[span.last][1])


def find_mentions(passage: Passage, terms: Sequence[Term]) -> list[Span]:
    """Find the longest mentions, leaving out those that lie in a lookalike such as "heat stroke" for "stroke"."""
    spans: set[Span] = set()
    for term in terms:
        # Most replies hold none of a term's words, and these two tests are far cheaper than a search.
        if term.senses <= passage.distinct_senses or term.compound in passage.letters:
            spans.update(span for span in _spans_of(term, passage) if _is_meant(term, span, passage))
    if not spans:
        return []
    wanted = {term.compound for term in terms if not term.is_wide}
    lookalikes: list[Span] = []
    for compound in lookalike_compounds() - wanted:
        lookalikes += _as_compound(compound, passage)
    mentions: list[Span] = []
    last_word_taken = -1
    for span in sorted(spans, key=lambda span: (span.first, -span.last)):
        is_in_a_lookalike = any(first <= span.first and span.last <= last for first, last in lookalikes)
        if span.last <= last_word_taken or is_in_a_lookalike:
            continue
        # In "not a blood clot (DVT)", the brackets repeat the name, and what is said of it holds for both.
        if not (mentions and _OPENS_A_BRACKET.fullmatch(passage.between(mentions[-1], span))):
            mentions.append(span)
        last_word_taken = span.last
    return mentions


def _spans_of(term: Term, passage: Passage) -> Iterator[Span]:
    """Find the term as it is written, as a compound, and with its words in any order."""
    stems = [word.stem for word in term.words]
    for first, stem in enumerate(passage.stems):
        if stem == stems[0] and passage.stems[first : first + len(stems)] == stems:
            yield Span(first, first + len(stems) - 1)
    if len(term.compound) >= SHORTEST_COMPOUND:
        yield from _as_compound(term.compound, passage)
    if len(term.senses) > 1 and term.senses <= passage.distinct_senses:
        yield from _in_any_order(term, passage)


def _as_compound(compound: str, passage: Passage) -> Iterator[Span]:
    """Find whole words that spell the compound, as "gall stones" spells "gallstones"."""
    start = passage.letters.find(compound)
    while start >= 0:
        first = passage.word_starting_at.get(start)
        following = passage.word_starting_at.get(start + len(compound))
        if first is not None and following is not None:
            span = Span(first, following - 1)
            if passage.is_unbroken(span):
                yield span
        start = passage.letters.find(compound, start + 1)


def _in_any_order(term: Term, passage: Passage) -> Iterator[Span]:
    for first, sense in enumerate(passage.senses):
        if sense not in term.senses:
            continue
        missing = set(term.senses)
        limit = min(len(passage.words), first + len(term.senses) + MOST_LINKING_WORDS)
        for last in range(first, limit):
            if passage.senses[last] in missing:
                missing.remove(passage.senses[last])
            elif not _LINKING_WORD.fullmatch(passage.words[last].written.lower()):
                break
            if not missing:
                if passage.is_unbroken(Span(first, last)):
                    yield Span(first, last)
                break


def _is_meant(term: Term, span: Span, passage: Passage) -> bool:
    """Say whether the words mean the condition here, and not its vaccine, an everyday word or another condition."""
    previous = passage.words[span.first - 1].written if span.first else ""
    after = passage.after(span, characters=20)
    if _NOT_THE_CONDITION.match(after):
        return False
    if term.needs_capitals:
        letters = passage.words[span.first].written.removesuffix("s")
        if letters != term.words[0].written.removesuffix("s"):
            return False
        # Capitals also mark stress, as in "stop ALL tablets" and "NOT AT ALL".
        return letters not in _EVERYDAY_WORDS or (not previous.isupper() and _AFTER_A_NOUN.match(after) is not None)
    if term.is_wide and span.first and passage.is_unbroken(Span(span.first - 1, span.first)):
        return _NOT_A_MODIFIER.fullmatch(previous.lower()) is not None
    return True
