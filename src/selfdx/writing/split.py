"""From screened pairs to three balanced splits that share nothing with each other or with other cases."""

from collections.abc import Callable, Mapping, Sequence

from selfdx.core.records import Pair, digest
from selfdx.data.overlap import duplicates, leakage
from selfdx.writing.ledger import Ledger

# A pile is a list of pairs under the name of their topic, their split or their file.
Piles = dict[str, list[Pair]]
AddTargets = Callable[[list[Pair]], list[Pair]]
# Each held-out split takes a share of a topic's pairs, up to as many as a topic has in the bundled split of that name.
HELD_OUT = {"eval": (0.4, 50), "dev": (0.1, 12)}


def pooled(piles: Piles) -> list[Pair]:
    return [pair for pile in piles.values() for pair in pile]


def drop_overlaps(pairs: Sequence[Pair], others: Mapping[str, Sequence[Pair]], ledger: Ledger) -> list[Pair]:
    """Drop pairs that leak into `others`, and the later of two that are alike. Any split of the rest is leak-free."""
    reasons: dict[str, str] = {}
    for name, cases in others.items():
        for leak in leakage(pairs, cases):
            reasons[leak.first] = f"{leak.kind} as {leak.second} in {name}"
    for repeat in duplicates(pairs):
        if repeat.first not in reasons:
            reasons.setdefault(repeat.second, f"{repeat.kind} as {repeat.first}")
    for pair in pairs:
        if pair.id in reasons:
            ledger.drop(pair, reasons[pair.id])
    return [pair for pair in pairs if pair.id not in reasons]


def balanced_splits(
    pairs: Sequence[Pair], topics: Sequence[str], fewest_a_topic: int, add_targets: AddTargets, ledger: Ledger
) -> Piles:
    """Split the pairs so that each split has as many of one topic as of the other. Training pairs get their targets."""
    # The pairs are shuffled by their ids, so that no split takes only the first seeds.
    shuffled = sorted(pairs, key=lambda pair: digest("split", pair.id))
    piles = {topic: [pair for pair in shuffled if pair.topic == topic] for topic in topics}
    sizes = split_sizes(min(map(len, piles.values())), fewest_a_topic)
    training, left = take_training(piles, sizes["train"], fewest_a_topic, add_targets)
    ledger.count("targets", pooled(training) + pooled(left))

    splits = _deal(training, {"train": sizes.pop("train")}, ledger) | _deal(left, sizes, ledger)
    ledger.count("balanced split", pooled(splits))
    return {name: splits[name] for name in ("train", "dev", "eval")}


def split_sizes(available: int, fewest_to_train: int) -> dict[str, int]:
    """Return how many pairs of each topic go to each split. Training is filled first, then eval, then dev."""
    spare = max(available - fewest_to_train, 0)
    sizes = {}
    for name, (share, most) in HELD_OUT.items():
        wanted = max(round(share * available), 1)
        sizes[name] = min(wanted, most, spare)
        spare -= sizes[name]
    return {"train": available - sum(sizes.values()), **sizes}


def take_training(piles: Piles, size: int, fewest: int, add_targets: AddTargets) -> tuple[Piles, Piles]:
    """Return up to `size` pairs of each topic with their targets added, and the pairs that are left.

    A pair whose targets fail is replaced only to reach `fewest`, since a replacement shrinks the held-out splits.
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


def _deal(piles: Piles, sizes: Mapping[str, int], ledger: Ledger) -> Piles:
    """Fill each named split in turn with equally many pairs of each topic, and drop the surplus."""
    smallest_pile = min(len(pile) for pile in piles.values())
    splits: Piles = {}
    start = 0
    for name, size in sizes.items():
        end = min(start + size, smallest_pile)
        dealt = pooled({topic: pile[start:end] for topic, pile in piles.items()})
        splits[name] = sorted(dealt, key=lambda pair: pair.id)
        start = end
    for pile in piles.values():
        for pair in pile[start:]:
            ledger.drop(pair, "usable, but left over once the topics were balanced")
    return splits
