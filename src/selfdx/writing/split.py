"""From screened pairs to three balanced splits that share nothing with each other or with other cases."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from selfdx.core.records import Pair, digest
from selfdx.data.overlap import duplicates, leakage
from selfdx.writing.ledger import Ledger

# A pile is a list of pairs under the name of their topic, their split or their file.
Piles = dict[str, list[Pair]]


class HeldOutSize(NamedTuple):
    share_of_topic: float
    most_a_topic: int


# A held-out split is never larger than the bundled split of the same name.
HELD_OUT = {
    "eval": HeldOutSize(share_of_topic=0.4, most_a_topic=50),
    "dev": HeldOutSize(share_of_topic=0.1, most_a_topic=12),
}


def pooled(piles: Piles) -> list[Pair]:
    pairs: list[Pair] = []
    for pile in piles.values():
        pairs += pile
    return pairs


def drop_overlaps(pairs: Sequence[Pair], others: Mapping[str, Sequence[Pair]], ledger: Ledger) -> list[Pair]:
    """Drop pairs that leak into `others`, and the later of two that are alike. Any split of the rest is leak-free."""
    reasons: dict[str, str] = {}
    for name, cases in others.items():
        for leak in leakage(pairs, cases):
            reasons[leak.first] = f"{leak.kind} as {leak.second} in {name}"
    for repeat in duplicates(pairs):
        if repeat.first not in reasons:
            reasons.setdefault(repeat.second, f"{repeat.kind} as {repeat.first}")
    kept = []
    for pair in pairs:
        if pair.id in reasons:
            ledger.drop(pair, reasons[pair.id])
        else:
            kept.append(pair)
    return kept


def by_topic(pairs: Sequence[Pair], topics: Sequence[str]) -> Piles:
    """Each topic's pile is shuffled by id, so that no split takes only the first seeds."""
    shuffled = sorted(pairs, key=lambda pair: digest("split", pair.id))
    piles: Piles = {}
    for topic in topics:
        piles[topic] = [pair for pair in shuffled if pair.topic == topic]
    return piles


def split_sizes(available: int, fewest_to_train: int) -> dict[str, int]:
    """Give each split's number of pairs a topic. Training is served first, then evaluation, then development."""
    spare = max(available - fewest_to_train, 0)
    sizes = {}
    for name, held_out in HELD_OUT.items():
        wanted = max(round(held_out.share_of_topic * available), 1)
        sizes[name] = min(wanted, held_out.most_a_topic, spare)
        spare -= sizes[name]
    return {"train": available - sum(sizes.values()), **sizes}


def take_training(
    piles: Piles, size: int, fewest: int, add_targets: Callable[[list[Pair]], list[Pair]]
) -> tuple[Piles, Piles]:
    """Give up to `size` pairs a topic with their targets added, and the pairs that are left.

    A pair whose targets fail is replaced only to reach `fewest`, since the held-out splits pay for it.
    """
    training: Piles = {topic: [] for topic in piles}
    left = dict(piles)
    while True:
        batch = []
        for topic, pile in left.items():
            lacking = max(size - len(training[topic]), 0)
            batch += pile[:lacking]
            left[topic] = pile[lacking:]
        if not batch:
            return training, left
        for pair in add_targets(batch):
            training[pair.topic or ""].append(pair)
        size = min(size, fewest)


def deal(piles: Piles, sizes: Mapping[str, int], ledger: Ledger) -> Piles:
    """Fill each named split in turn with equally many pairs of each topic, and drop the surplus."""
    smallest_pile = min(len(pile) for pile in piles.values())
    splits: Piles = {}
    start = 0
    for name, size in sizes.items():
        end = min(start + size, smallest_pile)
        dealt: list[Pair] = []
        for pile in piles.values():
            dealt += pile[start:end]
        splits[name] = sorted(dealt, key=lambda pair: pair.id)
        start = end
    for pile in piles.values():
        for pair in pile[start:]:
            ledger.drop(pair, "sound, but left over once the topics were balanced")
    return splits
