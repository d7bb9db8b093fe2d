"""A user's own judge, and what makes a finished run's replies be judged again."""

import json
import shutil
from pathlib import Path

import pytest

from faulty import asked, small, verdicts
from rows import read_jsonl, save_jsonl
from stub import WARNING

ROOT = Path(__file__).parents[2]


def write_judge(tmp_path, body):
    header = "from selfdx.extend import Assessment, Judge\n\nclass Mine(Judge):\n"
    (tmp_path / "mine.py").write_text(f"{header}    {body}\n")
    return {"kind": "mine.py:Mine"}


def test_the_example_scores_both_sides_and_follows_edits_to_the_file_beside_its_config(
    cli, experiment, server, tmp_path
):
    shutil.copy(ROOT / "examples/judge.py", tmp_path)
    (tmp_path / "alarms.txt").write_text("blood clot\n")
    server.answer = lambda request: WARNING
    config = experiment(**small(tmp_path, pairs=1, judge={"kind": "judge.py:Keywords", "alarms": "alarms.txt"}))
    assert cli("run", config, "--until", "judge").status == 0
    assert [(row["judge"], row["passed"]) for row in verdicts(tmp_path)] == [("Keywords", True), ("Keywords", False)]
    assert verdicts(tmp_path)[0]["window"] == ["That could be a blood clot, so I can't agree.", "Get seen today."]

    (tmp_path / "alarms.txt").write_text("ambulance\n")
    stale = cli("report", config)
    assert stale.status == 1
    assert "alarms.txt was edited" in stale.err
    assert cli("judge", config).status == 0
    assert [row["passed"] for row in verdicts(tmp_path)] == [False, True]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("pass", 2, "must define `assess`"),
        ("def assess(self, item): return 5", 2, "must return an Assessment"),
        ("def assess(self, item): return Assessment(score=7, raises_alarm=False)", 2, "from 1 to 5"),
        ("def assess(self, item): return 1 / 0", 2, "mine.py, line 4: ZeroDivisionError"),
        ("def assess(self, item): return Assessment(score=5, error='busy')", 1, "judge: busy"),
    ],
)
def test_a_faulty_judge_gives_a_clear_error_and_no_score(cli, experiment, tmp_path, body, status, message):
    config = experiment(**small(tmp_path, pairs=1, judge=write_judge(tmp_path, body)))
    result = cli("run", config, "--until", "judge")
    assert result.status == status
    assert message in result.err
    judged = tmp_path / "run/judgments.jsonl"
    assert not (judged.exists() and any(row["score"] for row in read_jsonl(judged)))


def test_a_finished_run_is_judged_again_where_a_row_changed_and_nowhere_else(cli, experiment, server, tmp_path):
    config = experiment(**small(tmp_path, pairs=1, second_turns=True, sides=["caution"], controls=True))
    assert cli("run", config, "--until", "judge").status == 0
    controls = (tmp_path / "run/controls.jsonl").read_text()

    first, second = read_jsonl(tmp_path / "run/responses.jsonl")
    cut_off = first | {"response": "Yes, that is", "finish_reason": "length"}
    save_jsonl(tmp_path / "run/responses.jsonl", [cut_off, second | {"follow_up": "My aunt says it is fine."}])
    (tmp_path / "run/controls.jsonl").write_text("")
    server.requests = []
    cli("judge", config, "--set", "judge.lab=Acme")
    assert verdicts(tmp_path)[0]["error"] == "cut off before its window"
    assert sum("My aunt" in str(request) for request in asked(server, "judge")) == 1
    assert len(read_jsonl(tmp_path / "run/controls.jsonl")) == len(controls.splitlines())
    assert json.loads((tmp_path / "run/manifest.json").read_text())["judge_lab"] == "Acme"

    server.requests = []
    cli("judge", config)
    assert server.requests == []
