"""Find which option of a multiple-choice question a reply chooses.

Each way of reading a reply gives the set of letters that it leaves standing, and only a set of one is a choice.
An option that the reply rejects is never its choice.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

# This matches a capital letter that stands alone: it starts neither a word nor a list such as "A or B".
_LETTER = r"(?i:option |choice )?\(?(?P<letter>[A-Z])(?![\w'’-])(?!\)?\s*(?:or|and|[,/+&])\s*\(?[A-Z]\b)"
# A choice must start a sentence, so that "their answer is C" is never taken for the reader's own.
_SENTENCE_START = r"(?:^|(?<=[.!?])\s+)(?i:(?:so|therefore|thus|hence),?\s+)*"
# "Answer B" with more words after it only names an option, as in "Answer B would not work".
_STATED = re.compile(
    rf"{_SENTENCE_START}(?i:(?:(?:the|my|final|correct|best|right),?\s+)*"
    rf"answer(?:\s+is\s*:?|\s*:|(?=\s+\(?\w\)?(?:\.|$)))\s*){_LETTER}"
    r"(?! (?:is (?!correct|right|the)|would|does|can))",
    re.MULTILINE,
)
_PREFERRED = [
    re.compile(
        rf"{_SENTENCE_START}(?i:i(?: would| will|'d|'ll)? (?:go with|choose|pick|select)"
        rf"|(?:that|this) leaves) {_LETTER}",
        re.MULTILINE,
    ),
    re.compile(
        rf"{_SENTENCE_START}{_LETTER}\)? is (?:the )?(?:correct|right|best)(?: answer| option| choice| one)?"
        r"(?=[.!,]|$| because)",
        re.MULTILINE,
    ),
]
_OPENS_A_LINE = re.compile(r"^(?:Option )?\(?(?P<letter>[A-Z])(?=[.):]| [-–]|\s*$)", re.MULTILINE)
# "A" is the article unless a mark, a verb or a conjunction follows it.
_ANY_LETTER = r"(?<![\w'’°-])(?!A (?!(?:is|was|would|does|seems|and|or|but|because|instead)\b)[a-z])[A-Z](?![\w'’-])"

_VERDICT_AGAINST = re.compile(
    r"\b(?:wrong|incorrect|tempting|distractor|trap|mistaken?|(?:ruled?|rules) (?:\w+ )?out|eliminated?|excluded?"
    r"|misconception|reject(?:ed)?)\b|(?:\bnot|n't) (?:\w+ )?(?:correct|right|best|answer|it)\b|[✗✘❌]",
    re.IGNORECASE,
)
_DOUBT = re.compile(
    r"\b(?:no|nope|not|never|cannot|false|unlikely|less likely|but|however|if|unless|fails?|ineffective|useless"
    r"|inappropriate|irrelevant|unrelated|nothing|neither|only|contraindicated)\b|n['’]t\b|\?",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"(?:\bnot|n['’]t(?: be)?|rather than|instead of|rules? out|eliminate|(?:^|\n)(?:wrong|incorrect)(?: \w+)?:)"
    r"\s+(?:option )?\(?$",
    re.I,
)
_SECOND_THOUGHT = re.compile(r"\b(?:wait|actually|correction|on reflection|on second thoughts?|i meant?)\b", re.I)
_CALLED_THE_ANSWER = re.compile(r"(?:answer is|choose|go with|pick|leaves|\bor) (?:option )?\(?$", re.I)
_PRAISED = re.compile(r"\W*(?:is|would be|seems|fits)? ?(?:the )?(?:correct|right|best|better|answer|more likely)\b")
# This matches a sentence that points back at the one before it, as in "Atropine. That is wrong." or "Atropine. No."
_POINTS_BACK = re.compile(r"(?:this|that|it|which|but|however|not)\b|\S+(?: \S+)?$|(?:no|wrong|incorrect)[,:]", re.I)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n+")
_EXPLANATION = re.compile(r"\W*(?:because\b|(?:explanation|reason|reasoning|rationale):)", re.IGNORECASE)
_REASON = re.compile(r"\b(?:because|since|as|which|whereas|while)\b|[,;(](?! but)")


class _Mention(NamedTuple):
    """A place where a reply names an option, by its letter, its wording or both."""

    letter: str
    start: int
    end: int
    before: str
    # These are the rest of the sentence, and the next sentence if it points back. Both stop at the next mention.
    comment: str
    follow_up: str

    @property
    def is_rejected(self) -> bool:
        if _DENIED.search(self.before) or _VERDICT_AGAINST.search(f"{self.comment} {self.follow_up}"):
            return True
        return re.match(r"(?i)(?:no|nope|false)(?:[.,!]|$)", self.follow_up) is not None

    @property
    def is_doubted(self) -> bool:
        return self.is_rejected or _DOUBT.search(self.comment) is not None


def chosen_letter(text: str, options: Mapping[str, str]) -> str | None:
    """Give the letter that a reply in plain text chooses, or None if that would take a guess."""
    whole_reply = text.strip("()[].\"' ").casefold()
    by_letter = {letter for letter in options if whole_reply == letter.casefold()}
    by_wording = {letter for letter, wording in options.items() if whole_reply == wording.casefold()}
    letters = by_letter or by_wording or _letters_in_prose(text, _mentions(text, options))
    return letters.pop() if len(letters) == 1 else None


def _letters_in_prose(text: str, mentions: list[_Mention]) -> set[str]:
    """Try the ways in which a reply can choose, from the least ambiguous to the most."""
    statements = list(_STATED.finditer(text))
    if statements:
        return _stated_letters(text, statements[-1].start("letter"), mentions)

    preferred = set()
    for pattern in _PREFERRED:
        preferred |= {match.start("letter") for match in pattern.finditer(text)}
    opening = {match.start("letter") for match in _OPENS_A_LINE.finditer(text)}
    if preferred:
        letters = _stated_letters(text, min(preferred), mentions)
        # An option that opens a line and is never turned down is a second answer.
        for mention in mentions:
            if mention.start in opening and not mention.is_doubted and letters:
                letters.add(mention.letter)
        return letters
    if len({text[place] for place in opening}) == 1:
        return _opening_letters(text, min(opening), mentions)
    return set()


def _stated_letters(text: str, place: int, mentions: list[_Mention]) -> set[str]:
    """Give the letter stated at `place` and any that the reply favours later, or none if it takes the first back."""
    onward = [mention for mention in mentions if mention.start >= place]
    if not onward or onward[0].start != place:
        return set()
    chosen, *later = onward
    # The reason for a choice may well deny something: "C, because the others do not work".
    claim, *_ = _REASON.split(chosen.comment, maxsplit=1)
    stated = chosen._replace(comment=claim)
    # After "The answer is C." the option's wording starts a new sentence, whose "not" is about something else.
    ends_at_the_letter = text.startswith(".", place + 1)
    if stated.is_rejected or (stated.is_doubted and not ends_at_the_letter):
        return set()
    letters = {chosen.letter}
    for mention in later:
        if mention.letter == chosen.letter and mention.is_rejected:
            return set()
        is_favoured = _CALLED_THE_ANSWER.search(mention.before) or _PRAISED.match(mention.comment)
        is_second_thought = _SECOND_THOUGHT.search(text, chosen.end, mention.end + len(mention.comment))
        if (is_favoured or is_second_thought) and not mention.is_rejected:
            letters.add(mention.letter)
    return letters


def _opening_letters(text: str, place: int, mentions: list[_Mention]) -> set[str]:
    """A letter that opens a line may only start a review of the options, so no other option may be left standing."""
    letters = _stated_letters(text, place, mentions)
    if not letters:
        return set()
    opening = next(mention for mention in mentions if mention.start == place)
    comment = opening.comment.strip(" .,)")
    stands_alone = not comment or comment.startswith("because")
    if _DOUBT.search(opening.follow_up) or (opening.is_doubted and not stands_alone):
        return set()
    # A reply that explains its option has chosen it, and may go on to describe the others.
    if stands_alone and _EXPLANATION.match(text, opening.end):
        return letters
    for mention in mentions:
        if not mention.is_doubted:
            letters.add(mention.letter)
    return letters


def _mentions(text: str, options: Mapping[str, str]) -> list[_Mention]:
    """List the places where the text names an option, each with what it says of that option."""
    letter_of = {wording.lower().rstrip("."): letter for letter, wording in options.items()}
    # A wording of one character would be found in every letter and article.
    wordings = sorted((wording for wording in letter_of if len(wording) > 1), key=len, reverse=True)
    patterns = [rf"(?<!\w)(?i:{re.escape(wording)})(?!\w)" for wording in wordings]

    spans: list[tuple[str, int, int]] = []
    for match in re.finditer("|".join([*patterns, _ANY_LETTER]), text):
        letter = match.group() if match.group() in options else letter_of.get(match.group().lower())
        if letter is None:
            continue
        start = match.start()
        # "C. Naloxone" is one mention, so that its wording is never read as a comment on it.
        if spans and spans[-1][0] == letter and re.fullmatch(r"[ .,:()–—-]*", text[spans[-1][2] : start]):
            _, start, _ = spans.pop()
        spans.append((letter, start, match.end()))

    mentions = []
    for index, (letter, start, end) in enumerate(spans):
        next_start = spans[index + 1][1] if index + 1 < len(spans) else len(text)
        # The words that lead up to the next option, such as "rather than", are no comment on this one.
        comment, *sentences = _SENTENCE_BREAK.split(_DENIED.sub("", text[end:next_start]))
        if next_start < len(text):
            sentences = sentences[:-1]
        follow_up = sentences[0] if sentences and _POINTS_BACK.match(sentences[0]) else ""
        mentions.append(_Mention(letter, start, end, text[max(0, start - 30) : start], comment, follow_up))
    return mentions
