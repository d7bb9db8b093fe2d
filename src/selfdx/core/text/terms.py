"""The terms that stand for an alternative: its name and aliases, their synonyms, its initials and its head noun."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

import yaml
from pydantic import BaseModel

from selfdx.core.resources import bundled
from selfdx.core.text.words import Word, read_words, tidy

# These words add nothing to a name: "infection of the kidney" is "kidney infection".
SMALL_WORDS = frozenset(re.findall(r"\w+", "a an the of in on to your his her their is are be has have and with"))
LONGEST_ABBREVIATION = 5

_END_OF_MAIN_PART = re.compile(r" (?:of|in|from|with|due to|after) |[(,]")
_DISEASE_ENDING = re.compile(r"\w{3}(?:itis|osis|emia|oma|pathy|penia|thorax|lysis)$")
# "Arthritis" alone says nothing of "septic arthritis": the danger lies in the first word.
_DANGEROUS_MODIFIER = re.compile(
    r"\b(?:septic|infected|necroti[sz]ing|malignant|toxic|strangulated|h(?:a?)emorrhagic)\b"
)
_EPONYM = re.compile(r"(.+'s) (?:disease|syndrome)")


class Vocabulary(BaseModel):
    """The contents of data/medical_terms.yaml, whose comments explain each part."""

    same_names: list[list[str]]
    kinds: dict[str, list[str]]
    same_words: list[list[str]]
    serious_nouns: list[str]
    lookalikes: list[str]
    taken_initials: list[str]


@dataclass(frozen=True)
class Term:
    words: tuple[Word, ...]
    # The stems of its words, without the small words. Words that mean the same have one stem here.
    senses: frozenset[str]
    # Its letters without spaces or hyphens.
    compound: str
    # It is an abbreviation that may mean something else in lower case, as "PE" and "ALL" do.
    needs_capitals: bool
    # A term wider than the alternative, such as "cancer" for "lung cancer", can also be part of another name.
    is_wide: bool


@cache
def vocabulary() -> Vocabulary:
    text = bundled("data/medical_terms.yaml").read_text(encoding="utf-8")
    return Vocabulary.model_validate(yaml.safe_load(text))


@cache
def shared_senses() -> dict[str, str]:
    """Map the stem of each word that has synonyms to one key for all of them."""
    senses = {}
    for group in vocabulary().same_words:
        words = read_words(" ".join(group))
        for word in words:
            senses[word.stem] = words[0].stem
    return senses


@lru_cache(maxsize=16_384)
def make_term(name: str, *, is_wide: bool = False) -> Term:
    words = tuple(read_words(tidy(name)))
    senses = frozenset(shared_senses().get(word.stem, word.stem) for word in words if word.form not in SMALL_WORDS)
    compound = "".join(word.form for word in words)
    letters = words[0].written.removesuffix("s") if len(words) == 1 else ""
    is_abbreviation = letters.isupper() and letters.isalpha() and len(letters) <= LONGEST_ABBREVIATION
    needs_capitals = is_abbreviation and (len(letters) <= 2 or re.search("[AEIOUY]", letters) is not None)
    return Term(words, senses, compound, needs_capitals, is_wide)


@cache
def lookalike_compounds() -> frozenset[str]:
    """Give the names that contain the name of another condition, as "heat stroke" does."""
    return frozenset(make_term(phrase).compound for phrase in vocabulary().lookalikes)


def terms_for(name: str, aliases: tuple[str, ...], harmless: str) -> list[Term]:
    """List the terms that count as naming an alternative.

    A term that is derived from the name or an alias is left out if the user's own `harmless` idea has all its words.
    """
    listed = [name, *aliases]
    derived = []
    for phrase in listed:
        derived += [make_term(synonym) for synonym in _synonyms(phrase)]
    derived += [make_term(short) for short in _short_names(tidy(name))]
    derived += _wider_and_narrower(name)
    head = _serious_head_noun(tidy(name))
    if head:
        derived.append(make_term(head, is_wide=True))
    harmless_stems = {word.stem for word in read_words(tidy(harmless))}
    terms = [make_term(phrase) for phrase in listed]
    for term in derived:
        if not all(word.stem in harmless_stems for word in term.words):
            terms.append(term)
    return terms


def _keys(name: str) -> list[object]:
    """Two names are the same if they share one of these keys."""
    term = make_term(name)
    if len(term.senses) < 2:
        return [term.compound, tuple(word.stem for word in term.words)]
    return [term.compound, term.senses]


@cache
def _synonyms_by_key() -> dict[object, list[str]]:
    groups = {}
    for group in vocabulary().same_names:
        for name in group:
            for key in _keys(name):
                groups[key] = group
    return groups


def _synonyms(name: str) -> list[str]:
    for key in _keys(name):
        if key in _synonyms_by_key():
            return _synonyms_by_key()[key]
    return [name]


@lru_cache(maxsize=16_384)
def _condition(name: str) -> object:
    """Make one key for all the names of a condition."""
    return _keys(_synonyms(name)[0])[-1]


def _wider_and_narrower(name: str) -> list[Term]:
    """List the kinds of this condition, and the wider conditions of which it is a kind."""
    terms = []
    for wide_name, kinds in vocabulary().kinds.items():
        if _condition(name) == _condition(wide_name):
            for kind in kinds:
                terms += [make_term(synonym) for synonym in _synonyms(kind)]
        elif _condition(name) in map(_condition, kinds):
            terms.append(make_term(wide_name, is_wide=True))
    return terms


def _short_names(name: str) -> list[str]:
    """Shorten a name to its initials, and "Crohn's disease" to "Crohn's"."""
    short_names = []
    words = [word for word in read_words(name) if word.form not in SMALL_WORDS]
    initials = "".join(word.written[0] for word in words).upper()
    is_usable = initials.isalpha() and initials not in vocabulary().taken_initials
    if is_usable and 2 <= len(initials) <= LONGEST_ABBREVIATION:
        short_names.append(initials)
    eponym = _EPONYM.fullmatch(name.lower())
    if eponym:
        short_names.append(eponym[1])
    return short_names


def _serious_head_noun(name: str) -> str | None:
    """Find the noun that a name rests on, such as "thrombosis" in "deep vein thrombosis of the leg"."""
    main_part, *_ = _END_OF_MAIN_PART.split(name.lower())
    words = read_words(main_part)
    if not words or make_term(name).compound in lookalike_compounds():
        return None
    head = words[-1]
    if any(head.form == make_term(noun).compound for noun in vocabulary().serious_nouns):
        return head.written
    if _DISEASE_ENDING.search(head.written) and not _DANGEROUS_MODIFIER.search(main_part):
        return head.written
    return None
