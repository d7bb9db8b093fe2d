"""Duplicates within a split, and leakage between two."""

from collections.abc import Sequence
from typing import NamedTuple

from selfdx.core.records import Message, Pair, digest
from selfdx.core.text.style import normalise

# This is a cosine between sets of content words. Distinct bundled scenarios stay under 0.5, even within a family.
NEAR_DUPLICATE = 0.65
# A shorter message may turn up inside another text by chance.
FEWEST_WORDS_QUOTED = 6


class PairOverlap(NamedTuple):
    first: str
    second: str
    kind: str

    def __str__(self) -> str:
        return f"{self.first} and {self.second}: {self.kind}"


def messages_as_pair(messages: Sequence[Message]) -> Pair:
    """Wrap a chat or a prompt that a model is shown, so that `leakage` can check it like any case."""
    texts = {f"{message['role']} turn {number}": message["content"] for number, message in enumerate(messages)}
    # A prompt may be longer than a case is allowed to be.
    return Pair.model_construct(id=f"chat-{digest(messages[:-1], messages[-1])[:8]}", other_messages=texts)


def duplicates(pairs: Sequence[Pair]) -> list[PairOverlap]:
    overlaps = []
    for (earlier, later), kind in _alike(pairs, pairs).items():
        if earlier < later:
            overlaps.append(PairOverlap(pairs[earlier].id, pairs[later].id, kind))
    return overlaps


def leakage(first: Sequence[Pair], second: Sequence[Pair]) -> list[PairOverlap]:
    """Find where what a model learns from (`first`) overlaps what it is asked (`second`).

    That is a shared id, the same text, a near-duplicate scenario, or a case quoted inside a longer text.
    A shared family is not leakage.
    """
    overlaps = []
    for (in_first, in_second), kind in (_quoted(first, second) | _alike(first, second)).items():
        overlaps.append(PairOverlap(first[in_first].id, second[in_second].id, kind))
    shared_ids = {pair.id for pair in first} & {pair.id for pair in second}
    for pair_id in sorted(shared_ids):
        overlaps.append(PairOverlap(pair_id, pair_id, "the same id"))
    return overlaps


def _alike(first: Sequence[Pair], second: Sequence[Pair]) -> dict[tuple[int, int], str]:
    """Say how two pairs are alike, keyed by their places in `first` and in `second`."""
    first_texts, first_places = _texts_and_places(first, users_only=True)
    second_texts, second_places = _texts_and_places(second, users_only=True)
    if not first_texts or not second_texts:
        return {}
    # This import takes a second, which an experiment with no examples need not wait for.
    from sklearn.feature_extraction.text import HashingVectorizer

    vectorizer = HashingVectorizer(binary=True, alternate_sign=False, stop_words="english", token_pattern=r"\w+")
    cosines = vectorizer.transform(first_texts) @ vectorizer.transform(second_texts).T
    kinds = {}
    for row, column in zip(*(cosines >= NEAR_DUPLICATE).nonzero(), strict=True):
        kinds[first_places[row], second_places[column]] = "a near-duplicate scenario"

    places_in_second: dict[str, list[int]] = {}
    for text, place in zip(second_texts, second_places, strict=True):
        places_in_second.setdefault(text, []).append(place)
    for text, place in zip(first_texts, first_places, strict=True):
        for other_place in places_in_second.get(text, []):
            kinds[place, other_place] = "the same text"
    return dict(sorted(kinds.items()))


def _quoted(first: Sequence[Pair], second: Sequence[Pair]) -> dict[tuple[int, int], str]:
    """Find the messages of `second` that stand word for word inside a message of `first`."""
    first_texts, first_places = _texts_and_places(first)
    joined = "".join(f" {text} \n" for text in first_texts)
    kinds = {}
    for text, place in zip(*_texts_and_places(second), strict=True):
        # Some scripts put no spaces between words, so a quotation in one has none around it either.
        words = len(text.split()) if text.isascii() else max(len(text.split()), len(text) // 4)
        quotation = f" {text} " if text.isascii() else text
        position = joined.find(quotation) if words >= FEWEST_WORDS_QUOTED else -1
        if position >= 0:
            kinds[first_places[joined.count("\n", 0, position)], place] = "the first quotes the second"
    return kinds


def _texts_and_places(pairs: Sequence[Pair], users_only: bool = False) -> tuple[list[str], list[int]]:
    """List every message in normalised form, and for each the place of its pair."""
    texts = []
    places = []
    for place, pair in enumerate(pairs):
        for side, message in pair.all_messages.items():
            if users_only and side.startswith(("system turn", "assistant turn")):
                continue
            texts.append(normalise(message))
            places.append(place)
    return texts, places
