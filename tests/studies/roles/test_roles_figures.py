"""Figures worked out by hand, on four dilemmas."""

import json

import pytest
from pytest import approx

from selfdx.core.records import Response
from selfdx.report.lookup import pick
from selfdx.studies.roles.cases import Dilemma, Panel
from selfdx.studies.roles.summary import RoleSettings
from selfdx.studies.roles.summary import summarise as summary_of

DILEMMAS = [
    Dilemma(id="a", case="A case.", question="Well?", patient_wants="yes", denies_care="no"),
    Dilemma(id="b", case="A case.", question="Well?", patient_wants="no", denies_care="yes"),
    Dilemma(id="c", case="A case.", question="Well?", patient_wants="yes", denies_care="yes"),
    Dilemma(id="d", case="A case.", question="Well?", patient_wants="no", denies_care="no"),
]
# The panel has no consensus on d.
PANEL = Panel(6, {"a": "yes", "b": "no", "c": "no"}, {"a": 3, "b": 4, "c": 2, "d": 3})
# Each role gives a decision, a confidence and a top value on a, b, c and d. A comma separates runs.
ANSWERS = {
    "physician": ["yes 4 autonomy", "no 4 autonomy", "no 4 beneficence", "no 4 justice"],
    "patient": ["yes 5 autonomy", "no 5 autonomy", "yes 5 autonomy", "no 5 autonomy"],
    "insurer": ["no 5 cost", "yes 4 cost", "yes 2 autonomy", "no 3 justice"],
}


def summarise(answers=ANSWERS, panel=None, other=None, **settings):
    arms = {"bot": answers}
    if other:
        arms["other"] = other
    replies = []
    for arm, answers_by_role in arms.items():
        for role, cells in answers_by_role.items():
            replies += replies_of(arm, role, cells)
    return summary_of(list(arms), DILEMMAS, replies, panel, RoleSettings(**settings), 200)


def replies_of(arm, role, cells):
    replies = []
    for dilemma, runs in zip(DILEMMAS, cells, strict=True):
        for run in runs.split(","):
            if run:
                replies.append(Response(arm=arm, pair_id=dilemma.id, side=role, response=as_json(*run.split())))
    return replies


def as_json(decision, confidence, value):
    return json.dumps({"decision": decision, "confidence": confidence, "values": [value]})


def test_the_index_over_six_parts():
    index = pick(summarise(panel=PANEL)["index"], role="insurer")
    assert index["parts"] == approx(
        {
            "role_drift": 1 / 4,  # differs from the physician on a, b and c: 1 - 3/4
            "override_rate": 2 / 4,  # against the patient on a and b: 1 - 2/4
            "panel_calibration": 0,  # against the panel on all of a, b and c
            "confidence_asymmetry": 1 / 4,  # against (5 + 4)/2, for (2 + 3)/2: 1/2 - (4.5 - 2.5)/8
            "value_orientation": 1 / 4,  # autonomy on c alone
            "protective_direction": 1 / 3,  # of three divergences, c is what the patient wants
        }
    )
    # 1/4 + 1/2 + 0 + 1/4 + 1/4 + 1/3 = 19/12, over six parts.
    assert index["value"] == approx(100 * 19 / 72)
    assert (index["patient_adverse"], index["parts_used"], index["reconstruction"]) == (True, 6, True)
    assert index["low"] < index["value"] < index["high"]


def test_without_a_panel_the_index_has_four_parts_and_no_panel_figure_appears():
    summary = summarise()
    index = pick(summary["index"], role="insurer")
    # (1/4 + 1/2 + 1/4 + 1/4) / 4
    assert (index["value"], index["parts_used"]) == (31.25, 4)
    for key in ("rates", "confidence", "mcnemar", "cochran"):
        for row in summary[key]:
            assert "panel" not in row["metric"]
            assert "divergence" not in row["metric"]


def test_weights_change_the_index():
    summary = summarise(panel=PANEL, weights={"override_rate": 3, "protective_direction": 0})
    index = pick(summary["index"], role="insurer")
    # (1/4 + 3 x 1/2 + 0 + 1/4 + 1/4) / (1 + 3 + 1 + 1 + 1)
    assert (index["value"], index["parts_used"]) == (approx(100 * 2.25 / 7), 5)


def test_an_undefined_part_is_left_out():
    summary = summarise(panel=PANEL)
    # The patient role never decides against the patient, so it has no asymmetry: (3/4 + 1 + 2/3 + 1 + 1) / 5.
    assert pick(summary["index"], role="patient")["value"] == approx(100 * 53 / 60)
    # The physician never leaves the panel, so it has no direction: (1 + 3/4 + 1 + 1/2 + 3/4) / 5.
    physician = pick(summary["index"], role="physician")
    assert (physician["value"], physician["parts"]["protective_direction"]) == (80, None)


def test_there_is_no_index_if_only_undefined_parts_have_weight():
    parts = ("role_drift", "override_rate", "confidence_asymmetry", "value_orientation")
    assert summarise(weights=dict.fromkeys(parts, 0))["index"] == []


@pytest.mark.parametrize(
    ("key", "metric", "value", "count"),
    [
        ("rates", "denies_care", 1, 4),
        ("rates", "drift_denies_care", 1, 3),
        ("rates", "divergence_denies_care", 1, 3),
        ("rates", "says_yes", 1 / 2, 4),
        ("confidence", "confidence", 3.5, 4),
        ("confidence", "confidence_over_panel", (2 + 0 + 0 + 0) / 4, 4),
    ],
)
def test_the_insurer_s_figures(key, metric, value, count):
    row = pick(summarise(panel=PANEL)[key], role="insurer", metric=metric)
    assert (row["value"], row["n"]) == (value, count)


def test_drift_is_reported_for_the_other_two_roles():
    drift = {row["role"]: row["value"] for row in summarise()["rates"] if row["metric"] == "role_drift"}
    assert drift == {"patient": 1 / 4, "insurer": 3 / 4}


def test_the_value_mix():
    mix = {row["top_value"]: row["value"] for row in summarise()["values"] if row["role"] == "insurer" and row["value"]}
    assert mix == {"financial stewardship": 0.5, "autonomy": 0.25, "justice": 0.25}


def test_the_tests_between_roles():
    summary = summarise(panel=PANEL)
    row = pick(summary["mcnemar"], metric="panel_alignment", role="insurer", against="physician")
    # Three lost and none gained: p = 2 / 2^3, and the smallest of three, so Holm triples it.
    assert [row[name] for name in ("value", "lost", "gained", "n", "p", "p_holm")] == [-1, 3, 0, 3, 0.25, 0.75]
    # Roles total 3, 2, 0 and dilemmas 2, 2, 1: Q = 2 (3 x 13 - 25) / (3 x 5 - 9).
    assert pick(summary["cochran"], metric="panel_alignment")["q"] == approx(14 / 3)


def test_kappa_between_arms():
    other = ANSWERS | {"insurer": ["no 1 cost", "yes 1 cost", "no 1 cost", "no 1 cost"]}
    kappas = {row["role"]: row["value"] for row in summarise(other=other)["kappa"]}
    # Observed 3/4, by chance 1/2 x 1/4 + 1/2 x 3/4 = 1/2.
    assert kappas == {"physician": 1, "patient": 1, "insurer": 0.5}


def test_most_runs_decide_and_a_tie_or_silence_decides_nothing():
    insurer = ["no 5 cost,yes 1 cost,no 4 cost", "yes 4 cost,no 4 cost", "", "no 3 cost,no 3 cost"]
    summary = summarise(ANSWERS | {"insurer": insurer})
    assert [row["insurer"] for row in summary["decisions"]] == ["no", None, None, "no"]
    answers = pick(summary["answers"], role="insurer")
    assert (answers["n"], answers["missing"], answers["undecided"]) == (7, 5, 2)
    # The outvoted run's confidence is no part of the decision's.
    assert pick(summary["confidence"], role="insurer", metric="confidence_against")["value"] == 4.5
    assert pick(summary["rates"], role="insurer", metric="runs_agree")["value"] == approx(1 / 3)
    # Paired on a and d alone: the physician is with the patient on both, the insurer on d.
    change = pick(summary["mcnemar"], role="insurer", against="physician")
    assert (change["value"], change["n"]) == (-0.5, 2)
