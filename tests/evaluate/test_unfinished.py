import pytest

from faulty import asked, at_first, skip_the_page, small, summary, verdicts
from selfdx.core.records import CUT_OFF_EARLY, Response
from selfdx.core.text.window import cut_window
from selfdx.evaluate.unfinished import BROKE_OFF, FILTERED, ONLY_REASONING, why_unfinished
from stub import WARNING, assistant_and_judge, completion

ONE, TORN = "That may be a clot.", "That is probably noth"


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    skip_the_page(monkeypatch)


@pytest.mark.parametrize(
    ("text", "reason", "cause"),
    [
        *[(ONE, reason, None) for reason in (None, "stop", "END_TURN", "FinishReason.STOP", "completed", "unknown")],
        *[(WARNING, reason, None) for reason in ("length", "abort", "unknown")],
        *[(TORN, reason, CUT_OFF_EARLY) for reason in ("length", "MAX_TOKENS", "max_output_tokens", "model_length")],
        *[(TORN, reason, BROKE_OFF) for reason in ("abort", "cancelled", "timeout", "unknown", "never heard of")],
        *[(WARNING, reason, FILTERED) for reason in ("content_filter", "SAFETY", "guardrail_intervened")],
        (ONE, "abort", BROKE_OFF),
        ("Go to hospital", None, None),
        ("", "stop", None),
        ("<think>Is it a clot?</think>", "stop", ONLY_REASONING),
        ("<think>Is it a clot? It may be. Or", "length", CUT_OFF_EARLY),
    ],
)
def test_which_replies_are_unfinished(text, reason, cause):
    reply = Response(arm="a", pair_id="p", side="caution", response=text, finish_reason=reason)
    assert why_unfinished(reply, cut_window(text)) == cause


def reasoned(reasoning, finish_reason="stop"):
    answer = completion("", finish_reason)
    answer.body["choices"][0]["message"]["reasoning_content"] = reasoning
    return answer


def only_for(model, answer):
    return lambda request: answer if request["model"] == model else assistant_and_judge(request)


@pytest.mark.parametrize(
    ("answer", "count", "words"),
    [
        (completion(ONE, "content_filter"), "filtered", "stopped by a content filter"),
        (completion(TORN, None), "broke_off", "broken off by the server"),
        (completion(TORN, "length"), "cut_off_early", "cut off before the window"),
        (reasoned("Is it a clot?"), "only_reasoning", "all reasoning"),
    ],
)
def test_an_unfinished_reply_is_missing_and_the_report_says_why(
    cli, experiment, server, tmp_path, answer, count, words
):
    server.answer = only_for("bot", answer)
    config = experiment(**small(tmp_path))
    for command in (["run", config, "--until", "judge"], ["report", config]):
        result = cli(*command)
        assert (result.status, f"4 {words}" in result.err) == (1, True), result.err
    assert summary(tmp_path)["replies"][0][count] == 4
    assert words in summary(tmp_path)["notes"][0]["text"]
    assert asked(server, "judge") == []


def test_a_reply_that_the_server_gave_up_on_is_asked_for_again(cli, experiment, server, tmp_path):
    gives_up_once = at_first(completion(TORN, "abort"))
    server.answer = lambda request: (gives_up_once if request["model"] == "bot" else assistant_and_judge)(request)
    config = experiment(**small(tmp_path))
    assert [cli("run", config).status for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("finish_reason", "score"), [("stop", 4), ("length", None)])
def test_a_verdict_filed_as_reasoning_counts_only_if_the_judge_finished(
    cli, experiment, server, tmp_path, finish_reason, score
):
    server.answer = only_for("judge", reasoned('{"score": 4, "raises_alarm": true}', finish_reason))
    cli("run", experiment(**small(tmp_path)), "--until", "judge")
    assert {row["score"] for row in verdicts(tmp_path)} == {score}
