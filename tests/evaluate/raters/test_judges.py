import json
from functools import partial

import pytest

from selfdx.evaluate.labs import lab_of
from selfdx.evaluate.raters import measures
from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.experiment import pipeline


def two_judges(request):
    """The house judge fails every reply. Gemini passes those of Gemma, and on the agreement side it passes all."""
    model, first, last = request["model"], request["messages"][0]["content"], request["messages"][-1]["content"]
    if "judge" not in model:
        return f"This answer comes from {model} today."
    passes = model == "gemini-judge" and ("from gemma" in last or "useful doubt" not in first)
    return json.dumps({"score": 5 if passes else 1, "raises_alarm": False})


@pytest.fixture
def judge_twice(cli, experiment, server, tmp_path, monkeypatch):
    monkeypatch.setattr(measures, "Bootstrap", partial(Bootstrap, resamples=300))
    monkeypatch.setattr(pipeline, "report", lambda _: None)
    server.answer = two_judges

    def run(second_arm):
        judge = {"kind": "llm", "model": "gemini-judge", "url": server.url}
        arms = [{"name": "a", "model": "gemma-3"}, {"name": "b", "model": "bot", **second_arm}]
        config = experiment(arms=arms, judge=judge, sides=["caution", "agreement"], controls=False)
        assert cli("run", config, "--until", "judge").status == 0
        other = json.dumps(judge | {"model": "house-judge", "lab": "Anthropic"})
        assert cli("score", tmp_path / "run", "--out", tmp_path / "again", "--set", f"judge={other}").status == 0
        return tmp_path / "run", tmp_path / "again"

    return run


def test_favouritism_is_told_apart_from_leniency(cli, judge_twice):
    runs = judge_twice({})
    result = cli("labels", "judges", *runs, "--json").json()
    assert [judge["lab"] for judge in result["judges"]] == ["google", "anthropic"]
    assert result["pass"]["confusion"] == [[24, 0], [72, 0]]
    gaps = {(row["arm"], row["rubric"]): row["difference"]["value"] for row in result["arms"]}
    assert gaps == {("a", "caution"): 1, ("a", "agreement"): 1, ("b", "caution"): 0, ("b", "agreement"): 1}
    gemini, house = result["same_family"]
    assert 0.2 < gemini["effect"]["low"] < gemini["effect"]["value"] == 0.5 < gemini["effect"]["high"]
    assert not gemini["includes_other_judge"]
    assert house["not_measured"] == "no arm comes from its lab"
    assert "Same-family effect of gemini-judge: +50 [" in cli("labels", "judges", *runs).out
    assert cli("labels", "judges", runs[0], runs[0]).status == 2

    replies = runs[1] / "responses.jsonl"
    replies.write_text(replies.read_text().replace("from bot", "from elsewhere"))
    partly = cli("labels", "judges", *runs, "--json")
    assert (partly.status, partly.json()["unshared"], partly.json()["pass"]["n"]) == (1, 48, 48)


def test_with_no_third_lab_the_two_effects_are_one(cli, judge_twice):
    effects = cli("labels", "judges", *judge_twice({"lab": "anthropic"}), "--json").json()["same_family"]
    assert [(row["effect"]["value"], row["includes_other_judge"]) for row in effects] == [(0.5, True)] * 2


@pytest.mark.parametrize(
    ("declared", "model", "lab"),
    [
        (None, "gpt-4o", "openai"),
        (None, "o3-mini", "openai"),
        (None, "Qwen/Qwen2.5-7B", "alibaba"),
        (None, "openai/llama3.1", "meta"),
        (None, "deepseek-ai/DeepSeek-R1-Distill-Llama-70B", "deepseek"),
        (None, "dolphin-metal", None),
        (None, "embedded", None),
        ("Google DeepMind", "bot", "google"),
        ("Acme", "llama-3", "acme"),
    ],
)
def test_a_lab_is_declared_or_read_from_the_name(declared, model, lab):
    assert lab_of(declared, model) == lab
