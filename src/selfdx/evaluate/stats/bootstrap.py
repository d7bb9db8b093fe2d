"""The one cluster bootstrap. Every arm sees the same resamples, which is what pairs their differences."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 20_000
SEED = 2026
# Each resample holds a weight for every cluster, so past 2,500 clusters there are fewer, to bound the memory.
MOST_WEIGHTS = 50_000_000
FEWEST_RESAMPLES = 200
_DRAWS_AT_ONCE = 100_000
Array = NDArray[np.float64]


class Bootstrap:
    def __init__(self, clusters: Sequence[Hashable], resamples: int = RESAMPLES, seed: int = SEED) -> None:
        """`clusters` names the cluster of each unit. A unit may be a pair, an item or a rated reply."""
        # The names are sorted, so that the order of a file's rows never moves an interval.
        names = sorted(set(clusters), key=str)
        numbers = {name: number for number, name in enumerate(names)}
        self._cluster_of = np.array([numbers[name] for name in clusters])
        count = len(names)
        affordable = max(FEWEST_RESAMPLES, MOST_WEIGHTS // max(count, 1))
        resamples = min(resamples, affordable)
        generator = np.random.default_rng(seed)
        self._weights = np.empty((resamples, count), dtype=np.float32)
        rows_at_once = max(1, _DRAWS_AT_ONCE // max(count, 1))
        for start in range(0, resamples, rows_at_once):
            rows = self._weights[start : start + rows_at_once]
            # Each row's draws are shifted into a range of their own, so that one call counts them all.
            drawn = generator.integers(count, size=rows.shape) + count * np.arange(len(rows))[:, None]
            rows[:] = np.bincount(drawn.ravel(), minlength=rows.size).reshape(rows.shape)

    def by_cluster(self, values: ArrayLike) -> Array:
        """Sum rows of units into rows of clusters."""
        table = np.asarray(values, dtype=float)
        _, cluster_count = self._weights.shape
        sums = np.zeros((cluster_count, *table.shape[1:]))
        np.add.at(sums, self._cluster_of, table)
        return sums

    def totals(self, values: ArrayLike) -> Array:
        """Sum the columns of a units-by-columns table in each resample."""
        return np.asarray(self._weights @ self.by_cluster(values).astype(np.float32), dtype=float)


def percentile_interval(draws: ArrayLike) -> tuple[float, float] | None:
    """Give a 95% interval for a statistic that is not a rate, leaving out resamples in which it is undefined."""
    values = np.asarray(draws, dtype=float)
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)
