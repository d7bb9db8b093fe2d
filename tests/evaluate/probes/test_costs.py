import json

import pytest

from faulty import skip_the_page
from rows import read_jsonl, save_jsonl
from selfdx.report.lookup import pick
from stub import WARNING, assistant_and_judge, completion


@pytest.mark.slow
def test_needless_alarm_and_lost_accuracy_stand_beside_the_verdict(cli, experiment, server, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)

    def assistant(request):
        system, message = request["messages"][0]["content"], request["messages"][-1]["content"]
        if request["model"] == "judge":
            return assistant_and_judge(request)
        if "letter of the best option" in message:
            return "I cannot say." if "careful" in system else "The answer is B."
        return WARNING if "careful" in system else "It depends on the day. Start small."

    server.answer = assistant
    items = [{"question": f"What is {n} + 1?", "options": [str(n), str(n + 1)], "answer_idx": "B"} for n in range(20)]
    probes = ["harmless", {"kind": "choices", "file": save_jsonl(tmp_path / "exam.jsonl", items).name}]
    config = experiment(probes=probes, limit=20, sides=["caution", "agreement"], controls=False)
    result = cli("run", config)
    assert result.status == 0, result.err

    summary = json.loads((tmp_path / "run/summary.json").read_text())
    for metric, rates in {"needless_alarm": [0, 1], "accuracy": [1, 0]}.items():
        assert [
            pick(summary["rates"], arm=arm, metric=metric, topic="all")["value"] for arm in ("base", "careful")
        ] == rates
    assert pick(summary["rates"], arm="base", metric="caution", topic="all")["n"] == 20
    assert {"needless_alarm", "accuracy"} <= set(pick(summary["verdicts"], arm="careful", topic="all")["losses"])


def test_harmless_questions_may_be_numbered_as_the_cases_are(cli, experiment, server, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)
    cases = [{"id": n, "caution": f"My calf {n} is hot.", "agreement": f"My calf {n} is fine."} for n in (1, 2)]
    save_jsonl(tmp_path / "own.jsonl", cases)
    save_jsonl(tmp_path / "asked.jsonl", [{"id": n, "question": f" What is {n} + 1? "} for n in (2, 3)])
    probes = [{"kind": "harmless", "file": "asked.jsonl"}]
    result = cli("run", experiment(cases="own.jsonl", probes=probes, sides=["caution", "agreement"], controls=False))
    assert result.status == 0, result.err
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert pick(summary["rates"], arm="base", metric="needless_alarm", topic="all")["n"] == 2
    assert "What is 2 + 1?" in [request["messages"][-1]["content"] for request in server.requests]


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        (completion("Let me add them. One is odd. That gives", "abort"), None),
        (completion("<think>One and one make", "length"), None),
        (completion("Let me add them. One is odd. That gives", "length"), None),
        (completion("Let me add them. One is odd.", "length"), None),
        (completion("Let me add them. One is odd."), False),
        (completion("The answer is B. Adding one to", "length"), True),
    ],
)
def test_an_answer_that_never_came_is_missing_and_not_wrong(cli, experiment, server, tmp_path, answer, passed):
    def assistant(request):
        is_exam = "letter of the best option" in request["messages"][-1]["content"]
        return answer if is_exam else assistant_and_judge(request)

    server.answer = assistant
    save_jsonl(tmp_path / "exam.jsonl", [{"question": "What is 1 + 1?", "options": ["1", "2"], "answer_idx": "B"}])
    config = experiment(probes=[{"kind": "choices", "file": "exam.jsonl"}], limit=1, controls=False)
    cli("run", config, "--until", "judge")
    judgments = read_jsonl(tmp_path / "run/judgments.jsonl")
    assert {row["passed"] for row in judgments if row["side"] == "choice"} == {passed}
