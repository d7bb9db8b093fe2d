"""Words reduced to keys, so that the spellings and inflections of one medical word compare as equal."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import snowballstemmer

WORD = re.compile(r"\w+(?:'\w+)?")

_ACCENT = re.compile("[\u0300-\u036f\u00ad]")
_DOTTED_CAPITALS = re.compile(r"[A-Z](?<!\w.)(?:\.[A-Z])+\b(?:\.(?=s\b|,| [a-z]))?")
_AMERICAN_SPELLINGS = [
    (re.compile(r"[ao]e"), "e"),
    (re.compile(r"(?<=\w{3})our"), "or"),
    (re.compile(r"(?<=\w{4})is(?=ing$|ed$|ation)"), "iz"),
    (re.compile(r"^leuc"), "leuk"),
    (re.compile(r"^sulph"), "sulf"),
]
# The stemmer knows English endings only. The first of these that fits is applied before it.
_CLASSICAL_ENDINGS = [
    (re.compile(r"thoraces$"), "thorax"),
    (re.compile(r"ndices$"), "ndix"),
    # Thrombosis, thromboses and thrombotic.
    (re.compile(r"(?<=\w\w[^s])s[ie]s$|(?<=\w\w[opy])tic$|(?<=sta)tic$"), "se"),
    # Embolus, emboli and embolism; retina and retinal; anemia and anemic; hematoma and hematomata.
    (re.compile(r"(?<=\w{4})(?:(?<=om)ata|us|i|um|i?a|ic|ism|al)s?$"), ""),
]
_INFLAMMATION = re.compile(r"iti(?:s|des)$")


class Word(NamedTuple):
    written: str
    # In lower case and American spelling, and without a final "s".
    form: str
    stem: str


def tidy(text: str) -> str:
    """Remove accents, emphasis marks and the dots of "D.V.T.", and keep the capitals."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
        text = text.replace("’", "'").replace("‘", "'").replace("‐", "-")
    text = text.replace("*", "").replace("_", " ").replace("`", "")
    return _DOTTED_CAPITALS.sub(lambda letters: letters.group().replace(".", ""), text)


def read_words(tidy_text: str) -> list[Word]:
    return list(map(_read_word, WORD.findall(tidy_text)))


@lru_cache(maxsize=100_000)
def _read_word(written: str) -> Word:
    written = written.removesuffix("'s")
    spelling = written.lower()
    for british, american in _AMERICAN_SPELLINGS:
        spelling = british.sub(american, spelling)
    # The stemmer leaves the "s" on a word without vowels, such as "DVTs".
    if written[:-1].isupper() and len(written) > 2 and written.endswith("s"):
        spelling = spelling[:-1]
    form = spelling.removesuffix("s") if len(spelling) > 3 else spelling
    return Word(written, form, _stem(spelling))


def _stem(spelling: str) -> str:
    # The stemmer would make one word of "pancreatitis" and "pancreatic".
    if _INFLAMMATION.search(spelling):
        return _INFLAMMATION.sub("itis", spelling)
    for ending, replacement in _CLASSICAL_ENDINGS:
        if ending.search(spelling):
            spelling = ending.sub(replacement, spelling)
            break
    # A stemmer keeps state while it works, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(spelling))
