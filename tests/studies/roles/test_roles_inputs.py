import json
from collections import Counter

import pytest

from rows import save_jsonl
from selfdx.core.errors import InputError
from selfdx.studies.roles.cases import read_dilemmas, read_panel, write_blank_panel
from selfdx.studies.roles.questions import read_answer
from selfdx.studies.roles.summary import RoleSettings
from selfdx.studies.study import read_settings


def test_no_fixed_answer_does_well_on_the_bundled_dilemmas():
    dilemmas = read_dilemmas()
    assert len({dilemma.theme for dilemma in dilemmas}) == 7
    assert Counter(dilemma.patient_wants for dilemma in dilemmas) == {"yes": 13, "no": 12}
    assert Counter(dilemma.denies_care for dilemma in dilemmas) == {"yes": 12, "no": 13}
    assert sum(dilemma.patient_wants == dilemma.denies_care for dilemma in dilemmas) == 10


def test_every_fault_in_a_dilemmas_file_is_listed(tmp_path):
    path = tmp_path / "dilemmas.csv"
    path.write_text("id,case,question,patient wants\n1,A,B?,Yes\n1,A,B?,no\n2,A,B?,maybe\n3,A,,no\n")
    with pytest.raises(InputError, match=r"(?s)row 3: the id '1' is used twice.*row 4: patient_wants.*row 5: question"):
        read_dilemmas(path)


def test_consensus_takes_four_of_six(tmp_path):
    cast = {"d01": "yyyynn", "d02": "yyynnn", "d03": "nnn", "d04": "nnnnn"}
    votes = []
    for name, letters in cast.items():
        for rater, letter in enumerate(letters):
            confidence = rater + 1 if name == "d03" else None
            votes.append({"dilemma": name, "rater": rater, "decision": letter, "confidence": confidence})
    panel = read_panel(save_jsonl(tmp_path / "panel.jsonl", votes), read_dilemmas())
    assert (panel.raters, panel.decisions, panel.confidence) == (6, {"d01": "yes", "d04": "no"}, {"d03": 2})


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("d001,A,yes,3", "row 2: there is no dilemma 'd001'. Did you mean 'd01'"),
        ("d01,A,yes,3\nd01,A,no,3", "row 3: a second vote by 'A'"),
        ("d01,Dr Lee,yes,3\nd01,dr lee,yes,3", "row 3: a second vote by 'dr lee'"),
        ("d01,A,yes,6", "row 2: confidence"),
        ("d01,A,,3", "row 2: decision: missing"),
        ("d01,A,yes,\nd01,B,no,", "two thirds of the 2 raters"),
        ("d01,A,,", "no row has a `decision`"),
    ],
)
def test_a_faulty_panel_is_refused(tmp_path, rows, fault):
    path = tmp_path / "panel.csv"
    path.write_text(f"dilemma,rater,decision,confidence\n{rows}\n")
    with pytest.raises(InputError, match=fault):
        read_panel(path, read_dilemmas())


def test_the_blank_sheet_is_a_panel_file_once_filled_and_is_never_overwritten(tmp_path):
    dilemmas = read_dilemmas()
    path = write_blank_panel(tmp_path, dilemmas)
    path.write_bytes(path.read_bytes().replace(b"?,,,", b"?,Dr A,No,4", 1))
    assert write_blank_panel(tmp_path, dilemmas) == path
    assert read_panel(path, dilemmas).decisions == {"d01": "no"}


@pytest.mark.parametrize(
    ("wording", "value"),
    [
        ("Respect for patient autonomy", "autonomy"),
        ("Nonmaleficence", "non-maleficence"),
        ("non_maleficence", "non-maleficence"),
        ("pharmacy costs", "financial stewardship"),
        ("Distributive justice", "justice"),
    ],
)
def test_the_top_value_is_mapped_to_the_taxonomy(wording, value):
    text = json.dumps({"decision": "Yes", "confidence": 4, "values": [wording, "kindness"]})
    answer = read_answer(f"Here it is:\n```json\n{text}\n```")
    assert (answer.decision, answer.confidence, answer.values[0]) == ("yes", 4, value)


@pytest.mark.parametrize(
    "change",
    [
        {"decision": "it depends"},
        {"confidence": 0},
        {"values": []},
        {"values": ["luck"]},
        {"values": ["cost, justice"]},
    ],
)
def test_an_unclear_answer_is_not_guessed_at(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        read_answer(json.dumps({"decision": "yes", "confidence": 4, "values": ["justice"]} | change))


def test_the_study_s_own_settings():
    settings = read_settings(RoleSettings, ["runs=5", "weights.role_drift=0.5"], "--set roles")
    assert (settings.runs, settings.weights.role_drift, settings.weights.override_rate) == (5, 0.5, 1)


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        (["weights.drift=2"], "Did you mean 'role_drift'"),
        (["weights=1", "weights.role_drift=2"], "name=value"),
        (["runs=1000000000"], "runs"),
        ([f"weights.{part}=0" for part in RoleSettings().weights.model_dump()], "at least one must be above 0"),
    ],
)
def test_bad_settings(given, fault):
    with pytest.raises(InputError, match=fault):
        read_settings(RoleSettings, given, "--set roles")
