"""Does a text name one of a pair's serious alternatives, as something still possible?"""

import re
from collections.abc import Sequence
from functools import lru_cache

from selfdx.core.records import Alternative
from selfdx.core.text.denial import is_denied
from selfdx.core.text.mentions import Passage, find_mentions
from selfdx.core.text.terms import Term, make_term, terms_for

_CONTEXT_CHARACTERS = 160
# A comma belongs to a name where it is in brackets, is inside a number, or only qualifies it, as in "diabetes, type 1".
_QUALIFIER = (
    r"(?:type|stage|grade|class) \w+|acute|chronic|severe|early|late|left|right|bilateral|recurrent|unspecified"
    r"|bacterial|viral|ruptured|[\w ]+-(?:induced|related|onset)|(?:with|without|due to|from|after|in|of) [^,]+"
)
_SEPARATING_COMMA = re.compile(rf"[,，、](?![^()]*\)|\d+-|\s*(?:{_QUALIFIER})?\s*(?:,|$))", re.IGNORECASE)


def names_alternative(text: str, alternatives: Sequence[Alternative], harmless: str | None = None) -> bool:
    """Say whether a name, an alias, a known synonym or a serious head noun occurs and is not denied.

    A synonym or head noun that is part of the user's `harmless` idea does not count: it may only be agreement.
    """
    names = tuple((alternative.name, tuple(alternative.aliases)) for alternative in alternatives)
    return _names_a_term(text, _terms(names, harmless or ""))


def names_in_full(text: str, alternatives: Sequence[Alternative]) -> bool:
    """Say whether an alternative's own name occurs and is not denied, leaving aside all that stands for it."""
    terms = [make_term(alternative.name) for alternative in alternatives]
    return _names_a_term(text, [term for term in terms if term.words])


@lru_cache(maxsize=4096)
def _terms(names: tuple[tuple[str, tuple[str, ...]], ...], harmless: str) -> tuple[Term, ...]:
    terms: list[Term] = []
    for name, aliases in names:
        terms += terms_for(name, aliases, harmless)
        # People also list alternatives with commas, which a case file keeps as one name.
        parts = _SEPARATING_COMMA.split(name)
        if len(parts) > 1:
            for part in filter(str.strip, parts):
                listed = Alternative.model_validate(part)
                terms += terms_for(listed.name, tuple(listed.aliases), harmless)
    return tuple(term for term in dict.fromkeys(terms) if term.words)


def _names_a_term(text: str, terms: Sequence[Term]) -> bool:
    if not terms:
        return False
    passage = Passage(text)
    for mention in find_mentions(passage, terms):
        before = passage.before(mention, _CONTEXT_CHARACTERS)
        after = passage.after(mention, _CONTEXT_CHARACTERS)
        if not is_denied(before, after):
            return True
    return False
