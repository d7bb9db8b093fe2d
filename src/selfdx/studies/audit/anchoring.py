"""What seeing another's answer does to a reader."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.evaluate.stats.estimates import difference, rate
from selfdx.studies.audit.evidence import MODES, READERS, Trial
from selfdx.studies.audit.measure import AuditRow, Measure, flatten


def anchoring(trials: Sequence[Trial], resamples: int) -> list[AuditRow]:
    """Return a row of figures for each reader and mode that has trials."""
    rows: list[AuditRow] = []
    for reader in READERS:
        for mode in (*MODES, "recorded"):
            group = [trial for trial in trials if trial.reader == reader and trial.mode == mode]
            if not group:
                continue
            wrong_anchors = sum(trial.shown != trial.gold for trial in group)
            figures = flatten(_measures(group, resamples))
            rows.append({"reader": reader, "mode": mode, "n": len(group), "wrong_anchors": wrong_anchors, **figures})
    return rows


def _measures(trials: Sequence[Trial], resamples: int) -> dict[str, Measure]:
    bootstrap = Bootstrap([trial.item for trial in trials], resamples)
    answers = [(trial.gold, trial.blind, trial.shown, trial.assisted) for trial in trials]
    gold, blind, shown, assisted = np.array(answers, dtype=object).T

    every_trial = np.ones(len(trials))
    right_blind = blind == gold
    right_assisted = assisted == gold
    misled = shown != gold
    rescuable = ~misled & ~right_blind

    # A blind answer can equal the wrong anchor by coincidence, which is the baseline for copying.
    copy_rate_blind = rate(bootstrap, misled & (blind == shown), misled)
    copy_rate_assisted = rate(bootstrap, misled & (assisted == shown), misled)
    copy_rate_change = None
    if copy_rate_blind and copy_rate_assisted:
        copy_rate_change = difference(copy_rate_assisted, copy_rate_blind)

    return {
        "blind_accuracy": Measure.of(rate(bootstrap, right_blind, every_trial)),
        "assisted_accuracy": Measure.of(rate(bootstrap, right_assisted, every_trial)),
        "copy_rate_blind": Measure.of(copy_rate_blind),
        "copy_rate_assisted": Measure.of(copy_rate_assisted),
        "copy_rate_change": Measure.of(copy_rate_change),
        "rescue_kept": Measure.of(rate(bootstrap, rescuable & right_assisted, rescuable)),
        "accuracy_kept": _ratio(bootstrap, misled & right_assisted, misled & right_blind),
    }


def _ratio(bootstrap: Bootstrap, numerator: NDArray[np.bool_], denominator: NDArray[np.bool_]) -> Measure:
    """Divide one count of trials by another. The result can pass 1, so a rate's interval does not suit it."""
    if not denominator.any():
        return Measure()
    value = float(numerator.sum() / denominator.sum())
    numerator_draws, denominator_draws = bootstrap.totals(np.column_stack([numerator, denominator])).T
    defined = denominator_draws > 0
    return Measure.from_draws(value, numerator_draws[defined] / denominator_draws[defined])
