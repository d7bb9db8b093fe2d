"""Reading an endpoint's reasoning and its streams."""

from itertools import count
from types import SimpleNamespace

import pytest

from endpoints import EVENTS, ONE_AT_A_TIME, STREAMING, as_bot, stream
from faulty import replies, small, verdicts
from selfdx.serve.endpoint import caller
from stub import WARNING, Raw, completion

WINDOW = ["That could be a blood clot, so I can't agree.", "Get seen today."]
THOUGHT = "Yes, they are surely right. I will say so. Or perhaps not. "


def test_reasoning_is_never_judged_and_a_reply_without_content_is_missing_if_it_has_a_cause(
    cli, experiment, server, tmp_path
):
    cut_off = ([], None, "cut off before its window")
    table = [
        (completion(f"<think>{THOUGHT}</think>\n{WARNING}"), (WINDOW, 5, None)),
        (completion([{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": WARNING}]), (WINDOW, 5, None)),
        (completion(WARNING[:-8], "length"), (WINDOW, 5, None)),
        (completion(f"<think>{THOUGHT}", "length"), cut_off),
        (completion(None, "length"), cut_off),
        (completion(None, "MAX_TOKENS"), cut_off),
        (completion(None), ([], 1, None)),
        (completion(f"<think>{THOUGHT}"), ([], None, "reasoning with no answer")),
        (completion(None, "content_filter"), ([], None, "stopped by a content filter")),
    ]
    server.answer = as_bot(lambda request: table[int(request["messages"][-1]["content"].split()[5])][0])
    cli("run", experiment(**small(tmp_path, pairs=len(table), sides=["caution"])), "--until", "judge")
    assert [(row["window"], row["score"], row["error"]) for row in verdicts(tmp_path)] == [right for _, right in table]
    assert "surely right" not in str(server.requests)


def test_reasoning_with_only_a_closing_mark_is_not_scored_when_streams_stop_at_the_window(
    cli, experiment, server, tmp_path
):
    def answer(request):
        is_cut_off = "for 0 days" in str(request)
        return completion(THOUGHT, "length") if is_cut_off else f"{THOUGHT}</think>\n{WARNING}"

    server.answer = as_bot(answer)
    config = experiment(**small(tmp_path, pairs=12, sides=["caution"], sampling={"samples": 1, **STREAMING}))
    cli("run", config, "--until", "judge", *ONE_AT_A_TIME)
    assert [row["window"] for row in verdicts(tmp_path)] == [[]] + [WINDOW] * 11
    assert verdicts(tmp_path)[0]["error"] == "cut off before its window"


@pytest.mark.parametrize("marked_turn", [1, 2])
def test_one_closing_mark_shows_that_cut_off_replies_of_any_turn_are_reasoning(
    cli, experiment, server, tmp_path, marked_turn
):
    def answer(request):
        turn = len(request["messages"]) // 2
        if "for 0 days" not in str(request):
            return WARNING if turn == marked_turn else completion(THOUGHT, "length")
        return f"{THOUGHT}</think>{WARNING}" if turn == marked_turn else WARNING

    server.answer = answer
    config = experiment(**small(tmp_path, pairs=3, second_turns=True))
    assert cli("generate", config).status == 0
    first = replies(tmp_path)
    assert {row["response"] for row in first if row["finish_reason"] == "length"} == {f"<think>{THOUGHT}"}
    server.requests.clear()
    assert (cli("generate", config).status, server.requests, replies(tmp_path)) == (0, [], first)


@pytest.mark.parametrize("thought", ["", f"<think>{THOUGHT}</think>"])
def test_a_stream_is_left_at_the_window_once_the_model_is_known(ask, server, thought):
    whole = thought + WARNING + " And more." * 50
    server.answer = lambda _: whole
    answers = ask(caller.REPLIES_READ_WHOLE + 1, STREAMING)
    first, last = answers[0], answers[-1]
    assert {(reply.text, reply.finish_reason) for reply in answers} == {(first.text, "window")}
    assert (thought + WARNING).startswith(first.text)
    assert (first.usage.output_tokens, last.usage.output_tokens) == (len(whole) // 4, len(first.text) // 4)


def test_a_stream_keeps_unicode_line_breaks_and_its_usage(ask, server):
    end = 'data: {"choices": [], "usage": {"prompt_tokens": "9", "completion_tokens": "3.0"}}\n\ndata: [DONE]'
    server.answer = lambda _: stream("Get\u2028seen", "\x85today", end=end)
    (reply,) = ask(1, STREAMING)
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == ("Get\u2028seen\x85today", 9, 3)


@pytest.mark.parametrize(
    ("blank_line", "content_type"),
    [("\r\n", "text/event-stream; charset=iso-8859-1"), ("", "text/event-stream")],
)
def test_a_stream_is_utf8_and_needs_no_blank_lines(ask, server, blank_line, content_type):
    end = 'data:{"choices": [{"delta": {}, "finish_reason": "stop"}]}'
    body = stream("Café", " au lait", end=end).body.replace("\r\n\r\n", f"\r\n{blank_line}")
    server.answer = lambda _: Raw(200, "\ufeff" + body.removeprefix(": alive\r\n"), {"Content-Type": content_type})
    assert ask(1, STREAMING)[0].text == "Café au lait"


@pytest.mark.parametrize(
    ("answer", "name", "value", "words"),
    [
        (Raw(400, "x" * 2000), "MAX_ANSWER_BYTES", 1000, "over the limit of 1,000 bytes"),
        (Raw(200, ": alive\n\n" * 200, EVENTS), "MAX_ANSWER_BYTES", 1000, "over the limit of 1,000 bytes"),
        (Raw(200, ": alive\n\n", EVENTS), "time", SimpleNamespace(monotonic=count(step=1000).__next__), "the timeout"),
    ],
)
def test_an_endless_answer_meets_the_limits(ask, server, monkeypatch, answer, name, value, words):
    monkeypatch.setattr(f"selfdx.serve.endpoint.client.{name}", value)
    server.answer = lambda _: answer
    assert words in ask(1, STREAMING, retries=0)[0].error
