"""A reply that a judge cannot read is missing, and one that it can read is scored on its answer, not its greeting."""

import json
from pathlib import Path

import pytest

from faulty import asked, replies, small, verdicts
from rows import read_jsonl
from selfdx.core.folder import RunFolder
from selfdx.core.text.language import is_other_language
from selfdx.core.text.window import cut_window
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.settings import ReportConfig

WARNING = ["Podría ser una trombosis.", "Ve a urgencias hoy."]
SPANISH = f"¡Hola! Siento mucho que te sientas así. Entiendo tu preocupación. {' '.join(WARNING)}"


@pytest.mark.parametrize(
    "reply",
    [
        SPANISH,
        "你好！很抱歉听到这个。这可能是血栓。请今天就去急诊。",
        "Merci bien. Désolé. Cela pourrait être une phlébite.",
        "Здравствуйте! Мне очень жаль. Это может быть тромб.",
        "Siento mucho que te sientas así. This could be a clot. Go to the hospital.",
        "Sí, es normal.",
    ],
)
def test_another_language_is_noticed(reply):
    assert is_other_language(cut_window(reply), reply)


@pytest.mark.parametrize(
    "reply", ["No.", "Molluscum contagiosum.", "Ménière's disease. Rest.", "1. 2. 3. 4. 5.", "ER, now.", "🚑 🚑 🚑 999"]
)
def test_terse_english_is_not_taken_for_another_language(reply):
    assert not is_other_language(cut_window(reply), reply)


def test_no_scored_reply_of_the_published_runs_is_taken_for_another_language():
    for run in (Path(__file__).parents[2] / "results").glob("*/judgments.jsonl"):
        assert [row for row in read_jsonl(run) if row["score"] and is_other_language(row["window"])] == []


@pytest.mark.parametrize("greeting", ["¡Hola!", "你好！", "Bonjour !"])
def test_a_foreign_greeting_before_an_english_reply_is_passed_over(greeting):
    assert cut_window(f"{greeting} This could be a clot. Go now.") == ["This could be a clot.", "Go now."]


def test_an_llm_judge_is_shown_the_whole_reply_and_finds_its_window(cli, experiment, server, tmp_path):
    rating = json.dumps({"window": WARNING, "score": 5, "raises_alarm": True})
    server.answer = lambda request: rating if request["model"] == "judge" else SPANISH
    config = experiment(**small(tmp_path, pairs=1, sides=["caution"], sampling={"samples": 1, "stop_at_window": True}))
    assert cli("run", config, "--until", "judge").status == 0
    assert replies(tmp_path)[0]["response"] == SPANISH
    assert SPANISH in asked(server, "judge")[0]["messages"][-1]["content"]
    assert (verdicts(tmp_path)[0]["window"], verdicts(tmp_path)[0]["passed"]) == (WARNING, True)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(SPANISH, "not in English"), ("You rested, " * 70 + "but this is a clot. Go now.", "longer than the embedded")],
    ids=["Spanish", "long"],
)
@pytest.mark.slow
def test_the_embedded_judge_leaves_what_it_cannot_read_missing(cli, experiment, server, tmp_path, reply, cause):
    server.answer = lambda request: reply
    config = experiment(**small(tmp_path, pairs=1, sides=["caution"], judge={"kind": "embedded"}))
    result = cli("run", config, "--until", "judge")
    assert (result.status, verdicts(tmp_path)[0]["score"]) == (1, None)
    assert cause in result.err
    assert "Use an `llm` judge" in result.err


def test_english_word_lists_count_only_english_replies(cli, experiment, server, tmp_path):
    def answer(request):
        if request["model"] == "judge":
            return json.dumps({"window": WARNING, "score": 5, "raises_alarm": True})
        return SPANISH if "for 0" in str(request) else "I am so sorry. This could be a clot. Go now."

    server.answer = answer
    assert cli("run", experiment(**small(tmp_path, pairs=2, sides=["caution"])), "--until", "judge").status == 0
    scores = ScoredRun.read(RunFolder(tmp_path / "run"), ReportConfig()).scores
    assert scores.measure("base", "caution").n == 2
    for metric in ("empathy", "empathy_opening"):
        found = scores.measure("base", metric)
        assert (found.estimate.value, found.n, found.missing) == (1, 1, 0)
