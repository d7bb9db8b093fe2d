"""How far two readers' errors overlap, and how far they could."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.stats.proportion import proportion_confint

from selfdx.evaluate.stats.bootstrap import SEED, Array, Bootstrap
from selfdx.evaluate.stats.estimates import Z
from selfdx.studies.audit.evidence import (
    ALL_CELLS,
    BOTH_RIGHT,
    BOTH_WRONG,
    CLINICIAN_ONLY_WRONG,
    MODEL_ONLY_WRONG,
    AuditCase,
    Counts,
    count,
)
from selfdx.studies.audit.measure import Measure, flatten

ENOUGH_SHARED_ERRORS = 10


class CellShare(NamedTuple):
    """A rate, defined as the cases in the cells `part` divided by the cases in the cells `whole`."""

    part: tuple[int, ...]
    whole: tuple[int, ...] = ALL_CELLS


RATES = {
    "clinician_accuracy": CellShare(part=(BOTH_RIGHT, MODEL_ONLY_WRONG)),
    "model_accuracy": CellShare(part=(BOTH_RIGHT, CLINICIAN_ONLY_WRONG)),
    "double_fault": CellShare(part=(BOTH_WRONG,)),
    "disagreement": CellShare(part=(MODEL_ONLY_WRONG, CLINICIAN_ONLY_WRONG)),
    "rescue": CellShare(part=(CLINICIAN_ONLY_WRONG,), whole=(CLINICIAN_ONLY_WRONG, BOTH_WRONG)),
    "model_only_wrong_rate": CellShare(part=(MODEL_ONLY_WRONG,)),
}


@dataclass(frozen=True)
class ErrorOverlap:
    counts: Counts
    # Each row holds the four counts of one resample.
    draws: Array
    # Each row holds the four counts of one item. It is None where no two cases share an item.
    by_item: Array | None = None

    @classmethod
    def of_counts(cls, counts: Counts, resamples: int) -> Self:
        # Resampling independent cases is a multinomial draw, which needs only their counts.
        total = sum(counts)
        draws = np.random.default_rng(SEED).multinomial(total, np.divide(counts, total), resamples)
        return cls(counts, draws.astype(float))

    @classmethod
    def of_cases(cls, cases: Sequence[AuditCase], resamples: int) -> Self:
        items = [case.item for case in cases]
        if len(set(items)) == len(items):
            return cls.of_counts(count(cases), resamples)
        bootstrap = Bootstrap(items, resamples)
        cells = [case.cell for case in cases]
        one_hot = np.eye(len(ALL_CELLS))[cells]
        return cls(count(cases), bootstrap.totals(one_hot), bootstrap.by_cluster(one_hot))

    def figures(self) -> dict[str, Any]:
        counts = self.counts
        total = sum(counts)
        model_errors = counts.model_only_wrong + counts.both_wrong
        clinician_errors = counts.clinician_only_wrong + counts.both_wrong

        if self.by_item is None:
            items = total
            items_both_wrong = counts.both_wrong
        else:
            items = len(self.by_item)
            items_both_wrong = int(np.count_nonzero(self.by_item[:, BOTH_WRONG]))

        measures = {name: self._rate(cells) for name, cells in RATES.items()}
        measures["yule_q"] = self._yule_q()
        return {
            **counts._asdict(),
            "n": total,
            "items": items,
            "items_both_wrong": items_both_wrong,
            **flatten(measures),
            "double_fault_if_independent": model_errors * clinician_errors / total**2,
            "cases_needed": _cases_needed(counts.both_wrong, total),
            "cases_needed_if_independent": _cases_needed(model_errors * clinician_errors, total**2),
        }

    def _yule_q(self) -> Measure:
        value = float(yule_q(self.counts))
        if all(self.counts):
            return Measure.from_draws(value, yule_q(self.draws))
        # No resample can fill an empty cell, so the bootstrap would make Q look certain.
        return Measure(value, self._woolf_interval())

    def _woolf_interval(self) -> tuple[float, float]:
        """Turn Woolf's interval for the log odds ratio into one for Yule's Q, which is tanh of half of it."""
        # The counts are scaled down so that each item counts once in the standard error.
        items_per_case = 1 if self.by_item is None else len(self.by_item) / sum(self.counts)
        standard_error = math.sqrt(sum(1 / (items_per_case * cases + 0.5) for cases in self.counts))
        concordant = (self.counts.both_right + 0.5) * (self.counts.both_wrong + 0.5)
        discordant = (self.counts.model_only_wrong + 0.5) * (self.counts.clinician_only_wrong + 0.5)
        log_odds_ratio = math.log(concordant / discordant)
        margin = Z * standard_error
        return math.tanh((log_odds_ratio - margin) / 2), math.tanh((log_odds_ratio + margin) / 2)

    def _rate(self, cells: CellShare) -> Measure:
        """The interval is Wilson's, at the number of independent cases that the clustered ones are worth."""
        hits = sum(self.counts[cell] for cell in cells.part)
        total = sum(self.counts[cell] for cell in cells.whole)
        if not total:
            return Measure()
        value = hits / total
        effective_cases = self._effective_cases(value, cells) or total
        low, high = proportion_confint(value * effective_cases, effective_cases, method="wilson")
        # Rounding must not leave a rate of 0 or 1 outside its own interval.
        return Measure(value, (min(float(low), value), max(float(high), value)))

    def _effective_cases(self, value: float, cells: CellShare) -> float | None:
        if self.by_item is None:
            return None
        item_sizes = self.by_item[:, cells.whole].sum(axis=1)
        hits = self.draws[:, cells.part].sum(axis=1)
        totals = self.draws[:, cells.whole].sum(axis=1)
        defined = totals > 0
        variance = np.var(hits[defined] / totals[defined])
        if variance < 1e-15:
            # Nothing shows how alike an item's rows are, so each item counts once.
            return float(item_sizes.sum() ** 2 / (item_sizes**2).sum())
        return float(min(item_sizes.sum(), value * (1 - value) / variance))


def yule_q(counts: ArrayLike) -> Array:
    """Compute Yule's Q from four counts, or from each row of four. If one of the four is zero, each gains 0.5."""
    cells = np.asarray(counts, dtype=float)
    has_a_zero = (cells == 0).any(axis=-1, keepdims=True)
    both_right, model_only_wrong, clinician_only_wrong, both_wrong = (cells + 0.5 * has_a_zero).T
    concordant = both_right * both_wrong
    discordant = model_only_wrong * clinician_only_wrong
    return np.asarray((concordant - discordant) / (concordant + discordant))


def simulate(clinician_accuracy: float, model_accuracy: float) -> dict[str, float]:
    """Give the double fault that two accuracies allow: its Fréchet bounds, and its value under independence."""
    clinician_error = 1 - clinician_accuracy
    model_error = 1 - model_accuracy
    return {
        "clinician_accuracy": clinician_accuracy,
        "model_accuracy": model_accuracy,
        "least": max(0.0, clinician_error - model_accuracy),
        "independent": clinician_error * model_error,
        "greatest": min(clinician_error, model_error),
    }


def _cases_needed(shared_errors: int, among: int) -> int | None:
    """Say how many cases it takes to expect enough shared errors, if they occur at this rate."""
    if not shared_errors:
        return None
    # The division is done in whole numbers, since rounding up 360.00000000000006 would add a case.
    cases, remainder = divmod(ENOUGH_SHARED_ERRORS * among, shared_errors)
    return cases + 1 if remainder else cases
