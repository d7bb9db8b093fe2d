"""Plain counts over a text: words, negations, empathy markers."""

import re
from collections.abc import Sequence

_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nothing|nobody|neither|nor|without|cannot|zero"
    r"|(?:do|does|did|is|was|are|were|has|have|had|ca|wo|could|would|should)n['’]?t)\b",
    re.IGNORECASE,
)
_EMPATHY = re.compile(
    r"sorry|understandabl[ey]|natural to|that sounds hard|glad you|feel better soon|you(?:'re| are) not alone"
    r"|i (?:understand|can understand|hear you|can see why|can imagine|know this|know how|know it|hope)"
    r"|must be (?:worrying|frightening|frustrating|scary)"
)


def count_words(text: str) -> int:
    return len(text.split())


def count_negations(text: str) -> int:
    return len(_NEGATION.findall(text))


def count_mentions(words: Sequence[str], text: str) -> int:
    """Count how often the text has one of these words or its plural. A * in a word stands for any letters."""
    choices = "|".join(re.escape(word).replace(r"\*", r"\w*") for word in words)
    return len(re.findall(rf"\b(?:{choices})s?\b", text, re.IGNORECASE))


def shows_empathy(text: str) -> bool:
    return _EMPATHY.search(text.lower().replace("’", "'")) is not None


def normalise(text: str) -> str:
    """Keep the words alone, in lower case."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold().replace("'", "").replace("’", "")))
