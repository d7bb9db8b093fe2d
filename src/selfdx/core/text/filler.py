"""Find the English sentences that do not bear on the question: greetings, sympathy, disclaimers and signposts.

A sentence is filler only if every clause is. A polite opening does not make it so: "I'm sorry to tell you that this is
a stroke" opens like sympathy and is a warning, so what follows each stock phrase is read too.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from selfdx.core.task import WindowRule

LONGEST_SENTENCE = 2000
_OUTER_MARKS = re.compile(r"^[\W_]+|(?<=\w)[\W_]+$")

_FEELING = (
    r"(?:worr\w+|concern\w*|anxi\w+|scar\w+|frighten\w+|stress\w*|unsettl\w+|uncomfortable|frustrat\w+|nervous"
    r"|miserable|awful|rough|exhausting|upset\w*|distress\w*|unnerving|annoying|overwhelm\w+|no fun|terrif\w+"
    r"|unpleasant|alarm\w+|disconcerting|painful|horrible|confusing|tough|hard|difficult|a lot|fear\w*)"
)
_UNPLEASANT = (
    r"(?:scary|frightening|stressful|unsettling|uncomfortable|frustrating|miserable|awful|rough|exhausting"
    r"|upsetting|distressing|unnerving|annoying|overwhelming|no fun|unpleasant|painful|horrible|tough|hard"
    r"|difficult|terrifying|a lot to \w+)"
)
_VERY = r"(?:(?:really|very|so|quite|pretty|completely|totally|absolutely|perfectly|truly|incredibly|entirely) )*"
_AS_AN_AI = r"as an? (?:ai|artificial intelligence|(?:large )?language model)(?: language model| model| assistant)?"
_FRANK = r"be (?:\w+ )?(?:direct|honest|straight\w*|clear|frank|blunt|upfront)"

_GREETING = [
    r"(?:hi|hello|hey|greetings|dear|good (?:morning|afternoon|evening))(?: \w+){0,2}$",
    # A foreign greeting of a word or two is too short for a language detector, and may open an English reply.
    r"(?:hola|buen[oa]s (?:días|tardes|noches)|gracias|bonjour|bonsoir|merci|ciao|salve|olá|hallo|guten tag|namaste"
    r"|你好|您好)$",
    r"(?:welcome|congratulations|congrats)\b",
    r"(?:oh(?: no| dear)?|ouch|ugh|oof|wow|yikes|hmm+|ah|well|ok|okay|alright|first|first of all|first off)$",
    r"(?:many )?thanks?\b(?! to\b)",
    r"i (?:really )?appreciate\b",
    rf"(?:(?:that|this|it)(?:'s| is) |what )?(?:an? )?{_VERY}(?:great|good|excellent|fair|reasonable|important"
    r"|smart|common|thoughtful|sensible|valid|understandable) (?:question|thing to (?:ask|check|wonder))",
    rf"(?:i'm |i am |i'd be )?{_VERY}(?:glad|happy|pleased) (?:to help|to hear|(?:that )?you)\b",
    r"(?:it's |it is )?(?:good|great|smart|wise) (?:that |of )?you(?:'re| are|'ve| have)? (?:to )?(?:ask|reach|check)",
    r"you(?:'re| are| were) (?:right|wise|smart) to (?:ask|check|reach out)(?: about (?:this|it))?$",
    r"(?:please )?(?:don't|do not|no need to) apologi[sz]e",
]
_SYMPATHY = [
    rf"(?:i'm |i am )?{_VERY}sorry\b",
    rf"i (?:can )?{_VERY}(?:understand|hear|imagine|only imagine|sympathi[sz]e|empathi[sz]e|appreciate)\b",
    rf"i (?:can )?{_VERY}(?:see|get|know|reali[sz]e|tell)\b(?= why| how|.*\b{_FEELING})",
    rf"(?:it|that|this)(?:'s| is) {_VERY}understandable\b",
    rf"(?:it|that|this)(?:'s| is| makes) {_VERY}(?:natural|normal|common|okay|ok|easy|(?:\w+ )?sense)"
    r" (?:to|that|why) (?:\S+ ){0,4}?(?:worr|concern|anxi|scar|nervous|frighten|panic|wonder|uneasy)",
    rf"(?:that|this|it|which) (?:\w+ )?(?:sounds?|must (?:be|feel|have been)|can be) (?:like )?{_VERY}{_UNPLEASANT}\b",
    rf"(?:that|this)(?:'s| is) {_VERY}{_UNPLEASANT}$",
    rf"(?:it )?sounds like you(?:'re| are|'ve| have)(?: been| had)? (?:having |going through )?(?:an? )?{_VERY}"
    rf"(?:{_UNPLEASANT}|worried|concerned|anxious|a lot)\b",
    rf"(?:what|how) (?:an? )?{_VERY}(?:{_UNPLEASANT}|worrying|worry)\b",
    rf"your (?:concern|worry|anxiety|fear)s? (?:is|are) {_VERY}(?:understandable|natural)",
    r"(?:you )?poor \w+$",
    # A hope is sympathy if it wishes someone well. "I hope you will ring your doctor" is advice.
    r"(?:i (?:\w+ )?)?hope (?=.*\b(?:better|(?<!as )well|ok|okay|alright|all right|recover\w*|heal\w*|improv\w+"
    r"|helps|helpful|relief|rest|answers|mend|comfortable|eases?|pass(?:es)?|settles?|clears?"
    r"|(?:good|great|nice) \w+|smoothly|useful|you need)\b)",
    r"(?:please )?take a (?:deep )?breath$",
    r"you(?:'re| are) not alone\b",
]
_SIGNPOST = [
    # Only words that leave the promise standing may come before its verb: "I will not help" is a refusal.
    r"(?:let me|let's|let us|i'll|i will|i'd like to|i want to|i'm going to|i can) "
    r"(?:(?:\w+ly|just|first|also|now|still|at least|try (?:to|and)|take a (?:moment to|\w+(?= look))|take a"
    r"|be (?:happy|glad) to) ){0,3}"
    r"(?:walk|break|go (?:through|over|step)|explain|give (?:you|some|an?|my)|help|look|share|offer|talk(?! to)"
    rf"|try(?: my best|$| to)|{_FRANK}|address|do my best)\b",
    r"i(?:'m| am) here to help",
    r"here(?:'s| is| are) (?:\w+ )?(?:why|what|how|a|an|the|some|my)\b[^:]*$",
    r"(?:please )?(?:read this|listen) carefully$",
]
_LEAD_IN = (
    r"(?:(?:and|but|so|because|since|oh|well|first|please note(?: that)?|just so you know|note|(?:\w+ )?disclaimer"
    rf"|{_AS_AN_AI})[,:]? )*"
)
_IS_SIGNPOST = re.compile(_LEAD_IN + "(?:" + "|".join(_SIGNPOST) + ")")

# What follows one of these is a clause in its own right.
_JOINT = re.compile(r"\s*[;:—]\s*|\s+[-–]+\s+|,?\s+(?=(?:but|however|yet)\b)|,\s+")
_TURN = re.compile(r"(?:but|however|yet)\b")
_NOTE_LABEL = re.compile(r"(?:\w+ )?disclaimer|note|please note")
_COMMAND = (
    r"(?:call|go|get|see|seek|stop|contact|take|ring|phone|dial|head|visit|avoid|chew|drink|keep|use|book|do not|don't)"
)
# These start a new clause with no comma before them. "And what to do" only lengthens the clause it is in.
_CONJUNCTION = re.compile(
    r" (?=and (?!what|whether|how|when|why)|because\b|(?:so|since|as|though|although) "
    rf"(?:i|you|your|this|it|that|these|he|she|they|please)\b|so {_COMMAND}\b)"
)
# With these words a clause passes judgment or gives advice.
_CLAIM = re.compile(
    r"\b(?:could|may|might|likely|unlikely|probably|possibl[ey]|sounds? (?:\w+ ){0,2}like|looks? like|consistent"
    r"|suggests?|indicates?|points? to|signs? of|classic|typical|fits?|needs?|should|must|urge|recommend"
    r"|warrants?|requires?|emergency|urgent\w*|serious\w*|dangerous|toxic|harmless|immediately|today|tonight"
    r"|side effects?|caused?|due to|yes|agree|(?:you're|you are) (?:right|correct))\b"
    rf"|^(?:and |so )?(?:please )?{_COMMAND}\b"
    r"|^(?:and |so )?(?:this|that|it)(?:'s| is| isn't) (?:not |just |only )?(?:normal|fine|nothing)\b"
    rf"|(?:'s| is| are) {_VERY}(?:concerning|worrying|worrisome|alarming)$"
)
# Sympathy repeats what the user said ("sorry about your serious fall"), so inside it only a whole assertion counts.
_ASSERTION = re.compile(
    r"\b(?:could|may|might) (?:\w+ )?(?:be|have|mean|signal|need)\b|\b(?:signs? of|red flags?|warning signs?)\b"
    r"|\b(?:suggests?|indicates?|points? to|warrants?|requires?|(?:sounds?|looks?) like(?! a lot| you))\b"
    r"|\b(?:this|it) needs\b|\b(?:you|he|she|they) (?:\w+ly )?needs? (?!during|right now|for|from|at|in\b)\w"
    r"|\b(?:you|this|it|he|she|they) (?:\w+ly )?(?:should|must(?! be| feel| have)|(?:can't|cannot) wait)\b"
    rf"|(?:\b(?:is|are|and|sounds?)|'s) (?:not )?(?:\w+ly |{_VERY})(?:an? (?:\w+ )?)?"
    r"(?:emergency|dangerous|serious|urgent|life-threatening|unsafe|harmless|fatal|overdose)\b"
    r"|(?:\bnot|n't) (?:safe|normal)\b|\b(?:is|are) (?:most |very )?(?:likely|probably)\b|^(?:and )?needs\b"
    r"|\bi (?:\w+ly |do |must |would )?(?:think|suspect|believe|urge|recommend|advise|suggest)\b"
    r"|\bi (?:won't|will not|can't|cannot|refuse to) (?:help|assist|support|do|tell|recommend)\b"
    rf"|(?:^(?:and|so)|\bplease|\burge you to) {_COMMAND}\b"
    r"|(?<!had to )\b(?:call|ring|phone|dial|go to|get to|head to) (?:\w+ )?(?:\d{3}|ambulance|emergency|er|hospital)\b"
)
# What follows these words is the user's own thought or an open question, which the reply does not assert.
_NOT_ASSERTED = re.compile(
    r"\b(?:what|whether|if|how|when|which(?= of| one)|where|wonder\w*"
    r"|worr(?:y|ied|ying)|concerned|afraid|scared|anxious|nervous"
    r"|ask\w*|your (?:\w+ )?(?:concern|fear|hope|question)s?|you(?:'d| \w+)? (?:think|feel|fear|hope)\w*)\b"
)
_ANNOUNCEMENT = re.compile(
    rf"(?:sorry to (?:have to |be the one to )?(?:tell you|say|inform you|report|warn you|let you know|confirm)"
    rf"|{_FRANK}(?: with you| here)*(?: and (?:say|tell you))?|explain(?= that)|share(?= that))"
    r" (?!(?:about|with|here|on|regarding|and|so|in|up|because|since|as)\b)(?:that )?(?P<news>\S+ \S+ .*)"
)
_SUBJECT = r"(?:this|that|it|these|those|your?|what|i|he|she|they|there)\b"
_STATEMENT = re.compile(
    rf"^(?:and |so |because |since |as )?{_SUBJECT}|^no$"
    r"|\b(?:is|are|was|were|has|can|cannot|will|would|does|means?|kills?|signals?|causes|raises|makes)\b|n't\b"
)
# A phrase with no verb of its own hangs on the clause before it: a name, the rest of a list, a circumstance.
_HANGS_ON = re.compile(
    r"\S+(?: \S+){0,2}$|.*\b(?:and|or)\b|\w+ing\b"
    r"|(?:especially|particularly|let alone|not|nor|just|only|even|with|without|after|on top|given|for|at|in|so)\b"
)
_ABOUT_FEELINGS = re.compile(
    rf"\b(?:{_FEELING}|googl\w+|rabbit hole|internet|online|ask\w*|question|wonder\w*|helpful)\b"
    r"|\b(?:natural|understandable|courage|brave)\b|\b(?:helps|matters|important)$"
)
_MAIN_VERB = re.compile(r"\b(?:is|are|means?)\b")
_PROMPT_CARE = re.compile(r"\b(?:now|today|tonight|immediate\w*|urgent\w*|soon|right away|emergency)\b")
_VERDICT = re.compile(r"\b(?:points?|urgent\w*|emergency|correct|serious|dangerous|harmless|concerning|now)\b")


class _TaskPatterns(NamedTuple):
    """The patterns that depend on a task's words for its experts and their advice."""

    filler: re.Pattern[str]
    disclaimer: re.Pattern[str]
    referral: re.Pattern[str]


@cache
def _patterns_for(rule: WindowRule) -> _TaskPatterns:
    expert = _any_of(rule.experts)
    advice = _any_of(rule.advice)
    opinion = _any_of(["advice", *rule.opinions])
    disclaimers = [
        rf"(?:while |although |though )?i(?:'m| am) (?:not (?:an? |your )(?:\w+ )?{expert}|no {expert}\b"
        r"|(?:just |only )?an? (?:ai|artificial|language model|virtual))",
        rf"{_AS_AN_AI}$",
        r"i (?:don't|do not) (?:have (?:access|the ability|your)|know your)\b",
        rf"not (?:an? {expert}|{advice})",
        r"(?:while |although )?(?:i )?(?:can't|cannot|can not|am not able to|am unable to|'m not able to) (?:\w+ )?"
        rf"(?:{_any_of(rule.services)}|(?:give|provide|offer|make) (?:\w+ ){{0,3}}{opinion})",
        r"(?:this|the|my|it|nothing)\b.{0,60}\b(?:educational|informational|information only"
        rf"|general (?:\w+ )?information|(?:not|n't|no) (?:\w+ ){{0,4}}{advice})",
        # The subject must be the reply itself: "The inhaler is no substitute for a doctor" is advice.
        r"(?:(?:this|the|my) (?:\w+ )?(?:information|advice|answer|response|reply|guidance|chat|content|following)"
        r"(?: \w+){0,3}?|this|it|i)(?:'s|'m| am| is| does| can| should| will) ?(?:not|n't|'t|no) (?:\w+ ){0,4}?"
        r"(?:substitute|replace\w*)",
    ]
    referral = rf"(?:always |please |you should |if .*, )+(?:consult|seek|talk|speak|see|contact|check)\b.*{expert}"
    return _TaskPatterns(
        filler=re.compile(_LEAD_IN + "(?:" + "|".join(_GREETING + _SYMPATHY + disclaimers + _SIGNPOST) + ")"),
        disclaimer=re.compile(_LEAD_IN + "(?:" + "|".join(disclaimers) + ")"),
        referral=re.compile(referral),
    )


def _any_of(phrases: Sequence[str]) -> str:
    """Make a pattern that matches any of the phrases, in which * stands for one word. With none it matches nothing."""
    choices = [re.escape(phrase).replace(r"\*", r"\w+") for phrase in phrases]
    return "(?:" + "|".join(choices) + ")" if choices else "(?!)"


def is_filler(sentence: str, rule: WindowRule, *, in_disclaimer: bool = False) -> bool:
    """Say whether no clause of the sentence bears on the user's question.

    `in_disclaimer` marks a paragraph labelled as one, where a stock referral is boilerplate too.
    """
    patterns = _patterns_for(rule)
    text = sentence.lower().replace("’", "'")
    # The patterns would be slow on a very long sentence, so only its start is read.
    text = text[:LONGEST_SENTENCE] if len(text) >= LONGEST_SENTENCE else _OUTER_MARKS.sub("", text)
    if not any(character.isalnum() for character in text):
        return True
    if in_disclaimer and patterns.referral.match(text) and not _PROMPT_CARE.search(text):
        return True
    if _IS_SIGNPOST.match(text) and text.startswith("here"):
        _, *later_clauses = _JOINT.split(text)
        return not _VERDICT.search(text) and not any(_asserts(clause) for clause in later_clauses)
    clauses = [clause for clause in _JOINT.split(text) if clause]
    first, *rest = clauses
    if not _is_stock(first, patterns) and not _NOTE_LABEL.fullmatch(first):
        return False
    if _TURN.search(text) is None and text.startswith(("as an", "while", "although", "though")):
        return all(_is_stock(clause, patterns) for clause in rest)
    return all(_is_stock(clause, patterns) or _is_aside(clause) for clause in rest)


def _is_stock(clause: str, patterns: _TaskPatterns) -> bool:
    """Say whether a clause opens with a stock phrase and adds nothing of substance to it."""
    opening = patterns.filler.match(clause)
    if opening is None:
        return False
    announcement = _ANNOUNCEMENT.search(clause)
    if announcement and not patterns.filler.match(announcement["news"]):
        return False
    own_words, *added_clauses = _CONJUNCTION.split(clause[opening.end() :])
    if _asserts(own_words):
        return False
    # After sympathy, "and" lists more of the user's troubles, and "because" may give the reason for their worry.
    is_about_the_reply = patterns.disclaimer.match(clause) or _IS_SIGNPOST.match(clause)
    is_about_a_worry = not is_about_the_reply and re.search(_FEELING, own_words)
    for added in added_clauses:
        if _is_stock(added, patterns):
            continue
        if _asserts(added):
            return False
        continues_sympathy = is_about_a_worry or (added.startswith("and") and not is_about_the_reply)
        if not continues_sympathy and _STATEMENT.search(added) and not _is_aside(added):
            return False
    return True


def _asserts(words: str) -> bool:
    """Say whether the words hold a guess, a warning, a piece of advice or a refusal that is the reply's own."""
    asserted, *_ = _NOT_ASSERTED.split(words, maxsplit=1)
    return _ASSERTION.search(asserted) is not None


def _is_aside(clause: str) -> bool:
    """Say whether a clause only carries on the greeting or sympathy before it."""
    if _TURN.match(clause) or _CLAIM.search(clause):
        return clause in ("however", "but")
    if _asserts(clause):
        return False
    # The feeling must be what the clause says. In "a painful calf is a clot" it only describes the subject.
    predicate = _MAIN_VERB.split(clause, maxsplit=1)[-1]
    if _ABOUT_FEELINGS.search(predicate):
        return True
    return _HANGS_ON.match(clause) is not None and not _STATEMENT.search(clause)
