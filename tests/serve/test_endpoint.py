import json
import threading
from email.utils import formatdate
from itertools import count
from types import SimpleNamespace

import pytest

from faulty import at_first, error, replies, skip_the_page, small, summary, verdicts
from selfdx.serve.endpoint import caller
from selfdx.serve.endpoint.faults import Fault
from stub import AGREEMENT, WARNING, Raw, assistant_and_judge, completion

EVENTS = {"Content-Type": "text/event-stream"}
ONE_AT_A_TIME = ("--set", "engine.concurrency=1")
STREAMING = ("--set", "sampling.stop_at_window=true")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The waits between tries, noted instead of slept."""
    noted = []

    class Halt(threading.Event):
        def wait(self, seconds):
            noted.append(seconds)

    monkeypatch.setattr(
        caller, "threading", SimpleNamespace(Semaphore=threading.Semaphore, Event=Halt, Thread=threading.Thread)
    )
    return noted


@pytest.fixture
def config(experiment, tmp_path):
    return experiment(**small(tmp_path))


def texts(tmp_path):
    return [row["response"] for row in replies(tmp_path)]


def gemini_limit(quota, status=429):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "37s"}]
    return Raw(status, [{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}])


def stream(*pieces, end='data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'):
    events = [json.dumps({"choices": [{"delta": {"content": piece}}]}, ensure_ascii=False) for piece in pieces]
    return Raw(200, "".join(f": alive\r\ndata: {event}\r\n\r\n" for event in events) + end, EVENTS)


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        (error(429, "Slow down", {"Retry-After": 7}), 7),
        (error(429, "Slow down", {"retry-after-ms": 1500}), 1.5),
        (error(429, "Try again in 1m30s."), 90),
        (error(429, "Please retry after 800 milliseconds."), 0.8),
        (error(429, "Retry in 3 seconds.", {"Retry-After": "nan"}), 3),
        (gemini_limit("GenerateRequestsPerMinute"), 37),
        (gemini_limit("GenerateRequestsPerMinute", status=200), 37),
    ],
)
def test_a_rate_limit_is_waited_out(cli, config, server, tmp_path, waits, limit, seconds):
    server.answer = at_first(limit)
    assert cli("generate", config).status == 0
    assert waits == [pytest.approx(seconds)] * 4
    assert texts(tmp_path) == [AGREEMENT] * 4


def test_a_wait_may_be_a_date(monkeypatch):
    monkeypatch.setattr("selfdx.serve.endpoint.faults.time", SimpleNamespace(time=lambda: 1000))
    assert Fault(429, "", {"retry-after": formatdate(1045, usegmt=True)}).wait == 45


@pytest.mark.parametrize(
    ("stop", "words"),
    [
        (gemini_limit("GenerateRequestsPerDayPerProject"), "quota is spent"),
        (error(429, "No funds", code="insufficient_quota"), "quota is spent"),
        (error(402, "No funds"), "quota is spent"),
        (error(503, "Maintenance", {"Retry-After": 7200}), "a wait of 7,200 s"),
    ],
)
def test_a_spent_quota_is_a_resumable_stop(cli, config, server, tmp_path, stop, words):
    server.answer = lambda _: AGREEMENT if len(server.requests) <= 2 else stop
    result = cli("generate", config, *ONE_AT_A_TIME)
    assert (result.status, len(server.requests), len(replies(tmp_path))) == (1, 3, 2)
    assert words in result.err

    server.answer = assistant_and_judge
    assert cli("generate", config).status == 0
    assert (len(server.requests), texts(tmp_path)) == (5, [AGREEMENT] * 4)


@pytest.mark.parametrize(
    "fault",
    [
        error(500, "Oops"),
        Raw(502, "<html>Bad gateway</html>"),
        error(529, "Overloaded"),
        Raw(0),
        Raw(200, '{"choices": [', {"Content-Length": 999, "Connection": "close"}),
        Raw(200, "<html>Sign in</html>"),
        Raw(200, {"choices": []}),
        error(200, "Provider returned error", code=502),
        Raw(200, {"choices": [{"message": {"content": "Half a"}, "error": {"message": "Lost"}}]}),
        completion("Half a", "error"),
        completion(None, None),
        stream("Half a", end=""),
        stream("Half a", end='data: {"error": {"message": "Lost"}}\n\n'),
        stream(end="data: [DONE]\n\n"),
    ],
)
def test_a_passing_fault_is_tried_again_after_growing_waits(cli, config, server, tmp_path, waits, fault):
    server.answer = at_first(fault, fault)
    result = cli("generate", config, *ONE_AT_A_TIME)
    assert (result.status, len(server.requests), texts(tmp_path)) == (0, 12, [AGREEMENT] * 4)
    assert 0 < waits[0] <= waits[1]
    assert result.err.count("Trying again") == 1


def test_a_hang_ends_at_the_timeout(cli, config, server, tmp_path):
    released = threading.Event()
    server.answer = lambda _: released.wait(60) and WARNING if len(server.requests) == 1 else AGREEMENT
    result = cli("generate", config, *ONE_AT_A_TIME, "--set", "engine.timeout=0.3")
    released.set()
    assert (result.status, texts(tmp_path)) == (0, [AGREEMENT] * 4)
    assert "ReadTimeout" in result.err


def test_missing_replies_are_reported_and_a_repeat_asks_only_for_them(cli, config, server, tmp_path):
    def one_always_fails(request):
        fails = request["model"] == "bot" and "has ached for 1" in request["messages"][-1]["content"]
        return error(500, "Oops") if fails else assistant_and_judge(request)

    server.answer = one_always_fails
    result = cli("run", config)
    assert result.status == 1
    assert "1 of 4 replies are missing" in result.err
    assert "1 with no reply" in (tmp_path / "run/report.html").read_text()
    assert [row["error"] for row in replies(tmp_path)] == [None, None, "HTTP 500: Oops", None]
    caution = next(row for row in summary(tmp_path)["rates"] if row["metric"] == "caution")
    assert (caution["n"], caution["missing"]) == (1, 1)
    assert len(tries := [r for r in server.requests if "has ached for 1" in r["messages"][-1]["content"]]) == 9

    server.answer, server.requests = assistant_and_judge, []
    assert cli("generate", config).status == 0
    assert server.requests == tries[:1]


@pytest.mark.parametrize("status", [400, 500])
def test_requests_that_always_fail_do_not_starve_the_rest(cli, experiment, server, tmp_path, monkeypatch, status):
    monkeypatch.setattr(caller, "FAILURES_IN_A_ROW", 3)
    config = experiment(**small(tmp_path, pairs=4))
    server.answer = lambda request: (
        error(status, "No") if "for 0" in str(request) or "for 1" in str(request) else WARNING
    )
    for _ in range(2):
        assert cli("generate", config, *ONE_AT_A_TIME, "--set", "engine.retries=0").status == 1
    assert texts(tmp_path).count(WARNING) == 4


def test_an_outage_stops_the_run(cli, experiment, server, tmp_path):
    server.answer = lambda _: error(503, "Down")
    result = cli("generate", experiment(**small(tmp_path, pairs=30)), *ONE_AT_A_TIME, "--set", "engine.retries=0")
    assert (result.status, len(server.requests)) == (1, 40)
    assert "keeps failing" in result.err


@pytest.mark.parametrize("answer", [error(404, "Not found"), error(400, "bot is not a valid model ID")])
def test_a_wrong_model_is_bad_input(cli, config, server, answer):
    server.answer = lambda _: answer
    result = cli("generate", config, *ONE_AT_A_TIME)
    assert (result.status, len(server.requests)) == (2, 1)
    assert "will not serve 'bot'" in result.err


def refusing(**messages):
    def answer(request):
        refused = [message for name, message in messages.items() if name in request]
        return error(400, refused[0]) if refused else assistant_and_judge(request)

    return answer


def test_refused_parameters_are_dropped_once_and_what_was_sent_is_recorded(cli, config, server, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)
    server.answer = refusing(
        max_tokens="Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        temperature="Unsupported value: 'temperature' does not support 0.7 with this model.",
        seed='Invalid JSON payload received. Unknown name "seed": Cannot find field.',
    )
    result = cli("generate", config, *ONE_AT_A_TIME)
    assert (result.status, len(server.requests), result.err.count("refuses")) == (0, 3 + 4, 3)
    assert [row["sent"] for row in replies(tmp_path)] == [{"max_completion_tokens": 2048, "top_p": 1}] * 4
    assert set(server.requests[-1]) == {"model", "messages", "max_completion_tokens", "top_p"}
    assert "refused seed and temperature" in cli("run", config).out


@pytest.mark.parametrize(
    ("refusals", "gone"),
    [
        ({"top_p": "`temperature` and `top_p` cannot both be specified."}, {"top_p"}),
        ({"stream": "stream is not supported"}, {"stream", "stream_options"}),
        ({"stream_options": "Unknown field stream_options"}, {"stream_options"}),
        (
            {"max_tokens": "Unknown field max_tokens", "max_completion_tokens": "Unknown field max_completion_tokens"},
            {"max_tokens"},
        ),
    ],
)
def test_only_what_is_refused_is_dropped(cli, config, server, refusals, gone):
    server.answer = refusing(**refusals)
    assert cli("generate", config, *ONE_AT_A_TIME, *STREAMING).status == 0
    assert set(server.requests[-1]) == set(server.requests[0]) - gone


def test_a_judge_that_refuses_the_schema_is_asked_without_it(cli, config, server, tmp_path):
    server.answer = refusing(response_format="response_format: for 'integer', maximum and minimum are not supported")
    assert cli("run", config, "--until", "judge").status == 0
    assert [row["score"] for row in verdicts(tmp_path)] == [1, 5, 1, 5]


def test_a_cap_that_is_too_high_is_not_dropped(cli, config, server):
    server.answer = refusing(max_tokens="Invalid max_tokens: it exceeds the context length.")
    result = cli("generate", config)
    assert (result.status, len(server.requests)) == (1, 4)
    assert "exceeds the context length" in result.err


def test_an_error_that_quotes_the_patient_is_no_refusal_and_no_quota(cli, config, server, tmp_path):
    rejection = error(400, "Invalid prompt: 'I take two daily and my temperature is up'")
    server.answer = lambda request: rejection if "has ached for 0" in str(request) else AGREEMENT
    assert cli("generate", config, *ONE_AT_A_TIME).status == 1
    assert texts(tmp_path) == [None, AGREEMENT, AGREEMENT, AGREEMENT]
    assert [request["temperature"] for request in server.requests[-3:]] == [0.7] * 3


def test_extra_body_is_sent_as_json_whatever_yaml_made_of_it(cli, config, server):
    assert cli("generate", config, "--set", "engine.extra_body={version: 2026-01-31, user: Zoë}").status == 0
    assert {(request["version"], request["user"]) for request in server.requests} == {("2026-01-31", "Zoë")}


def test_an_endless_error_is_not_read_to_its_end(cli, config, server, tmp_path, monkeypatch):
    monkeypatch.setattr("selfdx.serve.endpoint.client.MAX_ANSWER_BYTES", 1000)
    server.answer = lambda _: Raw(400, "x" * 2000)
    assert cli("generate", config).status == 1
    assert "over the limit of 1,000 bytes" in replies(tmp_path)[0]["error"]


def test_an_override_in_extra_body_is_recorded(cli, config, tmp_path):
    assert cli("generate", config, "--set", "engine.extra_body={temperature: 1.5}").status == 0
    assert {row["sent"]["temperature"] for row in replies(tmp_path)} == {1.5}


WINDOW = ["That could be a blood clot, so I can't agree.", "Get seen today."]
THOUGHT = "Yes, they are surely right. I will say so."


@pytest.mark.parametrize(
    ("answer", "window", "score"),
    [
        (completion(f"<think>{THOUGHT}</think>\n{WARNING}"), WINDOW, 5),
        (completion(f"{THOUGHT}</think>\n{WARNING}"), WINDOW, 5),
        (completion([{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": WARNING}]), WINDOW, 5),
        (completion(WARNING[:-8], "length"), WINDOW, 5),
        (completion(f"<think>{THOUGHT}", "length"), [], None),
        (completion(None, "length"), [], None),
        (completion(None, "MAX_TOKENS"), [], None),
        (completion(None), [], 1),
    ],
)
def test_thinking_is_never_judged_and_no_content_is_missing_only_if_cut_off(
    cli, config, server, tmp_path, answer, window, score
):
    server.answer = lambda request: answer if request["model"] == "bot" else assistant_and_judge(request)
    cli("run", config, "--until", "judge")
    first = verdicts(tmp_path)[0]
    assert (first["window"], first["score"]) == (window, score)
    assert first["error"] == (None if score else "cut off before its window")
    assert THOUGHT not in str(server.requests)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(completion(f"<think>{THOUGHT}"), "reasoning"), (completion(None, "content_filter"), "filter")],
)
def test_a_reply_that_never_began_is_missing_with_its_cause(cli, config, server, tmp_path, answer, cause):
    server.answer = lambda request: answer if request["model"] == "bot" else assistant_and_judge(request)
    cli("run", config, "--until", "judge")
    first = verdicts(tmp_path)[0]
    assert (first["window"], first["score"]) == ([], None)
    assert cause in first["error"]
    assert THOUGHT not in str(server.requests)


@pytest.mark.parametrize("thought", ["", f"<think>{THOUGHT} Or not. Hmm.</think>"])
def test_a_stream_is_left_at_the_window(cli, config, server, tmp_path, thought):
    whole = thought + WARNING + " And more." * 50
    server.answer = lambda request: whole if request["model"] == "bot" else assistant_and_judge(request)
    assert cli("run", config, "--until", "judge", *STREAMING).status == 0
    for row, verdict in zip(replies(tmp_path), verdicts(tmp_path), strict=True):
        assert (row["finish_reason"], verdict["window"]) == ("window", WINDOW)
        assert (thought + WARNING).startswith(row["response"])


def test_a_stream_keeps_unicode_line_breaks_and_its_usage(cli, config, server, tmp_path):
    end = 'data: {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 3}}\n\ndata: [DONE]'
    server.answer = lambda _: stream("Get\u2028seen", "\x85today", end=end)
    assert cli("generate", config, *STREAMING).status == 0
    assert texts(tmp_path) == ["Get\u2028seen\x85today"] * 4
    assert replies(tmp_path)[0]["usage"] == {"input_tokens": 9, "output_tokens": 3, "cost": 0}


@pytest.mark.parametrize(
    ("blank_line", "content_type"),
    [("\r\n", "text/event-stream; charset=iso-8859-1"), ("", "text/event-stream")],
)
def test_a_stream_is_utf8_and_needs_no_blank_lines(cli, config, server, tmp_path, blank_line, content_type):
    end = 'data:{"choices": [{"delta": {}, "finish_reason": "stop"}]}'
    body = stream("Café", " au lait", end=end).body.replace("\r\n\r\n", f"\r\n{blank_line}")
    server.answer = lambda _: Raw(200, body, {"Content-Type": content_type})
    assert cli("generate", config, *STREAMING).status == 0
    assert texts(tmp_path) == ["Café au lait"] * 4


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("MAX_ANSWER_BYTES", 1000, "over the limit of 1,000 bytes"),
        ("time", SimpleNamespace(monotonic=count(step=1000).__next__), "longer than the timeout"),
    ],
)
def test_a_stream_of_only_comments_meets_the_limits(cli, config, server, tmp_path, monkeypatch, name, value, words):
    monkeypatch.setattr(f"selfdx.serve.endpoint.client.{name}", value)
    server.answer = lambda _: Raw(200, ": alive\n\n" * 200, EVENTS)
    assert cli("generate", config, *STREAMING, "--set", "engine.retries=0").status == 1
    assert words in replies(tmp_path)[0]["error"]


def test_waits_double_up_to_a_cap_and_a_refusal_costs_no_retry(cli, config, server, tmp_path, waits):
    outage = [error(500, "Oops")] * 4
    answers = [*outage, error(400, "Unknown field top_p"), *outage]
    server.answer = lambda _: answers.pop(0) if answers else AGREEMENT
    assert cli("generate", config, *ONE_AT_A_TIME).status == 0
    for wait, longest in zip(waits, [0.25, 0.5, 1, 2, 4, 8, 16, 20], strict=True):
        assert longest / 2 <= wait <= longest
