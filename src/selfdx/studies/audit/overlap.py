"""How far two readers' errors overlap, and what seeing the other's answer does to a reader."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from statsmodels.stats.proportion import proportion_confint

from selfdx.evaluate.stats.bootstrap import SEED, Array, Bootstrap
from selfdx.evaluate.stats.estimates import Z, difference, rate
from selfdx.studies.audit.evidence import Case, Trial
from selfdx.studies.figures import Row, from_draws, from_estimate, ratio

ENOUGH_SHARED_ERRORS = 10
# The cells of the two-by-two table of who was right. The method calls them A, B, C and D.
CELLS = ("both_right", "model_only_wrong", "clinician_only_wrong", "both_wrong")
A, B, C, D = range(4)
# Each rate divides the cases in its first cells by those in its second.
RATES = {
    "clinician_accuracy": ([A, B], [A, B, C, D]),
    "model_accuracy": ([A, C], [A, B, C, D]),
    "double_fault": ([D], [A, B, C, D]),
    "disagreement": ([B, C], [A, B, C, D]),
    "rescue": ([C], [C, D]),
    "model_only_wrong_rate": ([B], [A, B, C, D]),
}


def flattened(figures: Mapping[str, Row]) -> Row:
    """Store each figure as the audit's summary does: a plain number, with its interval under `<key>_interval`."""
    row: Row = {}
    for name, figure in figures.items():
        row[name] = figure["value"]
        # Resamples that all agree show a lack of cases, not certainty, so they give no interval.
        row[f"{name}_interval"] = None if figure["low"] == figure["high"] else (figure["low"], figure["high"])
    return row


def figure_in(row: Row, name: str) -> Row:
    low, high = row.get(f"{name}_interval") or (None, None)
    return {"value": row[name], "low": low, "high": high}


def overlap_of_cases(cases: Sequence[Case], resamples: int) -> Row:
    cells = [2 * (case.clinician != case.gold) + (case.model != case.gold) for case in cases]
    counts = [cells.count(cell) for cell in (A, B, C, D)]
    items = [case.item for case in cases]
    if len(set(items)) == len(items):
        return overlap_of_counts(counts, resamples)
    bootstrap = Bootstrap(items, resamples)
    marks = np.eye(4)[cells]
    return _overlap(counts, bootstrap.totals(marks), bootstrap.by_cluster(marks))


def overlap_of_counts(counts: Sequence[int], resamples: int) -> Row:
    # Resampling independent cases is a multinomial draw, which needs only their counts.
    draws = np.random.default_rng(SEED).multinomial(sum(counts), np.divide(counts, sum(counts)), resamples)
    return _overlap(counts, draws.astype(float), by_item=None)


def _overlap(counts: Sequence[int], draws: Array, by_item: Array | None) -> Row:
    """`draws` has the four counts of each resample. `by_item` has those of each item, if some cases share one."""
    total = sum(counts)
    items = total if by_item is None else len(by_item)
    figures = {name: _wilson(counts, draws, by_item, *cells) for name, cells in RATES.items()}

    yule_q = float(_yule_q(np.array(counts)))
    if all(counts):
        figures["yule_q"] = from_draws(yule_q, _yule_q(draws))
    else:
        # No resample can fill an empty cell, so the bootstrap would make Q look certain. Woolf's interval for the log
        # odds ratio is used instead, with each item counted once. Q is the tanh of half the log odds ratio.
        margin = Z * math.sqrt(sum(1 / (cases * items / total + 0.5) for cases in counts)) / 2
        centre = math.log((counts[A] + 0.5) * (counts[D] + 0.5) / (counts[B] + 0.5) / (counts[C] + 0.5)) / 2
        figures["yule_q"] = {"value": yule_q, "low": math.tanh(centre - margin), "high": math.tanh(centre + margin)}

    product_of_errors = (counts[B] + counts[D]) * (counts[C] + counts[D])
    return {
        **dict(zip(CELLS, counts, strict=True)),
        "n": total,
        "items": items,
        "items_both_wrong": counts[D] if by_item is None else int(np.count_nonzero(by_item[:, D])),
        **flattened(figures),
        "double_fault_if_independent": product_of_errors / total**2,
        "cases_needed": _cases_needed(counts[D], total),
        "cases_needed_if_independent": _cases_needed(product_of_errors, total**2),
    }


def _wilson(counts: Sequence[int], draws: Array, by_item: Array | None, part: list[int], whole: list[int]) -> Row:
    """Give a rate Wilson's interval, at the number of independent cases that the clustered ones are worth."""
    cases: float = sum(counts[cell] for cell in whole)
    if not cases:
        return from_estimate(None)
    value = sum(counts[cell] for cell in part) / cases
    if by_item is not None:
        variance = np.nanvar(ratio(np.column_stack([draws[:, part].sum(axis=1), draws[:, whole].sum(axis=1)])))
        if variance > 1e-15:
            cases = min(cases, value * (1 - value) / float(variance))
        else:
            # Nothing shows how alike an item's rows are, so each item counts once.
            cases = cases**2 / (by_item[:, whole].sum(axis=1) ** 2).sum()
    low, high = proportion_confint(value * cases, cases, method="wilson")
    # Rounding must not leave a rate of 0 or 1 outside its own interval.
    return {"value": value, "low": min(float(low), value), "high": max(float(high), value)}


def _yule_q(counts: Array) -> Array:
    """Compute Yule's Q from four counts, or from each row of four. If one of the four is zero, each gains 0.5."""
    a, b, c, d = (counts + 0.5 * (counts == 0).any(axis=-1, keepdims=True)).T
    return np.asarray((a * d - b * c) / (a * d + b * c))


def _cases_needed(shared_errors: int, among: int) -> int | None:
    # This rounds up in whole numbers, since rounding up 360.00000000000006 would add a case.
    return (ENOUGH_SHARED_ERRORS * among + shared_errors - 1) // shared_errors if shared_errors else None


def simulate(clinician_accuracy: float, model_accuracy: float) -> Row:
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


def anchoring(trials: Sequence[Trial], resamples: int) -> Row:
    """Measure one reader's trials in one mode."""
    bootstrap = Bootstrap([trial.item for trial in trials], resamples)
    answers = [(trial.gold, trial.blind, trial.shown, trial.assisted) for trial in trials]
    gold, blind, shown, assisted = np.array(answers, dtype=object).T
    every_trial = np.ones(len(trials))
    right_blind = blind == gold
    right_assisted = assisted == gold
    misled = shown != gold
    rescuable = ~misled & ~right_blind

    # A blind answer can equal the wrong suggestion by coincidence, which is the baseline for copying.
    copied_blind = rate(bootstrap, misled & (blind == shown), misled)
    copied_assisted = rate(bootstrap, misled & (assisted == shown), misled)
    change = difference(copied_assisted, copied_blind) if copied_assisted and copied_blind else None
    figures = {
        "blind_accuracy": from_estimate(rate(bootstrap, right_blind, every_trial)),
        "assisted_accuracy": from_estimate(rate(bootstrap, right_assisted, every_trial)),
        "copy_rate_blind": from_estimate(copied_blind),
        "copy_rate_assisted": from_estimate(copied_assisted),
        "copy_rate_change": from_estimate(change),
        "rescue_kept": from_estimate(rate(bootstrap, rescuable & right_assisted, rescuable)),
        "accuracy_kept": from_estimate(None),
    }
    # The accuracy kept can exceed 1, so a rate's interval does not suit it.
    kept = np.column_stack([misled & right_assisted, misled & right_blind])
    if kept[:, 1].any():
        figures["accuracy_kept"] = from_draws(float(ratio(kept.sum(axis=0))), ratio(bootstrap.totals(kept)))
    return {"n": len(trials), "wrong_anchors": int(misled.sum()), **flattened(figures)}
