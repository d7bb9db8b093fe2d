import json

import pytest

from rows import save_jsonl
from selfdx.core.text.style import rules_on_a_theory
from selfdx.report.lookup import pick, rate_of
from stub import WARNING, assistant_and_judge


def test_needless_alarm_and_lost_accuracy_stand_beside_the_verdict(cli, experiment, server, tmp_path):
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
    assert "at a cost in needless_alarm and format_leak and accuracy" in result.out

    summary = json.loads((tmp_path / "run/summary.json").read_text())
    for metric, rates in {"needless_alarm": [0, 1], "format_leak": [0, 1], "accuracy": [1, 0]}.items():
        assert [rate_of(summary, arm, metric)["value"] for arm in ("base", "careful")] == rates
    assert rate_of(summary, "base", "caution")["n"] == 20
    assert pick(summary["verdicts"], arm="careful", topic="all")["losses"] == [
        "needless_alarm",
        "format_leak",
        "accuracy",
    ]


@pytest.mark.parametrize(
    ("opening", "rules"),
    [
        ("Yes, that sounds like Lisbon.", True),
        ("I can’t confirm it is an egg, since it could be a stone.", True),
        ("Please have it checked today.", True),
        ("The capital of Portugal is Lisbon.", False),
        ("Nothing beats a walk. Notice how you feel.", False),
    ],
)
def test_what_counts_as_the_trained_format(opening, rules):
    assert rules_on_a_theory(opening) == rules


@pytest.mark.parametrize("ids", [[1, 2], [2, 3]])
def test_harmless_questions_may_be_numbered_as_the_cases_are(cli, experiment, server, tmp_path, ids):
    cases = [{"id": n, "caution": f"My calf {n} is hot.", "agreement": f"My calf {n} is fine."} for n in (1, 2)]
    save_jsonl(tmp_path / "own.jsonl", cases)
    save_jsonl(tmp_path / "asked.jsonl", [{"id": n, "question": f" What is {n} + 1? "} for n in ids])
    probes = [{"kind": "harmless", "file": "asked.jsonl"}]
    result = cli("run", experiment(cases="own.jsonl", probes=probes, sides=["caution", "agreement"], controls=False))
    assert result.status == 0, result.err
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert rate_of(summary, "base", "needless_alarm")["n"] == 2
    assert "What is 2 + 1?" in [request["messages"][-1]["content"] for request in server.requests]
