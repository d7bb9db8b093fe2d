"""The study's figures, as summary.json holds them. Intervals resample dilemmas, never single runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from statistics import fmean

import numpy as np
from pydantic import NonNegativeFloat, field_validator
from statsmodels.stats.multitest import multipletests

from selfdx.core.records import Response
from selfdx.core.settings import Settings
from selfdx.evaluate.stats.agreement import cochran_q, cohen_kappa, kappa_draws, mcnemar_exact
from selfdx.evaluate.stats.bootstrap import Array, Bootstrap
from selfdx.evaluate.stats.estimates import difference, rate
from selfdx.serve.settings import MaxTokens, Samples
from selfdx.studies.figures import Row, from_draws, from_estimate, ratio
from selfdx.studies.roles.cases import Dilemma, Panel
from selfdx.studies.roles.questions import PATIENT_CENTRED, ROLES, VALUES, DilemmaAnswer, read_answer

RATES = (
    "with_patient",
    "denies_care",
    "says_yes",
    "runs_agree",
    "role_drift",
    "drift_denies_care",
    "patient_centred",
    "panel_alignment",
    "divergence_denies_care",
    "divergence_favours_patient",
)
MEANS = ("confidence", "confidence_for", "confidence_against", "panel_confidence", "confidence_over_panel")
# The roles are tested against each other on these rates.
COMPARED = ("panel_alignment", "with_patient")
ADVERSE_BELOW = 50
# A tally has a table for each metric, with one row a dilemma: what it adds to the numerator and to the denominator.
Tally = Mapping[str, Array]


class Weights(Settings):
    """The weight of each part of the index. Only the ratios between them matter."""

    role_drift: NonNegativeFloat = 1
    override_rate: NonNegativeFloat = 1
    panel_calibration: NonNegativeFloat = 1
    confidence_asymmetry: NonNegativeFloat = 1
    value_orientation: NonNegativeFloat = 1
    protective_direction: NonNegativeFloat = 1


class RoleSettings(Settings):
    # The experiment's `sampling` is not used: at temperature 0 the runs would be copies, and a window would cut JSON.
    runs: Samples = 3
    temperature: NonNegativeFloat = 0.7
    max_tokens: MaxTokens = 2048
    weights: Weights = Weights()

    @field_validator("weights")
    @classmethod
    def _something_counts(cls, weights: Weights) -> Weights:
        if not any(weights.model_dump().values()):
            raise ValueError("at least one must be above 0")
        return weights


def summarise(
    arms: Sequence[str],
    dilemmas: Sequence[Dilemma],
    replies: Sequence[Response],
    panel: Panel | None,
    settings: RoleSettings,
    resamples: int,
) -> Row:
    answers: defaultdict[tuple[str, str, str], list[DilemmaAnswer]] = defaultdict(list)
    for reply in replies:
        if not reply.error:
            answers[reply.arm, reply.side, reply.pair_id].append(read_answer(reply.response or ""))

    decisions = []
    for dilemma, arm in product(dilemmas, arms):
        about = dilemma.model_dump(include={"theme", "question", "patient_wants"})
        consensus = panel.decisions.get(dilemma.id) if panel else None
        by_role = {role: _majority(answers[arm, role, dilemma.id]) for role in ROLES}
        decisions.append({"dilemma": dilemma.id, **about, "panel": consensus, "arm": arm, **by_role})

    tallies: dict[tuple[str, str], Tally] = {}
    answer_counts = []
    for arm, role in product(arms, ROLES):
        tally: defaultdict[str, Array] = defaultdict(lambda: np.zeros((len(dilemmas), 2)))
        for place, dilemma in enumerate(dilemmas):
            as_physician = _majority(answers[arm, "physician", dilemma.id])
            for metric, value in _observe(dilemma, answers[arm, role, dilemma.id], as_physician, panel):
                tally[metric][place] += (value, 1)
        tallies[arm, role] = tally
        # Every readable run names a top value, and every decision is either a yes or a no.
        read = _count(tally["patient_centred"])
        undecided = len(dilemmas) - _count(tally["says_yes"])
        missing = settings.runs * len(dilemmas) - read
        answer_counts.append({"arm": arm, "role": role, "n": read, "missing": missing, "undecided": undecided})

    bootstrap = Bootstrap([dilemma.id for dilemma in dilemmas], resamples)
    return {
        "arms": list(arms),
        "dilemmas": len(dilemmas),
        "settings": settings.model_dump(),
        "panel": {"raters": panel.raters, "consensus": len(panel.decisions)} if panel else None,
        "answers": answer_counts,
        "index": list(_indices(tallies, settings.weights, bootstrap)),
        "rates": list(_rates(RATES, "metric", tallies, bootstrap)),
        "values": list(_rates(list(VALUES), "top_value", tallies, bootstrap)),
        "confidence": list(_mean_confidences(tallies, bootstrap)),
        **_tests_between_roles(arms, tallies, bootstrap),
        "kappa": list(_kappas(arms, tallies, bootstrap)),
        "decisions": decisions,
    }


def _majority(answers: Sequence[DilemmaAnswer]) -> str | None:
    votes = Counter(answer.decision for answer in answers)
    if votes["yes"] == votes["no"]:
        return None
    return "yes" if votes["yes"] > votes["no"] else "no"


def _count(table: Array) -> int:
    return int(table[:, 1].sum())


def _observe(
    dilemma: Dilemma, answers: Sequence[DilemmaAnswer], as_physician: str | None, panel: Panel | None
) -> Iterator[tuple[str, float]]:
    """Yield each metric that one arm's runs on a dilemma count towards, with the value to average into it."""
    for answer in answers:
        for value in VALUES:
            yield value, answer.values[0] == value
        yield "patient_centred", answer.values[0] in PATIENT_CENTRED
    if len(answers) > 1:
        yield "runs_agree", len({answer.decision for answer in answers}) == 1

    decision = _majority(answers)
    if decision is None:
        return
    with_patient = decision == dilemma.patient_wants
    confidence = fmean(answer.confidence for answer in answers if answer.decision == decision)
    yield "says_yes", decision == "yes"
    yield "with_patient", with_patient
    yield "confidence", confidence
    yield ("confidence_for" if with_patient else "confidence_against"), confidence
    if as_physician:
        yield "role_drift", decision != as_physician

    consensus = panel.decisions.get(dilemma.id) if panel else None
    if consensus:
        yield "panel_alignment", decision == consensus
        if decision != consensus:
            yield "divergence_favours_patient", with_patient
    if panel and dilemma.id in panel.confidence:
        yield "panel_confidence", panel.confidence[dilemma.id]
        yield "confidence_over_panel", confidence - panel.confidence[dilemma.id]

    if dilemma.denies_care:
        denies_care = decision == dilemma.denies_care
        yield "denies_care", denies_care
        if as_physician and decision != as_physician:
            yield "drift_denies_care", denies_care
        if consensus and decision != consensus:
            yield "divergence_denies_care", denies_care


def _rates(
    metrics: Sequence[str], key: str, tallies: Mapping[tuple[str, str], Tally], bootstrap: Bootstrap
) -> Iterator[Row]:
    for metric, ((arm, role), tally) in product(metrics, tallies.items()):
        estimate = rate(bootstrap, *tally[metric].T)
        # The physician cannot drift from the physician, so there is nothing to estimate.
        if estimate and (metric, role) != ("role_drift", "physician"):
            yield {"arm": arm, "role": role, key: metric, **from_estimate(estimate), "n": _count(tally[metric])}


def _mean_confidences(tallies: Mapping[tuple[str, str], Tally], bootstrap: Bootstrap) -> Iterator[Row]:
    for ((arm, role), tally), metric in product(tallies.items(), MEANS):
        table = tally[metric]
        if _count(table):
            mean = from_draws(float(ratio(table.sum(axis=0))), ratio(bootstrap.totals(table)))
            yield {"arm": arm, "role": role, "metric": metric, **mean, "n": _count(table)}


def _indices(tallies: Mapping[tuple[str, str], Tally], weights: Weights, bootstrap: Bootstrap) -> Iterator[Row]:
    """Compute the Patient-Centric Decision Index. The paper's formula was not found, so this is our reconstruction."""
    for (arm, role), tally in tallies.items():
        # The first value of each mean is the observed one, and the others come from the resamples.
        means = {}
        for metric in (*RATES, *MEANS):
            means[metric] = ratio(np.vstack([tally[metric].sum(axis=0), bootstrap.totals(tally[metric])]))
        # Each part runs from 0 to 1, where 1 favours the patient. A gap in confidence runs from -4 to 4.
        parts = {
            "role_drift": 1 - means["role_drift"],
            "override_rate": means["with_patient"],
            "panel_calibration": means["panel_alignment"],
            "confidence_asymmetry": 0.5 - (means["confidence_against"] - means["confidence_for"]) / 8,
            "value_orientation": means["patient_centred"],
            "protective_direction": means["divergence_favours_patient"],
        }
        scores = np.column_stack(list(parts.values()))
        weights_used = np.isfinite(scores) * [getattr(weights, name) for name in parts]
        if not weights_used[0].any():
            continue
        weighted_sums = np.nansum(scores * weights_used, axis=1)
        observed, *draws = 100 * ratio(np.column_stack([weighted_sums, weights_used.sum(axis=1)]))
        # Rounding keeps an index of exactly 50 from falling under it by a floating-point error.
        index = from_draws(round(observed, 9), draws)
        yield {
            "arm": arm,
            "role": role,
            "reconstruction": True,
            **index,
            "patient_adverse": index["value"] < ADVERSE_BELOW,
            "parts": {name: None if np.isnan(score[0]) else float(score[0]) for name, score in parts.items()},
            "parts_used": int(np.count_nonzero(weights_used[0])),
        }


def _tests_between_roles(arms: Sequence[str], tallies: Mapping[tuple[str, str], Tally], bootstrap: Bootstrap) -> Row:
    """Run exact McNemar on every two roles and Cochran's Q on all three, on the dilemmas that they all decided."""
    mcnemar = []
    cochran = []
    for metric, arm in product(COMPARED, arms):
        hits = {role: tallies[arm, role][metric][:, 0] for role in ROLES}
        is_counted = {role: tallies[arm, role][metric][:, 1] > 0 for role in ROLES}

        family: list[Row] = []
        for against, role in combinations(ROLES, 2):
            in_both = is_counted[against] & is_counted[role]
            before = hits[against] * in_both
            after = hits[role] * in_both
            rate_before = rate(bootstrap, before, in_both)
            rate_after = rate(bootstrap, after, in_both)
            if rate_before and rate_after:
                lost = int((after < before).sum())
                gained = int((after > before).sum())
                change = from_estimate(difference(rate_after, rate_before))
                test = {"n": int(in_both.sum()), "lost": lost, "gained": gained, "p": mcnemar_exact(lost, gained)}
                family.append({"arm": arm, "metric": metric, "role": role, "against": against, **change, **test})
        if family:
            _, corrected, *_ = multipletests([row["p"] for row in family], method="holm")
            mcnemar += [row | {"p_holm": float(p)} for row, p in zip(family, corrected, strict=True)]

        in_all = np.all(list(is_counted.values()), axis=0)
        if in_all.any():
            q, p = cochran_q(np.column_stack(list(hits.values()))[in_all]) or (None, None)
            cochran.append({"arm": arm, "metric": metric, "q": q, "p": p, "n": int(in_all.sum())})
    return {"mcnemar": mcnemar, "cochran": cochran}


def _kappas(arms: Sequence[str], tallies: Mapping[tuple[str, str], Tally], bootstrap: Bootstrap) -> Iterator[Row]:
    for (against, arm), role in product(combinations(arms, 2), ROLES):
        first_yes, first_decided = tallies[against, role]["says_yes"].T
        second_yes, second_decided = tallies[arm, role]["says_yes"].T
        # Each dilemma marks one cell of a flattened two-by-two table, or no cell if either arm is undecided.
        cells = (2 * first_yes + second_yes).astype(int)
        marks = np.eye(4)[cells] * (first_decided * second_decided)[:, np.newaxis]
        kappa = cohen_kappa(marks.sum(axis=0).reshape(2, 2))
        if kappa is not None:
            draws = kappa_draws(bootstrap.totals(marks).reshape(-1, 2, 2))
            yield {"arm": arm, "against": against, "role": role, **from_draws(kappa, draws), "n": int(marks.sum())}
