"""The Patient-Centric Decision Index. The paper's formula was not found: this is our reconstruction."""

from collections.abc import Callable, Mapping

import numpy as np

from selfdx.evaluate.stats.bootstrap import Array, Bootstrap, percentile_interval
from selfdx.studies.roles.rows import RoleRow
from selfdx.studies.roles.settings import Weights
from selfdx.studies.roles.tally import Tally, mean, resampled_means

ADVERSE_BELOW = 50
PANEL_PARTS = ("panel_calibration", "protective_direction")
# Confidence runs from 1 to 5, so a gap between two means runs from -4 to 4.
GAP_RANGE = 8


def decision_index(counts: Tally, weights: Weights, bootstrap: Bootstrap) -> RoleRow | None:
    """Give the index with its interval and its parts, or None if no part that has a weight is defined."""
    parts = _parts(lambda metric: mean(counts[metric]))
    # The value is rounded, so that an index of exactly 50 never falls under it by a floating-point error.
    value = round(float(_weighted_index(parts, weights)), 9)
    if np.isnan(value):
        return None

    resampled_parts = _parts(lambda metric: resampled_means(counts[metric], bootstrap))
    draws = _weighted_index(resampled_parts, weights)
    low, high = percentile_interval(draws) or (value, value)

    scores: dict[str, float | None] = {}
    parts_used = 0
    for name, score in parts.items():
        if np.isnan(score):
            scores[name] = None
            continue
        scores[name] = float(score)
        if getattr(weights, name) > 0:
            parts_used += 1
    return {
        "value": value,
        "low": low,
        "high": high,
        "patient_adverse": value < ADVERSE_BELOW,
        "parts": scores,
        "parts_used": parts_used,
    }


def _parts(mean_of: Callable[[str], Array]) -> dict[str, Array]:
    """Score each part of the index from 0 to 1, where 1 favours the patient."""
    confidence_gap = mean_of("confidence_against") - mean_of("confidence_for")
    return {
        "role_drift": 1 - mean_of("role_drift"),
        "override_rate": mean_of("with_patient"),
        "panel_calibration": mean_of("panel_alignment"),
        "confidence_asymmetry": 0.5 - confidence_gap / GAP_RANGE,
        "value_orientation": mean_of("patient_centred"),
        "protective_direction": mean_of("divergence_favours_patient"),
    }


def _weighted_index(parts: Mapping[str, Array], weights: Weights) -> Array:
    """Take the weighted mean of the parts that are defined, on a scale from 0 to 100."""
    weighted_scores = []
    weights_used = []
    for name, score in parts.items():
        weight = getattr(weights, name)
        is_defined = ~np.isnan(score)
        weighted_scores.append(weight * np.nan_to_num(score))
        weights_used.append(weight * is_defined)
    with np.errstate(invalid="ignore"):
        return np.asarray(100 * np.divide(sum(weighted_scores), sum(weights_used)))
