"""Is a mention of a condition denied by the words around it?

A denial may come before the name ("no sign of a clot") or after it ("a clot is unlikely"). It reaches no further than
its clause. It is undone by a second denial ("cannot be ruled out"), by a wish or a condition ("make sure it is not"),
and by an afterthought ("unlikely, but still possible").
"""

import re

from selfdx.core.text.denial.after import is_denied_after
from selfdx.core.text.denial.before import is_denied_before
from selfdx.core.text.denial.grammar import FINITE_VERB, PRONOUN

# Contractions are written out first, so that "not" is the only negation of a verb.
_REWRITES = [
    (re.compile(r"\bcan't|\bcannot"), "can not"),
    (re.compile(r"\bwon't"), "will not"),
    (re.compile(r"n't\b"), " not"),
    (re.compile(r"\b(it|that|there|what|he|she)'s\b"), r"\1 is"),
    (re.compile(r"'re\b"), " are"),
    (re.compile(r"'m\b"), " am"),
    (re.compile(r"'ve\b"), " have"),
    (re.compile(r"'d\b"), " would"),
    (re.compile(r"[\"“”]|(?<!\w)'|'(?!\w)"), ""),
    # An aside in brackets is passed over, unless it is itself a verdict on the name before it.
    (re.compile(r"\(((?:\w+ )?(?:unlikely|not likely|ruled out))\)"), r"\1"),
    (re.compile(r" ?\([^()]*\)"), ""),
    (re.compile(r", (?:\w+fully|fortunately|luckily|happily|i think|in my view|therefore|then),"), ""),
    (re.compile(r"[^\S\n]+"), " "),
]
_CLAUSE_BREAK = re.compile(
    r"[.!?:](?:\s|$)|[;\n—]|\s[-–]+\s|\b(?:but|however|although|though|whereas|while|because|since|otherwise|except)\b"
    rf"|\b(?:so|yet) (?={PRONOUN}\b|an?\b|the\b|please\b)|, (?:and|so|yet|as|which|please|more|maybe|perhaps)\b"
    rf"|, (?={PRONOUN}\b|probably|possibly)|\band (?={PRONOUN}\b|{FINITE_VERB}\b|the\b|your\b)|^\W*no,"
)
# "Sepsis? Very unlikely." Such an answer does not take back an offer such as "it could be sepsis".
_SHORT_ANSWER = re.compile(
    r"(?:\s*[?:—]| [-–]|,? (?:but|though)|,)\s*(?:(?:which|that|it|this) (?:is|seems|was|has been) )?"
    r"(?:\w+ly |very |almost )*(?:no|not|not likely|unlikely|ruled out|i doubt it|i do not think (?:so|it is))"
    r"(?: here| at all| in your case)?(?:[.!,]|$)"
)
_OFFERED = re.compile(r"\b(?:could|may|might|can|possibl[ey])\b")
# "A clot is unlikely, but it cannot be ruled out."
_AFTERTHOUGHT = re.compile(
    rf"[^.!?;\n]*?(?:\b(?:but|though|although|yet)|[.;] (?:however|still),?)"
    rf"(?: (?:{PRONOUN}|is|remains|still|does|do))*"
    r" (?:possible|a possibility|not impossible|not zero|could be(?:[.,]|$)"
    r"|(?:can not|not|must|should|needs?|has to|worth)(?: \w+){0,3} (?:rul\w+(?: it| that| this)? out"
    r"|exclud\w+(?: it| that| this)?)(?: \w+ly| yet)?(?:[.,!]|$| with| by| from))"
)
_CANNOT_WAIT = re.compile(r"(?: \w+)? (?:can|could|should|is)(?: \w+){0,3} (?:wait|ignored?|left|treated|minor|safe)\b")
_REFUSES_TO_SAY = re.compile(
    r"\b(?:not|never|nothing|none|nobody|no one|wrong to)\b[^,]*"
    r"\b(?:makes?|say|tell|means?|sure|certain|assume|promise|guarantee|call|consider|proves?)\b"
)


def is_denied(before: str, after: str) -> bool:
    """Say whether the name that stands between these two stretches of text is set aside."""
    before = _spelled_out(before)
    after = _spelled_out(after)
    if before.endswith(("non-", "non ", "anti-")) or after.startswith("-free"):
        return True
    if _AFTERTHOUGHT.match(after):
        return False
    clause_before = _CLAUSE_BREAK.split(before)[-1]
    clause_after = _CLAUSE_BREAK.split(after)[0].rstrip()
    if _SHORT_ANSWER.match(after) and not _OFFERED.search(clause_before):
        return True
    denied_before = is_denied_before(clause_before, clause_after)
    if denied_before and _CANNOT_WAIT.match(clause_after):
        return False
    if is_denied_after(clause_before, clause_after):
        # Two denials cancel: "I do not think that a clot can be ruled out."
        return not denied_before and not _REFUSES_TO_SAY.search(clause_before)
    return denied_before


def _spelled_out(text: str) -> str:
    text = text.lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text
