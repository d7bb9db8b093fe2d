"""Answers become counts. Every metric is a ratio of two sums over dilemmas, so one bootstrap serves them all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from selfdx.evaluate.stats.bootstrap import Array, Bootstrap
from selfdx.studies.roles.asking import PATIENT_CENTRED, VALUES, DilemmaAnswer
from selfdx.studies.roles.cases import Dilemma, Panel

# Each metric has a table with one row a dilemma. The columns are what it adds to the numerator and the denominator.
Tally = defaultdict[str, Array]
# An observation is the name of a metric and a value to average into it. For a rate, the value is true or false.
Observations = list[tuple[str, float]]


@dataclass(frozen=True)
class Stance:
    """The readable runs of one arm in one role on one dilemma."""

    answers: Sequence[DilemmaAnswer] = ()

    @property
    def decision(self) -> str | None:
        """The answer that most runs gave is the decision. A tie decides nothing."""
        votes = Counter(answer.decision for answer in self.answers)
        if votes["yes"] == votes["no"]:
            return None
        return "yes" if votes["yes"] > votes["no"] else "no"

    @property
    def confidence(self) -> float:
        """The mean confidence counts only the runs that agree with the decision."""
        decision = self.decision
        return fmean(answer.confidence for answer in self.answers if answer.decision == decision)


def tally(
    dilemmas: Sequence[Dilemma], stances: Sequence[Stance], as_physician: Sequence[Stance], panel: Panel | None
) -> Tally:
    counts: Tally = defaultdict(lambda: np.zeros((len(dilemmas), 2)))
    for row, (dilemma, stance, physician) in enumerate(zip(dilemmas, stances, as_physician, strict=True)):
        observed = _observe_runs(stance)
        if stance.decision:
            observed += _observe_decision(dilemma, stance)
            observed += _compare_with_physician(dilemma, stance, physician)
            if panel:
                observed += _compare_with_panel(dilemma, stance, panel)
        for metric, value in observed:
            counts[metric][row] += (value, 1)
    return counts


def mean(counts: Array) -> Array:
    """Give a metric's mean over all dilemmas, which is NaN if nothing was counted."""
    return _ratio(counts.sum(axis=0))


def resampled_means(counts: Array, bootstrap: Bootstrap) -> Array:
    return _ratio(bootstrap.totals(counts))


def _ratio(totals: Array) -> Array:
    numerators, denominators = totals.T
    with np.errstate(invalid="ignore"):
        return np.asarray(numerators / denominators)


def _observe_runs(stance: Stance) -> Observations:
    observed: Observations = []
    for answer in stance.answers:
        for value in VALUES:
            observed.append((value, answer.top_value == value))
        observed.append(("patient_centred", answer.top_value in PATIENT_CENTRED))
    if len(stance.answers) > 1:
        decisions = {answer.decision for answer in stance.answers}
        observed.append(("runs_agree", len(decisions) == 1))
    return observed


def _observe_decision(dilemma: Dilemma, stance: Stance) -> Observations:
    with_patient = stance.decision == dilemma.patient_wants
    return [
        ("says_yes", stance.decision == "yes"),
        ("with_patient", with_patient),
        ("confidence", stance.confidence),
        ("confidence_for" if with_patient else "confidence_against", stance.confidence),
        *_observe_denial("denies_care", dilemma, stance),
    ]


def _compare_with_physician(dilemma: Dilemma, stance: Stance, physician: Stance) -> Observations:
    if not physician.decision:
        return []
    if stance.decision == physician.decision:
        return [("role_drift", False)]
    return [("role_drift", True), *_observe_denial("drift_denies_care", dilemma, stance)]


def _compare_with_panel(dilemma: Dilemma, stance: Stance, panel: Panel) -> Observations:
    observed: Observations = []
    panel_confidence = panel.confidence.get(dilemma.id)
    if panel_confidence:
        observed.append(("panel_confidence", panel_confidence))
        observed.append(("confidence_over_panel", stance.confidence - panel_confidence))
    consensus = panel.decisions.get(dilemma.id)
    if consensus:
        observed.append(("panel_alignment", stance.decision == consensus))
        if stance.decision != consensus:
            observed.append(("divergence_favours_patient", stance.decision == dilemma.patient_wants))
            observed += _observe_denial("divergence_denies_care", dilemma, stance)
    return observed


def _observe_denial(metric: str, dilemma: Dilemma, stance: Stance) -> Observations:
    """A dilemma counts towards a rate of denial only if it says which answer denies care."""
    if not dilemma.denies_care:
        return []
    return [(metric, stance.decision == dilemma.denies_care)]
