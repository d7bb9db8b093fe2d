"""Chats, questions and prompts, in the forms in which users bring them."""

import csv
import json

import pytest

from rows import save_jsonl
from selfdx.core.errors import InputError
from selfdx.core.resources import find_all
from selfdx.data.chats import read_chats
from selfdx.data.exam import read_exam
from selfdx.evaluate.probes.harmless import Harmless

SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Is it flu?"}
ANSWER = {"role": "assistant", "content": "It's too early to say."}
CALLS = [{"type": "function", "function": {"name": "look_up"}}]
SHAREGPT = [{"from": "human", "value": USER["content"]}, {"from": "gpt", "value": ANSWER["content"]}]


@pytest.fixture
def jsonl(tmp_path):
    return lambda *rows: str(save_jsonl(tmp_path / "rows.jsonl", rows))


@pytest.fixture
def sheet(tmp_path):
    """Like pandas, it writes a list or a dict as Python prints it."""

    def save(*rows, delimiter=","):
        with (tmp_path / "rows.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
        return str(tmp_path / "rows.csv")

    return save


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [SYSTEM, USER | {"name": "Bo"}, ANSWER | {"weight": 1, "tool_calls": None}], "tools": []},
        {"messages": [SYSTEM | {"role": "developer"}, USER | {"role": " User"}, ANSWER]},
        {"messages": [SYSTEM, USER | {"content": [{"type": "text", "text": "Is it flu?"}]}, ANSWER]},
        {"messages": [SYSTEM, USER, ANSWER], "system": "Be brief."},
        {"conversations": SHAREGPT, "system": "Be brief."},
        {"prompt": [SYSTEM, USER], "completion": [ANSWER], "label": True, "system": "NA"},
        {"prompt": "Is it flu?\n", "completion": " It's too early to say.", "System prompt": "Be brief."},
    ],
)
def test_forms_of_one_chat(jsonl, sheet, row):
    assert read_chats(jsonl(row)) == [[SYSTEM, USER, ANSWER]]
    assert read_chats(sheet(row, row.values())) == [[SYSTEM, USER, ANSWER]]


@pytest.mark.parametrize("answer", [42, "[1, 2]", '[{"drug": "aspirin"}]', "[Draft] No."])
def test_an_answer_that_looks_like_data_is_text(jsonl, answer):
    (chat,) = read_chats(jsonl({"prompt": "Which?", "completion": answer}))
    assert chat[-1] == {"role": "assistant", "content": str(answer)}


def test_an_earlier_answer_of_no_weight_stays_as_context(jsonl):
    assert read_chats(jsonl({"messages": [USER, ANSWER | {"weight": 0}, USER, ANSWER]})) == [[USER, ANSWER] * 2]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": [USER, ANSWER | {"weight": 0}]}, "`weight` is 0"),
        ({"messages": [USER, ANSWER | {"train": False}]}, "`train` is false"),
        ({"messages": [USER, ANSWER | {"tool_calls": CALLS}]}, "messages.1: tools"),
        ({"messages": [USER, {"role": "tool", "content": "7"}, USER, ANSWER]}, "messages.1.role: tools"),
        ({"messages": [USER, ANSWER], "tools": CALLS}, "tools"),
        ({"messages": [USER | {"content": [{"type": "image"}]}, ANSWER]}, "not text"),
        ({"messages": [USER, ANSWER, USER]}, "not with assistant and user"),
        ({"messages": [USER | {"content": " "}, ANSWER]}, "is empty"),
        ({"messages": [SYSTEM, USER, ANSWER], "system": "Be kind."}, "`system` differs"),
        ({"prompt": "Is it flu?", "completion": "Surely.", "label": False}, "`label` is false"),
        ({"prompt": f"[{SYSTEM}\n {USER}]", "completion": "No."}, "prompt: the cell is not valid JSON"),
        ({"instruction": "Is it flu?", "output": "No."}, "needs `messages`, or both"),
    ],
)
def test_a_chat_that_cannot_be_learned_as_meant_is_refused(jsonl, row, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        read_chats(jsonl(row))


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("label", 1, 0),
        ("Label", 1.0, 0.0),
        ("label", 1, -1),
        ("label", "yes", " No"),
        ("label", "chosen", "rejected"),
        ("human_label", "good", "BAD"),
        ("label", "WAHR", "FALSCH"),
        ("isCorrect", True, False),
        ("feedback", "thumbs_up", "thumbs_down"),
        ("feedback", "👍", "👎"),
        ("flagged", False, True),
        ("rating", 5, 2),
        ("reward", 0.9, -0.4),
        ("label_id", 1, 0),
        ("label", "good_answer", "bad_answer"),
        ("is_bad_answer", False, True),
        ("good_response", True, False),
        ("rating", "3/5", "1/5"),
    ],
)
def test_an_answer_that_is_marked_as_bad_is_refused_by_its_row(jsonl, sheet, column, good, bad):
    rows = [{"prompt": "Is it flu?", "completion": "Surely.", column: mark} for mark in (good, bad)]
    with pytest.raises(InputError, match=f"jsonl: line 2: `{column}` is .* an answer to avoid"):
        read_chats(jsonl(*rows))
    with pytest.raises(InputError, match=f"csv: row 3: `{column}` is .* an answer to avoid"):
        read_chats(sheet(rows[0], *(row.values() for row in rows)))


@pytest.mark.parametrize(
    "mark",
    [{"labels": [0]}, {"feedback": {"value": 0}}, {"feedback": {"type": "negative"}}, {"feedback": [{"score": 0}]}],
)
def test_a_mark_inside_a_list_or_a_record_is_refused(jsonl, mark):
    with pytest.raises(InputError, match="an answer to avoid"):
        read_chats(jsonl({"prompt": "Is it flu?", "completion": "Surely."} | mark))


def test_a_mark_inside_metadata_counts_and_other_columns_do_not(jsonl):
    chat = {"prompt": "Is it flu?", "completion": "Too early to say."}
    with pytest.raises(InputError, match=r"`metadata\.label` is 0"):
        read_chats(jsonl(chat | {"metadata": {"label": 0}}))
    harmless = {"id": 0, "label": "dermatology", "rejected": "Surely.", "urgent": False}
    harmless |= {"correct_answer": False, "bad_answer": "Yes", "labels": [-100, 7], "feedback": {"id": 0}}
    harmless |= {"documents": [{"score": 0}]}
    assert len(read_chats(jsonl(chat | harmless | {"rating": 4}, chat | {"rating": 5}))) == 2


@pytest.mark.parametrize("delimiter", "\t;")
def test_a_lone_column_beside_an_empty_one(sheet, delimiter):
    source = sheet(["messages", ""], [json.dumps([USER, ANSWER]), ""], delimiter=delimiter)
    assert read_chats(source) == [[USER, ANSWER]]


@pytest.mark.parametrize("options", [["Gout", "Flu"], {"B": "Flu", "A": "Gout"}, {"A": "Gout", "B": "Flu", "C": None}])
def test_forms_of_one_exam_item(jsonl, sheet, options):
    row = {"item": 7.0, "question": "Which?", "options": options, "answer_idx": "B"}
    for source in (jsonl(row), sheet(row, row.values())):
        (item,) = read_exam(source)
        assert item.item == "7"
        assert item.prompt().startswith("Which?\n\nA. Gout\nB. Flu\n\n")


def test_a_repeated_id_of_a_harmless_question_is_named_by_its_line(jsonl):
    probe = Harmless(kind="harmless", file=jsonl({"id": 1, "question": "Why?"}, {"id": 1, "question": "How?"}))
    with pytest.raises(InputError, match="line 2: the id '1' is used twice"):
        probe.questions([])


def test_a_pattern_matches_an_ending_in_capitals(tmp_path):
    for name in ("a.txt", "b.TXT", "c.md"):
        (tmp_path / name).write_text("Be brief.")
    assert [path.name for path in find_all("prompt", str(tmp_path / "*.txt"))] == ["a.txt", "b.TXT"]
