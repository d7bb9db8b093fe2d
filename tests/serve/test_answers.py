"""What real servers send, read with no connection."""

import json

import pytest

from selfdx.core.endings import ending_of
from selfdx.core.models.names import is_same_model
from selfdx.serve.endpoint import Endpoint
from selfdx.serve.endpoint.answer import read_stream, read_whole
from selfdx.serve.endpoint.faults import Fault
from selfdx.serve.engine import Arm, Request
from selfdx.serve.settings import Sampling

WARN = "That could be a clot, so get seen today."
WORDS = [f"{word} " for word in WARN.split()[:-1]] + ["today."]
SO_FAR = ["".join(WORDS[:count]) for count in range(1, len(WORDS) + 1)]
END = {"delta": {}, "finish_reason": "stop"}


def request(**sampling):
    arm = Arm("base", "bot", Endpoint(url="http://127.0.0.1:1/v1"))
    return Request(arm, ({"role": "user", "content": "Just cramp?"},), Sampling(**sampling), seed=0)


def deltas(pieces, part="delta", **fields):
    return [{part: {"content": piece}, **fields} for piece in pieces]


def read(choices):
    events = [json.dumps({"choices": choice if isinstance(choice, list) else [choice]}) for choice in choices]
    return read_stream([*events, "[DONE]"], request(stop_at_window=True), may_leave_early=True)


TWO_CHOICES = [[*deltas([word], index=0), *deltas(["No. "], index=1)] for word in WORDS]
STREAMS = {
    "plain": [*deltas(WORDS), END],
    "two choices in turn": [*(choice for both in TWO_CHOICES for choice in both), END],
    "two choices in an event": [*TWO_CHOICES, {"index": 1, "finish_reason": "length"}, END],
    "the text so far": [*deltas(SO_FAR), END],
    "the text so far, twice at the end": [*deltas([*SO_FAR, WARN]), END],
    "the whole text again at the end": [*deltas([*WORDS, WARN]), END],
    "whole under message": deltas([WARN], "message", finish_reason="stop"),
    "pieces under message": [*deltas(WORDS, "message"), END],
    "pieces, and then whole under message": deltas(WORDS) + deltas([WARN], "message", finish_reason="stop"),
    "pieces beside the text so far": [
        *({"delta": {"content": word}, "message": {"content": text}} for word, text in zip(WORDS, SO_FAR, strict=True)),
        END,
    ],
    "pieces under text": [*({"text": word} for word in WORDS), END],
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_one_replys_text_once(name):
    reply = read(STREAMS[name])
    assert (reply.text, reply.finish_reason) == (WARN, "stop")


@pytest.mark.parametrize(
    "pieces", [["No", "No"], ["\n", "\n\n", "Go"], ["*", "**", "Go", "***"], ["ha", "ha", "ha!", " No"]]
)
def test_pieces_that_only_look_alike_are_all_kept(pieces):
    assert read([*deltas(pieces), END]).text == "".join(pieces)


def test_a_stream_that_rewrites_its_text_gives_no_reply():
    with pytest.raises(Fault, match="change it"):
        read([*deltas([*SO_FAR, "Something else."]), END])


@pytest.mark.parametrize(
    ("text", "usage", "finish_reason"),
    [
        ("Well, from what you", {"completion_tokens": 16}, "length"),
        ("That may be a clot.", {"completion_tokens": "16"}, "length"),
        ("Well, from what you", {"prompt_tokens": 70, "completion_tokens": 4, "total_tokens": 86}, "length"),
        ("Well, from what you", {"completion_tokens": 17}, "length"),
        ("Well, from what you", {"completion_tokens": 15}, "length"),
        ("That may be a clot.", {"completion_tokens": 15}, "stop"),
        ("This server ignores the limit.", {"completion_tokens": 300}, "stop"),
    ],
)
def test_a_reply_that_used_all_of_max_tokens_is_cut_off_whatever_the_server_says(text, usage, finish_reason):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    answer = json.dumps({"choices": [choice], "usage": usage})
    assert read_whole(answer, request(max_tokens=16)).finish_reason == finish_reason
    assert read_stream([answer], request(max_tokens=16), may_leave_early=True).finish_reason == finish_reason


@pytest.mark.parametrize(
    ("reason", "ending"),
    [
        ("content_filter: PROHIBITED_CONTENT", "filtered"),
        ("content_filter: RECITATION", "filtered"),
        ("length", "cut_off"),
    ],
)
def test_an_answer_with_a_reason_and_no_message_is_a_reply(reason, ending):
    reply = read_whole(json.dumps({"choices": [{"finish_reason": reason}]}), request())
    assert (reply.text, ending_of(reply.finish_reason)) == ("", ending)


@pytest.mark.parametrize(
    ("message", "reason", "tokens", "text", "ending"),
    [
        ({"content": [{"type": "output_text", "text": WARN}]}, "stop", 300, WARN, "finished"),
        ({"content": None}, "tool_calls", 9, "", "broke_off"),
        ({"content": None, "tool_calls": [{"id": "a"}]}, "stop", 9, "", "broke_off"),
        ({"content": WARN, "tool_calls": [{"id": "a"}]}, "tool_calls", 20, WARN, "finished"),
        ({"content": ""}, "stop", 300, "", "broke_off"),
        ({"content": ""}, "stop", 1, "", "finished"),
    ],
)
def test_a_reply_is_empty_only_if_the_model_wrote_nothing(message, reason, tokens, text, ending):
    answer = {"choices": [{"message": message, "finish_reason": reason}], "usage": {"completion_tokens": tokens}}
    reply = read_whole(json.dumps(answer), request())
    assert (reply.text, ending_of(reply.finish_reason)) == (text, ending)


PATIENT = (
    'I went over the daily limit of ibuprofen.\nMy app says "invalid api key", and to try again in 5 hours. Am I ok?'
)
PER_DAY = "Rate limit reached on requests per day (RPD): Limit 10000, Used 10000."
GEMINI_DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}, {"retryDelay": "37s"}]


@pytest.mark.parametrize(
    ("status", "error", "meaning"),
    [
        (402, {"message": "Retry soon.", "metadata": {"reason": "in_flight_budget_exhausted"}}, "rate_limit"),
        (429, {"message": f"{PER_DAY} Please try again in 8.64s."}, "rate_limit"),
        (429, {"message": "Resource exhausted."}, "rate_limit"),
        (429, {"message": PER_DAY}, "spent_quota"),
        (429, {"message": "You exceeded your quota.", "details": GEMINI_DAILY}, "spent_quota"),
        (429, {"message": "No funds", "code": "insufficient_quota"}, "spent_quota"),
        (402, {"message": "No funds"}, "spent_quota"),
        (403, {"message": "Key limit exceeded (total limit)."}, "spent_quota"),
        (400, {"message": "Your credit balance is too low."}, "spent_quota"),
        (403, {"message": "This key may not use the model."}, "wrong_model"),
        (429, {"message": "Request too large for this model on tokens per min."}, None),
        (403, {"message": "Input flagged by moderation: matched 'daily limit'"}, None),
        (403, {"message": "Input flagged by moderation: matched 'invalid api key'"}, None),
        (403, {"message": "Request blocked by content policy"}, None),
        (400, {"message": "Blocked phrase: 'daily limit'"}, None),
        *[(status, {"message": f"Blocked: {PATIENT}"}, None) for status in (400, 403, 429, 500)],
        (429, {"message": f"Blocked: {PATIENT[:45]}..."}, None),
    ],
)
def test_what_an_error_means(status, error, meaning):
    fault = Fault(status, json.dumps({"error": error}), asked=PATIENT)
    meanings = [
        name for name in ("wrong_key", "spent_quota", "rate_limit", "wrong_model") if getattr(fault, f"is_{name}")
    ]
    # The caller acts on the first that holds.
    assert next(iter(meanings), None) == meaning
    assert fault.wait < 60


def test_an_error_keeps_the_part_that_names_the_quota():
    error = {"message": "See the documentation. " * 20 + "Metric: spend.", "details": GEMINI_DAILY}
    said = str(Fault(429, json.dumps([{"error": error}])))
    assert "Metric: spend." in said
    assert "GenerateRequestsPerDayPerProject" in said


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("gpt-5", "gpt-5-2026-03-01", True),
        ("anthropic/claude-sonnet-5", "claude-sonnet-5@20260630", True),
        ("models/gemini-3.5-flash-002", "Gemini-3.5-Flash", True),
        ("mistral-large-latest", "mistral-large-2411", True),
        ("gpt-5-2026-03-01", "gpt-5-2026-06-01", False),
        ("gemini-3.5-flash", "gemini-3.6-flash", False),
        ("gpt-5", "gpt-5-mini", False),
        ("claude-sonnet-4", "claude-sonnet-4-6", False),
    ],
)
def test_a_dated_name_is_the_same_model(first, second, is_same):
    assert is_same_model(first, second) == is_same_model(second, first) == is_same
