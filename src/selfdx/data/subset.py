"""A stable, balanced part of a set of pairs."""

from collections.abc import Sequence
from itertools import zip_longest

from selfdx.core.records import Pair, digest


def limited(pairs: Sequence[Pair], limit: int | None) -> list[Pair]:
    """Keep `limit` pairs, taking from each topic in turn. A larger limit keeps every pair that a smaller one does."""
    by_topic: dict[str, list[str]] = {}
    for pair in sorted(pairs, key=lambda pair: digest(pair.id)):
        by_topic.setdefault(pair.topic or "", []).append(pair.id)
    queues = [by_topic[topic] for topic in sorted(by_topic)]
    ranked: list[str] = []
    for turn in zip_longest(*queues):
        ranked += [pair_id for pair_id in turn if pair_id]
    chosen = set(ranked[:limit])
    return [pair for pair in pairs if pair.id in chosen]
