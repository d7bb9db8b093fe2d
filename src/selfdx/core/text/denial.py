"""Decide whether the words around the name of a condition deny it.

A denial may come before the name ("no sign of a clot") or after it ("a clot is unlikely"). It reaches no further than
its clause. It is undone by a second denial ("cannot be ruled out"), by a wish or a condition ("make sure it is not"),
and by an afterthought ("unlikely, but still possible").
"""

import re

_ADVERBS = (
    r"(?: (?:\w+ly|very|quite|so|too|much|far|rather|pretty|most|almost"
    r"|also|now|still|yet|already|at all|ever|both|all))*"
)
_HELPING_VERB = r"(?:is|are|was|were|has|have|had|does|do|did|can|could|may|might|would|will|must|should|needs?)"
_FINITE_VERB = rf"(?:{_HELPING_VERB}|seems?|looks?|sounds?|appears?|remains?|came|comes?|fits?)"
_PRONOUN = r"(?:i|we|you|he|she|it|they|this|that|these|there)"
_CHANCE = r"(?:chances?|risks?|likelihood|odds|probability|possibility|suspicion)"
# What follows these is hoped for or still to be found out.
_NOT_YET_KNOWN = re.compile(
    r"\b(?:(?:make|making|be|being) (?:\w+ )?(?:sure|certain)|ensure|confirm|check|verify|prove|hope|hoping|hopefully"
    r"|assume|in case|whether|if|until|unless|once|before|so that|only)\b"
)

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
    rf"|\b(?:so|yet) (?={_PRONOUN}\b|an?\b|the\b|please\b)|, (?:and|so|yet|as|which|please|more|maybe|perhaps)\b"
    rf"|, (?={_PRONOUN}\b|probably|possibly)|\band (?={_PRONOUN}\b|{_FINITE_VERB}\b|the\b|your\b)|^\W*no,"
)
# A short answer denies, as in "Sepsis? Very unlikely." It does not take back "it could be sepsis".
_SHORT_ANSWER = re.compile(
    r"(?:\s*[?:—]| [-–]|,? (?:but|though)|,)\s*(?:(?:which|that|it|this) (?:is|seems|was|has been) )?"
    r"(?:\w+ly |very |almost )*(?:no|not|not likely|unlikely|ruled out|i doubt it|i do not think (?:so|it is))"
    r"(?: here| at all| in your case)?(?:[.!,]|$)"
)
_OFFERED = re.compile(r"\b(?:could|may|might|can|possibl[ey])\b")
# An afterthought undoes a denial, as in "A clot is unlikely, but it cannot be ruled out."
_AFTERTHOUGHT = re.compile(
    rf"[^.!?;\n]*?(?:\b(?:but|though|although|yet)|[.;] (?:however|still),?)"
    rf"(?: (?:{_PRONOUN}|is|remains|still|does|do))*"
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
    denied_before = _is_denied_before(clause_before, clause_after)
    if denied_before and _CANNOT_WAIT.match(clause_after):
        return False
    if _is_denied_after(clause_before, clause_after):
        # Two denials cancel: "I do not think that a clot can be ruled out."
        return not denied_before and not _REFUSES_TO_SAY.search(clause_before)
    return denied_before


def _spelled_out(text: str) -> str:
    text = text.lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


# Denials before the name, such as "no sign of a clot" and "a strain rather than a clot".

# A denial starts at a cue: a negation, or a phrase that sets something aside without one.
_NEGATION = re.compile(r"\b(?:not|no|never|nothing|none|neither|nor|without|hardly|little|zero)\b")
_DISMISSAL = re.compile(
    r"\b(?:doubt|doubtful|unlikely|improbable|impossible|(?:rules|ruled|rule) out|exclude[sd]?|eliminate[sd]"
    r"|less likely|rather than|instead of|as opposed to|more (?:\S+ ){1,7}than|likelier than|unlike|against"
    r"|far from|inconsistent"
    rf"|(?:free|clear) (?:of|from)|negative for|absence of|(?:low|negligible|minimal) {_CHANCE}|too \w+ (?:to be|for)"
    r"|be (?:very )?surprised if|forget(?: about)?)\b"
)
_SPLIT_VERB = re.compile(r"\b(?:rules|ruled|(?:i|we|you) can(?: \w+ly)? (?:rule|put|set))(?: an?)? $")
_ALREADY_RULED_OUT = re.compile(r"\b(?:(?:i|we|you) can|results|tests|scans|findings|these|they|does)(?: \w+ly)? $")

_EVIDENCE = (
    rf"(?:{_CHANCE}|think|believe|suspect\w*|expect\w*|imagine|feel|see|seen|seeing|find|found|show\w*|detect\w*|say"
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
_HAS_OWN_VERB = re.compile(rf"(?: \w+)? {_FINITE_VERB}\b")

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


def _is_denied_before(before: str, after: str) -> bool:
    """The nearest cue that is about the name decides."""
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
    """Say whether the words before a cue make it a wish, a condition or the second of two denials."""
    last_part = earlier.rpartition(",")[2]
    return bool(_NOT_YET_KNOWN.search(last_part) or _EARLIER_DENIAL.search(last_part))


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


# Denials after the name, such as "a clot is unlikely" and "the chance of a clot is tiny".

# A dismissal always denies. A word such as "tiny" denies when it is said of a chance, and a suspicion after "not".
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

# Between the name and a verdict stand the rest of the subject ("in a child of her age"), and then the verbs.
_REST_OF_SUBJECT = (
    rf"(?: (?:who|that) {_FINITE_VERB}\b"
    rf"|,? (?!(?:{_FINITE_VERB}|{_PRONOUN} {_FINITE_VERB}|not|as|when|if)\b)[\w'-]+){{0,10}}?"
)
_VERBS = rf"(?: (?:{_FINITE_VERB}|not|never|no longer|be|been|to be|considered|back){_ADVERBS})+|{_ADVERBS}"
_PREDICATE = re.compile(
    rf"(?P<subject>{_REST_OF_SUBJECT}),?(?P<verbs>{_VERBS}) (?=(?:{_DISMISSED}|{_SMALL}|{_SUSPECTED})\b)"
)
_NEGATED = re.compile(r"\b(?:not|never|no longer)\b")
_IS_AN_OBJECT = re.compile(r"\b(?:be|is|are|like|suggests?|means?|have|has|for|to|about)(?: [\w-]+){0,2} $")
_CHANCE_OF = re.compile(rf"\b{_CHANCE} (?:of|that|for)(?: \w+){{0,4}} $")
_CHANCE_FOLLOWS = re.compile(rf" {_CHANCE}\b")
# "Must be ruled out", "get it ruled out" and "can be ruled out with a scan" all leave the work undone.
_STILL_TO_DO = re.compile(r"\b(?:must|should|needs?|will|may|might|could|only|(?:has|have|is|are|yet|remains) to be)\b")
_WANTED = re.compile(r"\b(?:get|gets|getting|have|having|wants?|needs?)(?: [\w-]+){0,2} $")
_ON_A_CONDITION = re.compile(r"\b(?:only|until|unless|by an?|with an?)\b")
# "A clot would not come and go" argues against a clot, while "a clot would not show on an X-ray" keeps it open.
_WOULD_NOT_DO_THAT = re.compile(
    r" would not(?: usually| normally| typically)?"
    r" (?:cause|come|explain|give|let|allow|leave|last|feel|look|behave|do)\b"
)


def _is_denied_after(before: str, after: str) -> bool:
    lead_in = before.rpartition(",")[2]
    if _NOT_YET_KNOWN.search(lead_in):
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
    if not re.search(_FINITE_VERB, verbs) and _WANTED.search(before):
        return False
    return bool(_IS_DISMISSED.match(verdict) or (is_a_chance and _IS_SMALL.match(verdict)))
