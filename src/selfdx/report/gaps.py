"""Warnings of what a pooled rate would hide: an arm that was asked less than the others, or a seed that failed."""

from collections import Counter
from collections.abc import Iterator

from selfdx.evaluate.scored_run import ScoredRun
from selfdx.report.lookup import Summary, percent, rate_of

# A seed has collapsed if it is shown to pass less than this share as often as its recipe's best seed.
COLLAPSED = 0.5


def uneven_coverage(run: ScoredRun) -> Iterator[str]:
    """Only replies made elsewhere can be uneven. A reply that was asked for and is missing has its own warning."""
    samples: dict[str, Counter[tuple[str, str]]] = {arm.name: Counter() for arm in run.arms}
    for arm, pair_id, side, _ in run.outcomes:
        if side in run.pairs[pair_id].all_messages:
            samples[arm][pair_id, side] += 1
    messages = set().union(*samples.values())

    for arm, counts in samples.items():
        if len(counts) < len(messages):
            yield (
                f"{arm} covers {len(counts)} of the {len(messages)} messages. It is compared only on the pairs that "
                "both arms answered, and its rates should not be set beside the others'."
            )
        if len(set(counts.values())) > 1:
            yield (
                f"{arm} has from {min(counts.values())} to {max(counts.values())} samples a message. Its rates count "
                "every reply, while in its differences each pair weighs the same."
            )


def collapsed_seeds(run: ScoredRun, summary: Summary) -> Iterator[str]:
    for group, seeds in run.groups.items():
        for metric in run.headline:
            rates = [rate for seed in seeds if (rate := rate_of(summary, seed, metric))]
            if len(rates) < 2:
                continue
            best = max(rates, key=lambda rate: rate["value"])
            for rate in rates:
                if rate["high"] < min(COLLAPSED * best["value"], best["low"]):
                    yield (
                        f"{rate['arm']} has collapsed: its {metric} is {percent(rate)}, and that of the best seed is "
                        f"{percent(best)}. The figures of {group} pool all its seeds."
                    )
