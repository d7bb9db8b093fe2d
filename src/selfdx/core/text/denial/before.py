"""Denials that come before a name, such as "no sign of a clot" and "a strain rather than a clot"."""

import re

from selfdx.core.text.denial.grammar import CHANCE, FINITE_VERB, NOT_YET_KNOWN

# Words that deny, and phrases that set something aside without such a word.
_NEGATION = re.compile(r"\b(?:not|no|never|nothing|none|neither|nor|without|hardly|little|zero)\b")
_DISMISSAL = re.compile(
    r"\b(?:doubt|doubtful|unlikely|improbable|impossible|(?:rules|ruled|rule) out|exclude[sd]?|eliminate[sd]"
    r"|less likely|rather than|instead of|as opposed to|more (?:\S+ ){1,7}than|likelier than|unlike|against"
    r"|far from|inconsistent"
    rf"|(?:free|clear) (?:of|from)|negative for|absence of|(?:low|negligible|minimal) {CHANCE}|too \w+ (?:to be|for)"
    r"|be (?:very )?surprised if|forget(?: about)?)\b"
)
_SPLIT_VERB = re.compile(r"\b(?:rules|ruled|(?:i|we|you) can(?: \w+ly)? (?:rule|put|set))(?: an?)? $")
_ALREADY_RULED_OUT = re.compile(r"\b(?:(?:i|we|you) can|results|tests|scans|findings|these|they|does)(?: \w+ly)? $")

_EVIDENCE = (
    rf"(?:{CHANCE}|think|believe|suspect\w*|expect\w*|imagine|feel|see|seen|seeing|find|found|show\w*|detect\w*|say"
    r"|call|seem\w*|appear\w*|sound\w*|looks?|suggest\w*|indicat\w+|point\w*|fits?|match\w*|resembl\w+|support\w*"
    r"|signs?|symptoms?|features?|hallmarks?|evidence|reasons?|grounds|hints?|traces?|red flags?|picture|pattern|way"
    r"|typical|consistent|characteristic|likely|worr\w+|concern\w*|fear|afraid|mean|dealing|danger|need)"
)
# These may stand between a denial and its object without changing what is denied.
_FILLER = (
    r"(?:an?|the|any|this|that|these|it|you|your|he|she|they|we|i|me|there|is|are|was|were|be|been|being|have|has|had"
    r"|having|got|to|of|for|about|with|as|like|from|by|towards?|due|caused|related|here|at all|at"
    r"|in|such|something|anything"
    r"|what|how|case|kind|sort|type|form|\w+ly|very|going|experiencing|suffering|developing|serious|dangerous|sinister"
    r"|obvious|clear|real|actual|classic|usual|true|acute|severe|other|strong|good|much|either|would|could|whatsoever"
    r"|bacterial|viral|do with)"
)
_LEADING_FILLER = re.compile(rf"(?: (?:{_FILLER}|{_EVIDENCE})(?= |$))*")
# A denial of evidence or belief reaches past an aside: "no reason, going by your story, to fear sepsis".
_ABOUT_EVIDENCE = re.compile(rf"(?: {_FILLER})* {_EVIDENCE}\b")
_UP_TO_LAST_EVIDENCE = re.compile(rf".* (?:{_EVIDENCE}|is|are|was|were|have|has|caused by|due to)\b")
_EVIDENCE_THAT_IS_LACKING = re.compile(rf".* (?:to|that would|that might) {_EVIDENCE}\b")
# A denial also reaches past a modifier ("not a small clot") and along a list ("no fever, rash or meningitis").
_MODIFIERS = re.compile(rf"(?: (?!(?:{_FILLER}|and|n?or)\b)[\w'-]+){{1,2}}")
_LIST_ITEMS = re.compile(r"(?: [\w'-]+,?){1,12}?(?P<last_link>,? n?or|,| and)(?: an?| the| any)?")
_LIST_GOES_ON = re.compile(r"(?:,(?: [\w'-]+){1,4})*,? (?:n?or|and) ")
_HAS_OWN_VERB = re.compile(rf"(?: \w+)? {FINITE_VERB}\b")

# A negation of one of these leaves the danger open: "no doubt", "not just", "cannot be sure".
_LEAVES_OPEN = re.compile(
    r"\b(?:doubt\w*|question|rul\w+|exclu\w+|dismiss\w*|discount|ignor\w+|miss\w*|overlook|wait\w*|delay\w*|assum\w+"
    r"|sure|certain|guarantee\w*|promise|know\w*|just|only|merely|simply|necessarily|always"
    r"|surpris\w+|wonder|whether|if"
    r"|unlikely|impossible|uncommon|unusual|rare|safe|harmless|normal|enough|worse|can|may|might|must|should|than)\b"
)
# One of these before a denial makes a double negation: "I cannot promise that it is not a clot."
_EARLIER_DENIAL = re.compile(
    r"\b(?:not|never)\b(?! (?:have|has|worry|panic) )|^\W*(?:nothing|none|neither|no|nobody)\b"
    r"|\b(?:no|little|without|beyond)(?: an?| any)? $"
    r"|\b(?:no one|no way|no guarantee|nothing|hard|difficult|impossible"
    r"|too early|too soon|wrong to|mistake to|unsafe to|unwise to)\b"
)


def is_denied_before(before: str, after: str) -> bool:
    if _SPLIT_VERB.search(before) and after.startswith((" out", " aside")):
        return not _is_undone(before)
    cues = [*_NEGATION.finditer(before), *_DISMISSAL.finditer(before)]
    for cue in sorted(cues, key=lambda cue: cue.end(), reverse=True):
        earlier = before[: cue.start()]
        between = before[cue.end() :].rstrip(" (")
        if not _reaches_the_name(cue.group(), between, after):
            continue
        # A bare "rule out" is mostly something that is still to be done.
        if cue.group() in ("rule out", "exclude") and not _ALREADY_RULED_OUT.search(earlier):
            return False
        # "Not a strain, nor a clot" and "a strain, not a clot" are single denials.
        if cue.group() == "nor" or earlier.endswith((", ", " and ")):
            return True
        return not _is_undone(earlier)
    return False


def _is_undone(earlier: str) -> bool:
    last_part = earlier.rpartition(",")[2]
    return bool(NOT_YET_KNOWN.search(last_part) or _EARLIER_DENIAL.search(last_part))


def _reaches_the_name(cue: str, between: str, after: str) -> bool:
    """Say whether the cue is about the name, as in "no sign of a clot" and not in "no urine can mean sepsis"."""
    if _LEAVES_OPEN.search(between):
        return False
    if _leads_straight_on(cue, between, after):
        return True
    is_about_evidence = cue in ("nothing", "none", "neither", "doubt", "unlikely") or _ABOUT_EVIDENCE.match(between)
    aside = (_UP_TO_LAST_EVIDENCE if is_about_evidence else _EVIDENCE_THAT_IS_LACKING).match(between)
    if aside is None or " and " in aside.group():
        return False
    return _leads_straight_on(cue, between[aside.end() :], after)


def _leads_straight_on(cue: str, between: str, after: str) -> bool:
    """Say whether only filler, modifiers of the name, or earlier items of a list stand before the name."""
    rest = _LEADING_FILLER.sub("", between, count=1)
    if not rest:
        return True
    starts_a_clause = _HAS_OWN_VERB.match(after) is not None
    last_filler = (cue + between.removesuffix(rest)).split()[-1]
    if _MODIFIERS.fullmatch(rest) and last_filler in ("a", "an", "the", "any", "of", "no") and not starts_a_clause:
        return True
    items = _LIST_ITEMS.fullmatch(rest)
    if items is None:
        return False
    if items["last_link"].endswith("or"):
        return True
    return not starts_a_clause and (items["last_link"] == " and" or _LIST_GOES_ON.match(after) is not None)
