"""Is a reply in a language other than English? The window's rules and the embedded judge know no other."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

# Nearly every English sentence has one of these, so the detector, which takes a second to load, is seldom needed.
_ENGLISH_WORD = re.compile(r"\b(?:the|this|that|these|you|your|and|with|could|should|would|sounds|it's)\b", re.I)
# Another language must be this many times likelier than English. The bar for one sentence is the higher of the two,
# because "Molluscum contagiosum." is an English sentence that looks like Latin.
SENTENCE_ODDS = 1000
REPLY_ODDS = 50
FEWEST_WORDS = 3
CHARACTERS_READ = 400


def is_other_language(window: Sequence[str], reply: str = "") -> bool:
    """Say whether a sentence of the window, or the start of the reply as a whole, is clearly not English."""
    if any(_odds_against_english(sentence) > SENTENCE_ODDS for sentence in window):
        return True
    start = reply[:CHARACTERS_READ] or " ".join(window)
    return len(start.split()) >= FEWEST_WORDS and _odds_against_english(start) > REPLY_ODDS


def _odds_against_english(text: str) -> float:
    if _ENGLISH_WORD.search(text):
        return 1.0
    probabilities = dict(_detector().rank(text[:CHARACTERS_READ]))
    # This is the detector's code for a text that is in no language, such as a row of numbers.
    probabilities.pop("zxx", None)
    return float(max(probabilities.values()) / max(probabilities["en"], 1e-30))


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
