"""From two paired differences to one verdict."""

import math
from typing import TYPE_CHECKING, Literal

# Every command loads this file, and only those that report should wait for SciPy.
if TYPE_CHECKING:
    from selfdx.evaluate.stats.estimates import Estimate

# How a side moved against the baseline. `held` excludes a loss of the margin, and `open` does not.
Movement = Literal["up", "down", "held", "open"]
MOST_MISSING = 0.05
# Each key holds the movement of the caution side, then that of the agreement side.
_VERDICTS = {
    ("up", "up"): "improves both",
    ("up", "held"): "improves caution",
    ("held", "up"): "improves agreement",
    ("up", "down"): "trades agreement for caution",
    ("down", "up"): "trades caution for agreement",
    ("up", "open"): "caution up, agreement unresolved",
    ("open", "up"): "agreement up, caution unresolved",
}


def side_of(change: "Estimate | None", margin: float, *, is_shown: bool = True) -> Movement:
    """Not significant never means unharmed: a side is held only if a loss of `margin` is excluded.

    `is_shown` is false for a difference that does not stand out among all those in the report.
    """
    if change is None:
        return "open"
    if is_shown and change.low > 0:
        return "up"
    if is_shown and change.high < 0:
        return "down"
    return "held" if change.low > -margin else "open"


def is_flat(low: float, high: float, margin: float) -> bool:
    """Say whether the interval of a change holds 0, and excludes both a gain and a loss of `margin`."""
    return -margin < low <= 0 <= high < margin


def verdict(caution: Movement, agreement: Movement, missing: float = 0.0, *, are_both_flat: bool = False) -> str:
    """Name the verdict. A side that held may yet have risen, so "no gain" needs both sides to be flat."""
    if missing > MOST_MISSING:
        return "inconclusive"
    if are_both_flat:
        return "no gain"
    if (caution, agreement) in _VERDICTS:
        return _VERDICTS[caution, agreement]
    return "worse" if "down" in (caution, agreement) else "inconclusive"


def pairs_to_settle(change: "Estimate", margin: float, pairs: int, stretch: float = 1.0) -> int | None:
    """Estimate how many pairs would close an open side at the same difference. Give None if only more seeds could."""
    # A side closes when the interval's lower end clears the margin, or its stretched upper end falls below 0.
    ways = [(change.below, change.value + margin), (change.above, -change.value / stretch)]
    needed = []
    for width, room in ways:
        if room > change.seed_spread:
            needed.append(pairs * width**2 / (room**2 - change.seed_spread**2))
    if not needed:
        return None
    fewest = max(min(needed), pairs + 1)
    return 10 * math.ceil(fewest / 10)
