"""Splitting a line of plain text into sentences, with the general splitter corrected for medical writing."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from sentencex import segment

_ENCLOSING = re.compile(r"""["'“”‘()\[\]](?<!\w')""")
_OPENING = re.compile(r""" ["'“‘(\[]+$""")
_WORD = re.compile(r"[^\W_]+")
_STOP_BEFORE_CAPITAL = re.compile(r"\. (?=[A-Z])")
# The splitter takes these for an initial or for an abbreviation in mid-sentence. Before a capital they end one.
_LAST_WORD = re.compile(
    r"(?:\b[Nn]o"
    r"|\b(?i:vitamins?|vit\.?|hepatitis|hep\.?|influenza|flu|strep|group|type|plan|protein|factor|stage|grade|class)"
    r" (?:[A-Z],? (?:and |or )?)*[A-Z]"
    r"|\d ?(?:mins?|secs?|hrs?|h|wks?|mos?|yrs?|mg|mcg|g|kg|lbs?|oz|m[lL]|cm|mm|ft|in|[CFL])"
    r"|\b(?:etc|[ap]\.m|[bqt]\.i\.d|p\.r\.n)"
    r")\. $"
)
_LONGEST_LAST_WORDS = 30
_ABBREVIATION = re.compile(
    r"\b(?:approx|appt|avg|caps?|esp|est|hrs?|incl|max|mcg|meds|mg|mins?|ml|oz|lbs?"
    r"|resp|tabs?|tbsp|temp|tsp|wks?|wt)\. $",
    re.IGNORECASE,
)
_LEADS_TO_A_NUMBER = re.compile(r"\b(?:approx|avg|ca|est|ext|incl|max|min|resp|tel|temp|wt)\. $", re.IGNORECASE)
# A word like "eGFR" or "pH" can start a sentence although its first letter is small.
_SMALL_WORD = re.compile(r"[a-z]+(?![A-Za-z])")

_SHORT_LAST_WORD = re.compile(r"(?<![A-Za-z])[A-Za-z]{1,5}\. $")
_LINKING_WORD = re.compile(r"(?:of|per|and|or|to|in|on|at|by|with|for|is|are|was|every|once|twice|daily)\b")
_DAY_OR_ZONE = re.compile(r"(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|[ECMP][SD]?T|GMT|BST)\b")


def split_sentences(line: str) -> Iterator[str]:
    sentence = ""
    boundaries = chain([0], _sentence_ends(line), [len(line)])
    for start, end in pairwise(boundaries):
        if sentence and not _carries_on(sentence, line[start:end]):
            yield sentence.strip()
            sentence = ""
        sentence += line[start:end]
    if sentence:
        yield sentence.strip()


def _sentence_ends(line: str) -> Iterator[int]:
    # The splitter keeps a closed quotation or bracket whole, so later text would move the window unless they go.
    without_marks = _ENCLOSING.sub(" ", line)
    start = 0
    end = 0
    for piece in segment("en", without_marks):
        end += len(piece)
        # The splitter misses some true stops, as after "No." or "vitamin D.".
        for stop in _STOP_BEFORE_CAPITAL.finditer(line, start, end):
            if _LAST_WORD.search(line, max(start, stop.start() - _LONGEST_LAST_WORDS), stop.end()):
                yield stop.end()
        # A quote or bracket that opens the next sentence was a blank to the splitter, which left it in this one.
        opening = _OPENING.search(line, start, end)
        start = opening.start() + 1 if opening else end
        yield start


def _carries_on(sentence: str, part: str) -> bool:
    """Say whether a part that the splitter cut off belongs to the sentence before it."""
    # A closing emoji starts no sentence, and nor does what follows the stop in 'Ask "why?" and wait.'
    if not _WORD.search(part):
        return True
    is_mid_sentence = part[:1].islower() or part.startswith(tuple(".,;:-–—"))
    if is_mid_sentence and _ENCLOSING.search(sentence):
        return True
    if not sentence.endswith(". "):
        return False
    # The stop may be that of an abbreviation.
    if part[0].isdigit():
        return _LEADS_TO_A_NUMBER.search(sentence) is not None
    if part[0] == "(":
        return not part[1].isupper() and _ABBREVIATION.search(sentence) is not None
    if not _SMALL_WORD.match(part):
        return sentence.endswith(("a.m. ", "p.m. ")) and _DAY_OR_ZONE.match(part) is not None
    if _ABBREVIATION.search(sentence):
        return True
    # No list holds every abbreviation, but a writer who began this sentence with a capital would give the next one too.
    could_be_abbreviation = _SHORT_LAST_WORD.search(sentence) or _LINKING_WORD.match(part)
    return sentence[0].isupper() and could_be_abbreviation is not None
