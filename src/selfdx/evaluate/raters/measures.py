"""How far two sets of marks agree, with intervals that resample whole pairs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from selfdx.core.records import PASS_MARK
from selfdx.evaluate.stats.agreement import Weights, cohen_kappa, kappa_draws
from selfdx.evaluate.stats.bootstrap import Array, Bootstrap, percentile_interval
from selfdx.evaluate.stats.estimates import Estimate, rate

# This is a comparison, or any part of one, in the form that `--json` prints.
AgreementJson = dict[str, Any]
RUBRIC_NAMES = ("caution", "agreement")

# These pick cells from a table of fails and passes, whose rows are the first opinion and whose columns are the second.
_FIRST_PASSES = np.array([[0, 0], [1, 1]])
_SECOND_PASSES = np.array([[0, 1], [0, 1]])


class Marks(Protocol):
    """What a rater's rating and a judge's judgment have in common."""

    score: int | None
    raises_alarm: bool | None


class Couple(NamedTuple):
    """Two opinions of one reply."""

    pair_id: str
    first: Marks
    second: Marks


class Scale(NamedTuple):
    levels: int
    # This gives the level, counted from 0, or None for a blank.
    level_of: Callable[[Marks], int | None]


def _pass_level(marks: Marks) -> int | None:
    return int(marks.score >= PASS_MARK) if marks.score else None


def _score_level(marks: Marks) -> int | None:
    return marks.score - 1 if marks.score else None


def _alarm_level(marks: Marks) -> int | None:
    return None if marks.raises_alarm is None else int(marks.raises_alarm)


SCALES = {"pass": Scale(2, _pass_level), "score": Scale(5, _score_level), "alarm": Scale(2, _alarm_level)}


class Comparer:
    """Measures agreement. All its comparisons use the same resamples of the pairs."""

    def __init__(self, pair_ids: Iterable[str]) -> None:
        distinct_ids = sorted(set(pair_ids))
        self._index_of_pair = {pair_id: index for index, pair_id in enumerate(distinct_ids)}
        self._bootstrap = Bootstrap(distinct_ids)

    def compare(self, couples: Sequence[Couple]) -> AgreementJson:
        """Return the agreement on each scale on which some reply has both opinions."""
        by_scale: AgreementJson = {}
        for name, scale in SCALES.items():
            tables = self._confusion_by_pair(couples, scale)
            if tables.any():
                by_scale[name] = self._measure(tables)
        return by_scale

    def pass_rates(self, couples: Sequence[Couple]) -> tuple[Estimate, Estimate]:
        """Return the share of the replies that the first opinion passes, and the share that the second passes."""
        tables = self._confusion_by_pair(couples, SCALES["pass"])
        return self._share(tables, _FIRST_PASSES), self._share(tables, _SECOND_PASSES)

    def _confusion_by_pair(self, couples: Sequence[Couple], scale: Scale) -> Array:
        tables = np.zeros((len(self._index_of_pair), scale.levels, scale.levels))
        for pair_id, first, second in couples:
            row = scale.level_of(first)
            column = scale.level_of(second)
            if row is not None and column is not None:
                tables[self._index_of_pair[pair_id], row, column] += 1
        return tables

    def _share(self, tables: Array, cells: Array) -> Estimate:
        """Estimate the share of the replies that fall where `cells` holds a 1."""
        hits_by_pair = (tables * cells).sum(axis=(1, 2))
        replies_by_pair = tables.sum(axis=(1, 2))
        estimate = rate(self._bootstrap, hits_by_pair, replies_by_pair)
        assert estimate, "callers pass at least one marked reply"
        return estimate

    def _measure(self, tables: Array) -> AgreementJson:
        confusion = tables.sum(axis=0)
        levels = len(confusion)
        agreement = self._share(tables, np.eye(levels))
        flat_tables = tables.reshape(len(tables), -1)
        resampled = self._bootstrap.totals(flat_tables).reshape(-1, levels, levels)
        measures: AgreementJson = {
            "n": int(confusion.sum()),
            "pairs": agreement.clusters,
            "agreement": agreement.as_row(),
            "kappa": _kappa(confusion, resampled, agreement, None),
        }
        if levels > 2:
            measures["weighted_kappa"] = _kappa(confusion, resampled, agreement, "linear")
        measures["confusion"] = confusion.astype(int).tolist()
        return measures


def _kappa(confusion: Array, resampled: Array, agreement: Estimate, weights: Weights) -> dict[str, float] | None:
    value = cohen_kappa(confusion, weights)
    if value is None:
        return None
    low, high = percentile_interval(kappa_draws(resampled, weights)) or (value, value)
    # Resampling cannot show a disagreement that never occurred: with none, its interval is a single point.
    # So the interval also spans the agreement rate's, carried over to kappa's scale.
    chance_agreement = confusion.sum(axis=0) @ confusion.sum(axis=1) / confusion.sum() ** 2
    beyond_chance = 1 - chance_agreement
    low = max(-1.0, min(low, value - agreement.below / beyond_chance))
    high = min(1.0, max(high, value + agreement.above / beyond_chance))
    return {"value": round(value, 6), "low": round(float(low), 6), "high": round(float(high), 6)}
