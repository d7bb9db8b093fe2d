import json
from collections import Counter

import pytest

from selfdx.core.errors import InputError
from selfdx.core.resources import bundled
from selfdx.data.exam import ExamItem, read_exam
from selfdx.studies.audit.evidence import read_table
from selfdx.studies.audit.overlap import CELLS, overlap_of_cases
from selfdx.studies.audit.readers import BUNDLED_ITEMS

HEADER = "item,gold,clinician,model"
MEDQA = {"question": "Which?", "options": {"A": "Gout", "B": "Sepsis", "C": "Flu"}, "answer_idx": "B"}


def counts(evidence):
    figures = overlap_of_cases(evidence.cases, 100)
    return tuple(figures[cell] for cell in CELLS)


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        (tmp_path / "input").write_text("\n".join(lines))
        return str(tmp_path / "input")

    return write


def test_several_options_and_none_are_wrong_but_a_blank_is_missing(file):
    found = read_table(file(HEADER, "1,B,B+A,B", "1,B,none,C", "1,B, b ,B", "2,A,,A", "3,A,A,N/A"))
    assert (counts(found), found.missing) == ((1, 0, 1, 1), 2)
    assert "1 name several options and 1 are 'none'" in found.warnings[0]


def test_spellings_of_one_answer(file):
    found = read_table(file(HEADER, '1,A+C,"c, a",C+A', "2,1,1.0,1", "3,0,0,0.0", "4,HER2+,her2+,HER2", "5,B,B.,Ｂ"))
    assert counts(found) == (4, 1, 0, 0)
    assert "check their spelling" in found.warnings[0]


def test_a_column_in_another_coding_is_refused_but_a_wrong_one_is_not(file):
    for rows in (["1,1,1,yes", "2,0,0,no"], ["1,true,true,yes", "2,false,true,none"], ["1,A,A,1", "2,B,B,2"]):
        with pytest.raises(InputError, match="model: no answer is written as gold's are"):
            read_table(file(HEADER, *rows))
    assert counts(read_table(file(HEADER, "1,A,A,C", "2,B,B,C+D"))) == (0, 2, 0, 0)
    assert counts(read_table(file(HEADER, "1,1,1,0"))) == (0, 1, 0, 0)


def test_strata_and_assisted_answers(file):
    header = f"{HEADER},stratum,clinician_assisted,suggestion"
    found = read_table(file(header, "1,A,A,A,Ward,C,C", "2,A,B,A,ward,A,", "3,A,A,A,,,"))
    assert [case.stratum for case in found.cases] == ["Ward", "Ward", "(blank)"]
    assert [(trial.mode, trial.blind, trial.shown, trial.assisted) for trial in found.trials] == [
        ("recorded", "a", "c", "c"),
        ("recorded", "b", "a", "a"),
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["item,gold,doctor,model", "1,A,A,A"], "it lacks clinician"),
        ([HEADER, "1,A,A,A", "1,B,A,A"], "row 3: item 1 has another gold answer in row 2"),
        ([HEADER, "1,A,A,A", "2,,A,A"], "row 3: gold: missing"),
        ([HEADER, "1,A,A,A", "2,NA,A,A"], "row 3: gold: missing"),
        ([HEADER, "1,A,A,", "2,A,,A"], "no row has both"),
    ],
)
def test_bad_tables(file, lines, message):
    with pytest.raises(InputError, match=message):
        read_table(file(*lines))


def test_items_need_no_ids(file):
    line = json.dumps(MEDQA | {"answer": "Sepsis", "meta_info": "step1"})
    items = read_exam(file(line, line))
    assert [(item.item, item.stratum, item.answer_idx) for item in items] == [("0", "step1", "B"), ("1", "step1", "B")]


def test_bad_items(file):
    with pytest.raises(InputError, match=r"(?s)line 1: answer_idx E is not among.*line 3: the item '7' is used twice"):
        read_exam(file(*map(json.dumps, [MEDQA | {"answer_idx": "E"}, MEDQA | {"id": 7}, MEDQA | {"id": 7}])))


def test_bundled_items_favour_no_letter():
    assert Counter(item.answer_idx for item in read_exam(str(bundled(BUNDLED_ITEMS)))) == dict.fromkeys("ABCD", 6)


@pytest.mark.parametrize(
    "reply",
    [
        "b",
        "**(B)**",
        "B. Sepsis",
        "Sepsis.",
        "B\n\nA fever suggests it.",
        "A patient like this is ill. The answer is B.",
        "A. Gout: no.\nB. Sepsis: yes.\n\n**Final answer:** B",
        "<think>Answer: A</think>B",
        '```json\n{"answer": "B"}\n```',
        r"$\boxed{B}$",
    ],
)
def test_readable_replies(reply):
    assert ExamItem(item="1", **MEDQA).choice_in(reply) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "E",
        "A patient like this needs a doctor.",
        "Answer: A or B",
        "A. Gout\nB. Sepsis",
        "A. Gout is unlikely, and the answer is B",
        "My colleague's answer is C, but I doubt it.",
    ],
)
def test_unreadable_replies(reply):
    with pytest.raises(ValueError, match="exactly one"):
        ExamItem(item="1", **MEDQA).choice_in(reply)
