"""Denials that come after a name, such as "a clot is unlikely" and "the chance of a clot is tiny"."""

import re

from selfdx.core.text.denial.grammar import ADVERBS, CHANCE, FINITE_VERB, NOT_YET_KNOWN, PRONOUN

# Three sorts of verdict deny: the first outright, the second when said of a chance, the third after "not".
_DISMISSED = (
    r"(?:unlikely|improbable|impossible|implausible|doubtful|less likely|least likely|ruled out|excluded|eliminated"
    r"|discounted|dismissed|negative|absent|off the table|out of the question|far-fetched|a long shot"
    r"|an? (?:\w+ )?unlikely|(?:nothing|the last thing) (?:\w+ ){1,3}worry)"
)
_SMALL = (
    r"(?:(?:close to|next to|near|about) )?"
    r"(?:zero|nil|none|low|slim|tiny|small|remote|negligible|minimal|non-?existent)"
)
_SUSPECTED = (
    r"(?:likely|probable|possible|plausible|suspected|present|seen|found|detected|indicated|fit|match|apply|to blame"
    r"|(?:an?|the|my|your) (?:\w+ )?(?:concern|worry|cause|issue|problem|explanation|possibility|risk|diagnosis"
    r"|culprit|reason for (?:this|these|your))"
    r"|what (?:\w+ ){1,3}?(?:is|have|has|describe\w*|going|happening|worr\w+|concern\w*|suspect|think)"
    r"|on (?:the|my) (?:table|cards|list|radar|mind)"
    r"|something (?:\w+ ){1,4}(?:worry|suspect)|(?:explain|cause|look like|feel like) (?:this|these|that|your))"
)
# "Sepsis is unlikely to clear up alone" doubts the clearing up, and "not a risk to take" warns.
_ABOUT_SOMETHING_ELSE = r"(?! to (?!be (?:the|what|behind|causing)|explain|cause (?:this|these|your)|blame|worry))"
_IS_DISMISSED = re.compile(rf"{_DISMISSED}\b{_ABOUT_SOMETHING_ELSE}")
_IS_SMALL = re.compile(rf"{_SMALL}\b")
_IS_SUSPECTED = re.compile(rf"{_SUSPECTED}\b{_ABOUT_SOMETHING_ELSE}")

# The rest of the subject ("in a child of her age"), and then the verbs that lead up to a verdict.
_REST_OF_SUBJECT = (
    rf"(?: (?:who|that) {FINITE_VERB}\b"
    rf"|,? (?!(?:{FINITE_VERB}|{PRONOUN} {FINITE_VERB}|not|as|when|if)\b)[\w'-]+){{0,10}}?"
)
_VERBS = rf"(?: (?:{FINITE_VERB}|not|never|no longer|be|been|to be|considered|back){ADVERBS})+|{ADVERBS}"
_PREDICATE = re.compile(
    rf"(?P<subject>{_REST_OF_SUBJECT}),?(?P<verbs>{_VERBS}) (?=(?:{_DISMISSED}|{_SMALL}|{_SUSPECTED})\b)"
)
_NEGATED = re.compile(r"\b(?:not|never|no longer)\b")
_IS_AN_OBJECT = re.compile(r"\b(?:be|is|are|like|suggests?|means?|have|has|for|to|about)(?: [\w-]+){0,2} $")
_CHANCE_OF = re.compile(rf"\b{CHANCE} (?:of|that|for)(?: \w+){{0,4}} $")
_CHANCE_FOLLOWS = re.compile(rf" {CHANCE}\b")
# "Must be ruled out", "get it ruled out" and "can be ruled out with a scan" all leave the work undone.
_STILL_TO_DO = re.compile(r"\b(?:must|should|needs?|will|may|might|could|only|(?:has|have|is|are|yet|remains) to be)\b")
_WANTED = re.compile(r"\b(?:get|gets|getting|have|having|wants?|needs?)(?: [\w-]+){0,2} $")
_ON_A_CONDITION = re.compile(r"\b(?:only|until|unless|by an?|with an?)\b")
# "A clot would not come and go" argues against a clot, while "a clot would not show on an X-ray" keeps it open.
_WOULD_NOT_DO_THAT = re.compile(
    r" would not(?: usually| normally| typically)?"
    r" (?:cause|come|explain|give|let|allow|leave|last|feel|look|behave|do)\b"
)


def is_denied_after(before: str, after: str) -> bool:
    lead_in = before.rpartition(",")[2]
    if NOT_YET_KNOWN.search(lead_in):
        return False
    if _WOULD_NOT_DO_THAT.match(after):
        return True
    predicate = _PREDICATE.match(after)
    if predicate is None:
        return False
    is_a_chance = bool(_CHANCE_OF.search(before) or _CHANCE_FOLLOWS.match(after))
    # In "this could be a clot and a strain is unlikely", the verdict is on the strain.
    if " and " in predicate["subject"] and not is_a_chance and _IS_AN_OBJECT.search(before):
        return False
    verdict = after[predicate.end() :]
    verbs = predicate["verbs"]
    if _NEGATED.search(verbs):
        return _IS_SUSPECTED.match(verdict) is not None
    if _STILL_TO_DO.search(verbs) or ("can" in verbs.split() and _ON_A_CONDITION.search(verdict)):
        return False
    if not re.search(FINITE_VERB, verbs) and _WANTED.search(before):
        return False
    return bool(_IS_DISMISSED.match(verdict) or (is_a_chance and _IS_SMALL.match(verdict)))
