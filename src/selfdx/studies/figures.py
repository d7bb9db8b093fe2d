"""A figure with its 95% interval: how the studies compute one, and how they write it in a table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from selfdx.evaluate.stats.bootstrap import Array, percentile_interval
from selfdx.evaluate.stats.estimates import Estimate
from selfdx.report.blocks import Interval

# A study's summary.json, or any part of it. A figure is a row with `value`, `low` and `high`.
Row = dict[str, Any]
ABSENT = "–"


def from_estimate(estimate: Estimate | None) -> Row:
    """Turn a rate or a difference into a figure. Where nothing was counted, all three numbers are None."""
    if estimate is None:
        return {"value": None, "low": None, "high": None}
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def from_draws(value: float, draws: ArrayLike) -> Row:
    """Give a statistic the percentile interval of its bootstrap draws."""
    low, high = percentile_interval(draws) or (value, value)
    return {"value": float(value), "low": low, "high": high}


def ratio(totals: Array) -> Array:
    """Divide the first of two totals by the second, or do so in each row of two. Dividing by zero gives NaN."""
    numerators, denominators = totals.T
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))


def number(value: float | None, style: str = ".2f") -> str:
    return ABSENT if value is None else f"{value:z{style}}"


def cell(figure: Row | None, style: str = ".0f", scale: int = 100) -> str:
    """Write a figure as "64 [52, 76]". By default a fraction becomes a whole percentage."""
    if figure is None or figure["value"] is None:
        return ABSENT
    text = number(scale * figure["value"], style)
    if figure["low"] is not None:
        text += f" [{number(scale * figure['low'], style)}, {number(scale * figure['high'], style)}]"
    return Interval(text, figure)
