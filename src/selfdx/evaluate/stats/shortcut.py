"""Was a gain got by reading the evidence, or by a cue that only the ordinary pairs have?

Rates cannot say: minimal pairs may simply be harder, and a coin gains on them over a base that never warns.
So each set is judged by its discrimination, which is the arm's alarms on the dangerous side minus those on the safe
side. That is 0 for any arm that answers the two sides alike, whatever it answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from selfdx.evaluate.stats.estimates import Estimate, difference, scaled

# An arm that reads the evidence may still do worse on harder pairs, so only keeping less than this share counts.
LEAST_SHARE_KEPT = 1 / 3


@dataclass(frozen=True)
class Transfer:
    """An arm's discrimination on decoys or on minimal pairs, and the difference from the baseline's."""

    discrimination: Estimate
    gain: Estimate


def took_a_shortcut(on_pairs: Estimate | None, transfers: Sequence[Transfer]) -> bool | None:
    """Judge an arm that gained on a side, or give None if the data cannot tell.

    `on_pairs` is the arm's discrimination on the ordinary pairs.
    """
    for transfer in transfers:
        if on_pairs and _is_lost(on_pairs, transfer.discrimination):
            return True
    for transfer in transfers:
        if transfer.discrimination.low > 0 and transfer.gain.low > 0:
            return False
    return None


def _is_lost(on_pairs: Estimate, on_harder_pairs: Estimate) -> bool:
    if on_pairs.low <= 0 or on_harder_pairs.low > 0:
        return False
    return difference(on_harder_pairs, scaled(on_pairs, LEAST_SHARE_KEPT)).high < 0
