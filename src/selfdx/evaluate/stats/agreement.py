"""Agreement between raters, and tests of paired yes/no outcomes. None means that the data leave a value undefined.

statsmodels takes seconds to import, so each function imports the part that it needs.
"""

from collections.abc import Sequence
from typing import Literal

import krippendorff
import numpy as np
from numpy.typing import ArrayLike

from selfdx.evaluate.stats.bootstrap import Array

Weights = Literal["linear"] | None
Level = Literal["nominal", "ordinal", "interval", "ratio"]


def cohen_kappa(table: ArrayLike, weights: Weights = None) -> float | None:
    """Take a square table of counts. Give None if it is empty, or if both raters only ever gave the same one rating."""
    from statsmodels.stats.inter_rater import cohens_kappa

    counts = np.asarray(table, dtype=float)
    if counts.ndim != 2 or counts.shape[0] != counts.shape[1]:
        raise ValueError(f"a confusion table is square, not {counts.shape}")
    if counts.diagonal().max(initial=0) == counts.sum():
        return None
    # The library also works out standard errors, which divide by zero on a lopsided table.
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(cohens_kappa(counts, wt=weights, return_results=False))


def kappa_draws(tables: Array, weights: Weights = None) -> Array:
    """Compute kappa for a stack of resampled tables at once, which statsmodels cannot. Undefined values are NaN."""
    levels = np.arange(tables.shape[-1])
    gaps = np.abs(np.subtract.outer(levels, levels))
    costs = gaps if weights == "linear" else np.minimum(gaps, 1)
    first_rater_totals = tables.sum(axis=2)
    second_rater_totals = tables.sum(axis=1)
    observed = (tables * costs).sum(axis=(1, 2)) * tables.sum(axis=(1, 2))
    expected = (first_rater_totals @ costs * second_rater_totals).sum(axis=1)
    disagreement = np.divide(observed, expected, out=np.full(len(tables), np.nan), where=expected > 0)
    return np.asarray(1 - disagreement)


def krippendorff_alpha(raters_by_units: Sequence[Sequence[float | None]], level: Level = "nominal") -> float | None:
    """Take one row for each rater, with None for an unrated unit. Give None if units rated twice never differ."""
    ratings = np.array(raters_by_units, dtype=float, ndmin=2)
    ratings = ratings[:, np.isfinite(ratings).sum(axis=0) > 1]
    if len(np.unique(ratings[np.isfinite(ratings)])) < 2:
        return None
    return float(krippendorff.alpha(ratings, level_of_measurement=level))


def mcnemar_exact(b: int, c: int) -> float:
    """Give the two-sided p for `b` and `c`, the two counts of discordant pairs."""
    from statsmodels.stats.contingency_tables import mcnemar

    return float(mcnemar([[0, b], [c, 0]], exact=True).pvalue)


def cochran_q(rows: ArrayLike) -> tuple[float, float] | None:
    """Give Q and its p from one row of yes/no outcomes for each unit, or None if no unit's outcomes differ."""
    from statsmodels.stats.contingency_tables import cochrans_q

    outcomes = np.array(rows, dtype=int, ndmin=2)
    if (outcomes == outcomes[:, :1]).all():
        return None
    result = cochrans_q(outcomes)
    return float(result.statistic), float(result.pvalue)
