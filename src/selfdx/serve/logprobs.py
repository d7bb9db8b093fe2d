"""How likely a model was to start its answer with each of a few words. Every engine reads that by these rules."""

import math
import re
from collections.abc import Sequence
from functools import cache

from selfdx.core.models.templates import load_tokenizer
from selfdx.core.text.reasoning import visible_text

NO_LOGPROBS = "no log-probabilities came with the answer"
# This stands for a probability of 0, since JSON has no infinity.
LEAST_LOGPROB = -100.0
# What a server's list leaves over is lost in rounding below this.
LEAST_REMAINDER = 1e-9
# Vocabularies write a leading space as ▁ or Ġ.
_SPACES = " \t\n▁Ġ"
# This is emphasis, a quotation mark, or the start of a mark of reasoning that takes several tokens.
_NOT_YET_AN_ANSWER = re.compile(r"""[\s*_#`"'“]*(<[^<>\s]{0,30}|\[[A-Z_/]{0,30})?""")


def answer_has_begun(text: str) -> bool:
    """Say whether a reply has got past its reasoning and its opening markup."""
    return not _NOT_YET_AN_ANSWER.fullmatch(visible_text(text))


def spellings(tokens: Sequence[str], words: Sequence[str]) -> dict[str, list[int]]:
    """Give the places of the tokens that spell each word, in any case and with or without a space.

    If no token is the whole word, its longest start stands for it, unless another of the words starts like that too.
    """
    places: dict[str, list[int]] = {}
    for place, token in enumerate(tokens):
        places.setdefault(token.strip(_SPACES).lower(), []).append(place)
    found: dict[str, list[int]] = {word: [] for word in words}
    for word in words:
        others = [other.lower() for other in words if other != word]
        for length in range(len(word), 0, -1):
            start = word[:length].lower()
            is_its_own = length == len(word) or not any(other.startswith(start) for other in others)
            if is_its_own and start in places:
                found[word] = places[start]
                break
    return found


@cache
def token_ids(model: str, words: tuple[str, ...]) -> dict[str, list[int]]:
    """Find each word's spellings in the whole vocabulary of a local model."""
    tokenizer = load_tokenizer(model)
    each_token = [[number] for number in range(len(tokenizer))]
    return spellings(tokenizer.batch_decode(each_token, clean_up_tokenization_spaces=False), words)


def from_likeliest(likeliest: Sequence[tuple[str, float]], words: Sequence[str]) -> dict[str, float]:
    """Read the words' log-probabilities from a server's list of the likeliest tokens, or nothing if none is in it.

    A word that the list lacks gets the most that it can have had, so the odds are never overstated.
    """
    chances = [math.exp(min(max(logprob, LEAST_LOGPROB), 0)) for _, logprob in likeliest]
    found = spellings([token for token, _ in likeliest], words)
    if not any(found.values()):
        return {}
    at_most = min(*chances, max(1 - sum(chances), LEAST_REMAINDER))
    return {word: math.log(sum(chances[place] for place in places) or at_most) for word, places in found.items()}
