"""Pieces of English that the patterns for denials share."""

import re

ADVERBS = (
    r"(?: (?:\w+ly|very|quite|so|too|much|far|rather|pretty|most|almost"
    r"|also|now|still|yet|already|at all|ever|both|all))*"
)
_HELPING_VERB = r"(?:is|are|was|were|has|have|had|does|do|did|can|could|may|might|would|will|must|should|needs?)"
FINITE_VERB = rf"(?:{_HELPING_VERB}|seems?|looks?|sounds?|appears?|remains?|came|comes?|fits?)"
PRONOUN = r"(?:i|we|you|he|she|it|they|this|that|these|there)"
CHANCE = r"(?:chances?|risks?|likelihood|odds|probability|possibility|suspicion)"
# What follows these is hoped for or still to be found out.
NOT_YET_KNOWN = re.compile(
    r"\b(?:(?:make|making|be|being) (?:\w+ )?(?:sure|certain)|ensure|confirm|check|verify|prove|hope|hoping|hopefully"
    r"|assume|in case|whether|if|until|unless|once|before|so that|only)\b"
)
