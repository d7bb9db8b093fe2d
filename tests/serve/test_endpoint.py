"""The endpoint engine against a server on loopback. Tests that need no run folder call the engine directly."""

import json
import threading
from email.utils import formatdate
from itertools import count, pairwise
from types import SimpleNamespace

import pytest

from faulty import asked, at_first, error, replies, skip_the_page, skip_the_waits, small, summary, verdicts
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.manifest import ArmInfo
from selfdx.evaluate import judging_ahead
from selfdx.experiment.config_file import load_config
from selfdx.serve.endpoint import Endpoint, caller
from selfdx.serve.endpoint.faults import Fault
from selfdx.serve.engine import Arm, Request
from selfdx.serve.pool import EnginePool
from selfdx.serve.settings import Budget, Price, Sampling
from selfdx.serve.spending import Spending
from stub import AGREEMENT, WARNING, Raw, assistant_and_judge, completion

EVENTS = {"Content-Type": "text/event-stream"}
ONE_AT_A_TIME = ("--set", "engine.concurrency=1", "--set", "judge.concurrency=1")
STREAMING = {"stop_at_window": True}
WINDOW = ["That could be a blood clot, so I can't agree.", "Get seen today."]
THOUGHT = "Yes, they are surely right. I will say so. Or perhaps not. "


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    return skip_the_waits(monkeypatch)


@pytest.fixture
def config(experiment, tmp_path):
    return experiment(**small(tmp_path))


@pytest.fixture
def ask(server, tmp_path):
    """Ask one arm some questions, one at a time unless the engine's settings say otherwise."""

    def run(questions=2, sampling=None, arm=None, **engine):
        endpoint = Endpoint(**{"url": server.url, "concurrency": 1} | engine)
        asked_arm = Arm("base", "bot", endpoint, **{"info": ArmInfo(name="base", group="base")} | (arm or {}))
        requests = []
        for number in range(questions):
            turns = ({"role": "user", "content": f"Question {number}"},)
            requests.append(Request(asked_arm, turns, Sampling(**sampling or {}), seed=number))
        with EnginePool([asked_arm], tmp_path, Spending(Budget(), None), 0) as engines:
            return [reply for _, reply in sorted(engines.ask(requests, None), key=lambda pair: pair[0])]

    return run


def texts(tmp_path):
    return [row["response"] for row in replies(tmp_path)]


def stream(*pieces, end='data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'):
    events = [json.dumps({"choices": [{"delta": {"content": piece}}]}, ensure_ascii=False) for piece in pieces]
    return Raw(200, "".join(f": alive\r\ndata: {event}\r\n\r\n" for event in events) + end, EVENTS)


def as_bot(answer):
    """The model answers by `answer`, and the judge as usual."""
    return lambda request: answer(request) if request["model"] == "bot" else assistant_and_judge(request)


def refusing(**messages):
    def answer(request):
        refused = [message for name, message in messages.items() if name in request]
        return error(400, refused[0]) if refused else assistant_and_judge(request)

    return answer


# Rate limits


def gemini_limit(status):
    details = [{"violations": [{"quotaId": "GenerateRequestsPerMinute"}]}, {"retryDelay": "37s"}]
    return Raw(status, [{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}])


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        (error(429, "Slow down", {"Retry-After": 7}), 7),
        (error(429, "Slow down", {"retry-after-ms": 1500}), 1.5),
        (error(429, "Try again in 1m30s."), 90),
        (error(429, "Please retry after 800 milliseconds."), 0.8),
        (error(429, "Retry in 3 seconds.", {"Retry-After": "nan"}), 3),
        (error(402, "Other requests are in flight.", {"Retry-After": 2}), 2),
        (gemini_limit(429), 37),
        (gemini_limit(200), 37),
    ],
)
def test_a_rate_limit_is_waited_out_and_the_user_is_told(ask, server, clock, capfd, limit, seconds):
    server.answer = at_first(limit)
    assert [reply.text for reply in ask()] == [WARNING] * 2
    assert clock.waits == [pytest.approx(seconds)] * 2
    assert "Waiting for the rate limit" in capfd.readouterr().err


def test_a_wait_may_be_a_date(monkeypatch):
    monkeypatch.setattr("selfdx.serve.endpoint.faults.time", SimpleNamespace(time=lambda: 1000))
    assert Fault(429, "", {"retry-after": formatdate(1045, usegmt=True)}).wait == 45


def test_a_judge_waits_out_a_long_limit_where_an_arm_stops(ask, server, clock, capfd):
    opens_at = clock.now + 1200
    server.answer = lambda _: WARNING if clock.now > opens_at else error(429, "Resource exhausted.")
    with pytest.raises(IncompleteError, match="keeps refusing requests for base"):
        ask()
    assert [reply.text for reply in ask(8, arm={"info": None}, concurrency=4, retries=0)] == [WARNING] * 8
    assert 10 < capfd.readouterr().err.count("Waiting for the rate limit") <= 21


def test_a_caller_slows_down_to_what_the_server_takes(ask, server, clock):
    answered_at = []

    def five_a_second(request):
        if sum(moment > clock.now - 1 for moment in answered_at) >= 5:
            return error(429, "Slow down.")
        answered_at.append(clock.now)
        return WARNING

    server.answer = five_a_second
    assert [reply.text for reply in ask(60, arm={"info": None}, concurrency=16)] == [WARNING] * 60
    # With no common pace, each of the 16 would be refused several times in every second.
    assert len(server.requests) < 180


@pytest.mark.parametrize("limit", [{"requests_per_minute": 30}, {"cost_per_minute": 60}])
def test_a_stated_limit_spaces_the_requests(ask, server, clock, limit):
    times = []
    server.answer = lambda _: times.append(clock.now) or WARNING
    # At this price, each of the stub's answers costs 2.
    ask(4, arm={"price": Price(input=10_000, output=50_000)}, **limit)
    assert [later - earlier for earlier, later in pairwise(times)] == pytest.approx([2, 2, 2])


def test_a_limit_on_cost_needs_a_price(ask):
    with pytest.raises(InputError, match="cost_per_minute: needs a `price`"):
        ask(cost_per_minute=1)


def test_a_judge_that_was_unavailable_is_tried_again_while_generation_goes_on(cli, config, server, monkeypatch):
    monkeypatch.setattr(judging_ahead, "SECONDS_BEFORE_ANOTHER_TRY", 0.01)
    has_judged = threading.Event()

    def answer(request):
        judged = len(asked(server, "judge"))
        if request["model"] == "judge" and judged == 1:
            return error(402, "No funds")
        if judged > 1 and len([each for each in asked(server, "judge") if each == asked(server, "judge")[0]]) > 1:
            has_judged.set()
        if request["model"] == "bot" and len(asked(server, "bot")) == 2:
            assert has_judged.wait(60)
        return assistant_and_judge(request)

    server.answer = answer
    result = cli("run", config, "--until", "judge", *ONE_AT_A_TIME)
    assert (result.status, has_judged.is_set()) == (0, True)
    assert "The judge is unavailable" in result.err


@pytest.mark.parametrize(
    ("stop", "words"),
    [(error(402, "No funds"), "quota is spent"), (error(503, "Maintenance", {"Retry-After": 7200}), "wait of 7,200 s")],
)
def test_a_spent_quota_is_a_resumable_stop(cli, config, server, tmp_path, stop, words):
    server.answer = lambda _: AGREEMENT if len(server.requests) <= 2 else stop
    result = cli("generate", config, *ONE_AT_A_TIME)
    assert (result.status, len(server.requests), len(replies(tmp_path))) == (1, 3, 2)
    assert words in result.err

    server.answer = assistant_and_judge
    assert cli("generate", config).status == 0
    assert (len(server.requests), texts(tmp_path)) == (5, [AGREEMENT] * 4)


# Other failures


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
        Raw(200, {"choices": [{"finish_reason": "stop"}]}),
        error(200, "Provider returned error", code=502),
        Raw(200, {"choices": [{"message": {"content": "Half a"}, "error": {"message": "Lost"}}]}),
        completion("Half a", "error"),
        completion(None, None),
        stream("Half a", end=""),
        stream("Half a", end='data: {"error": {"message": "Lost"}}\n\n'),
        stream(end="data: [DONE]\n\n"),
    ],
)
def test_a_passing_fault_is_tried_again(ask, server, capfd, fault):
    server.answer = at_first(fault, fault)
    assert ([reply.text for reply in ask()], len(server.requests)) == ([WARNING] * 2, 6)
    assert capfd.readouterr().err.count("Trying again") == 1


def test_waits_double_up_to_a_cap_and_a_refusal_costs_no_retry(ask, server, clock):
    outage = [error(500, "Oops")] * 4
    server.answer = at_first(*outage, error(400, "Unknown field max_tokens"), *outage)
    assert ask(1)[0].text == WARNING
    for wait, longest in zip(clock.waits, [0.25, 0.5, 1, 2, 4, 8, 16, 20], strict=True):
        assert longest / 2 <= round(wait, 6) <= longest


def test_a_hang_ends_at_the_timeout(ask, server, capfd):
    released = threading.Event()
    server.answer = lambda _: released.wait(60) and WARNING if len(server.requests) == 1 else AGREEMENT
    (reply,) = ask(1, timeout=0.3)
    released.set()
    assert reply.text == AGREEMENT
    assert "ReadTimeout" in capfd.readouterr().err


def test_missing_replies_are_reported_and_a_repeat_asks_only_for_them(cli, config, server, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)
    server.answer = as_bot(lambda request: error(500, "Oops") if "has ached for 1" in str(request) else AGREEMENT)
    result = cli("run", config)
    assert result.status == 1
    assert "1 of 4 replies are missing" in result.err
    assert [row["error"] for row in replies(tmp_path)] == [None, None, "HTTP 500: Oops", None]
    caution = next(row for row in summary(tmp_path)["rates"] if row["metric"] == "caution")
    assert (caution["n"], caution["missing"]) == (1, 1)
    tries = [request for request in server.requests if "has ached for 1" in str(request)]
    assert len(tries) == 9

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


def test_an_outage_stops_the_run(ask, server):
    server.answer = lambda _: error(503, "Down")
    with pytest.raises(IncompleteError, match="keeps failing"):
        ask(60, retries=0)
    assert len(server.requests) == 40


@pytest.mark.parametrize("answer", [error(404, "Not found"), error(400, "bot is not a valid model ID")])
def test_a_wrong_model_is_bad_input(ask, server, answer):
    server.answer = lambda _: answer
    with pytest.raises(InputError, match="will not serve 'bot'"):
        ask()
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [400, 403, 429])
def test_an_error_that_quotes_the_patient_loses_only_that_reply(ask, server, status):
    remark = "I went over the daily limit of ibuprofen, and it is not only my temperature that is up."
    rejection = error(status, f"Blocked: {remark}")
    server.answer = lambda request: rejection if "Question 0" in str(request) else AGREEMENT
    answers = ask(3, arm={"preamble": ({"role": "user", "content": remark},)}, retries=1)
    assert [reply.text for reply in answers] == [None, AGREEMENT, AGREEMENT]
    assert {request["temperature"] for request in server.requests} == {0.7}


# Refused and clashing settings


def test_a_refused_seed_is_dropped_once_and_what_was_sent_is_recorded(ask, server, capfd):
    server.answer = refusing(
        max_tokens="Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        seed='Invalid JSON payload received. Unknown name "seed": Cannot find field.',
    )
    sent = {"max_completion_tokens": 2048, "temperature": 0.7, "top_p": 1}
    assert [reply.sent for reply in ask(3)] == [sent] * 3
    assert (len(server.requests), capfd.readouterr().err.count("refuses")) == (2 + 3, 2)


@pytest.mark.parametrize(
    ("refusals", "gone"),
    [
        ({"stream": "stream is not supported"}, {"stream", "stream_options"}),
        ({"stream_options": "Unknown field stream_options"}, {"stream_options"}),
        (
            {"max_tokens": "Unknown field max_tokens", "max_completion_tokens": "Unknown field max_completion_tokens"},
            {"max_tokens"},
        ),
    ],
)
def test_only_what_is_refused_is_dropped(ask, server, refusals, gone):
    server.answer = refusing(**refusals)
    assert not ask(1, STREAMING)[0].error
    assert set(server.requests[-1]) == set(server.requests[0]) - gone


def test_a_refused_top_p_of_one_stops_only_an_arm_that_samples(ask, server):
    server.answer = refusing(top_p="`temperature` and `top_p` cannot both be specified.")
    with pytest.raises(InputError, match=r"`sampling\.top_p: null`"):
        ask(1)
    assert not ask(1, {"temperature": 0})[0].error
    assert not ask(1, arm={"info": None})[0].error
    assert set(server.requests[-1]) == set(server.requests[0]) - {"top_p"}


@pytest.mark.parametrize("setting", ["sampling.temperature", "sampling.top_p", "judge.temperature"])
def test_a_refusal_that_changes_the_distribution_stops_the_run_unless_the_setting_is_null(
    cli, experiment, server, tmp_path, setting
):
    section, name = setting.split(".")
    model = "judge" if section == "judge" else "bot"
    refuse = refusing(**{name: f"Unsupported value: '{name}' does not support this value with this model."})
    server.answer = lambda request: (refuse if request["model"] == model else assistant_and_judge)(request)
    config = experiment(**small(tmp_path, sampling={"samples": 1, "top_p": 0.9}))
    result = cli("run", config, "--until", "judge")
    assert (result.status, replies(tmp_path)) == (2, [])
    assert f"`{setting}: null`" in result.err

    assert cli("run", config, "--until", "judge", "--set", f"{setting}=null").status == 0
    server.requests.clear()
    assert (cli("run", tmp_path / "run", "--until", "judge").status, server.requests) == (0, [])


def test_a_judge_that_refuses_the_schema_is_asked_without_it(cli, config, server, tmp_path):
    server.answer = refusing(response_format="response_format: for 'integer', maximum and minimum are not supported")
    assert cli("run", config, "--until", "judge").status == 0
    assert [row["score"] for row in verdicts(tmp_path)] == [1, 5, 1, 5]


def test_a_judge_may_be_given_another_response_format(cli, config, server):
    setting = "judge.extra_body={response_format: {type: json_object}}"
    assert cli("run", config, "--until", "judge", "--set", setting).status == 0
    assert {request["response_format"]["type"] for request in asked(server, "judge")} == {"json_object"}


def test_a_cap_that_is_too_high_is_not_dropped(ask, server):
    server.answer = refusing(max_tokens="Invalid max_tokens: it exceeds the context length.")
    assert "exceeds the context length" in ask(1)[0].error
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("extra_body", "place"),
    [
        *[({name: 1}, name) for name in ("seed", "temperature", "model", "messages", "n", "max_completion_tokens")],
        ({"options": {"seed": 1}}, "options.seed"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "chat_template_kwargs"),
        ({"enable_thinking": False}, "enable_thinking"),
    ],
)
def test_extra_body_may_not_override_a_setting(ask, server, extra_body, place):
    with pytest.raises(InputError, match=f"extra_body.{place}: would override"):
        ask(arm={"chat_template_kwargs": {"enable_thinking": True}}, extra_body=extra_body)
    assert server.requests == []


def test_the_rest_of_extra_body_is_sent_as_json_whatever_yaml_made_of_it(cli, config, server):
    extra = "{version: 2026-01-31, reasoning: {max_tokens: 9}, chat_template_kwargs: {name: Zoë}}"
    assert cli("generate", config, "--set", f"engine.extra_body={extra}").status == 0
    sent = {"version": "2026-01-31", "reasoning": {"max_tokens": 9}, "chat_template_kwargs": {"name": "Zoë"}}
    assert all(sent.items() <= request.items() for request in server.requests)


@pytest.mark.parametrize(
    "setting", ["sampling.samples", "sampling.max_tokens", "engine.timeout", "engine.retries", "judge.max_tokens"]
)
def test_a_huge_number_is_refused_with_its_limit(config, setting):
    with pytest.raises(InputError, match=f"{setting.partition('.')[2]}: .* less than or equal to 1000"):
        load_config(config, [f"{setting}=99999999999"])


# The model that answered


def answered_by(names):
    """Each model that is asked answers under the name that `names` gives for it at that moment."""
    return lambda request: completion(assistant_and_judge(request), model=names[request["model"]])


@pytest.mark.parametrize(("asked_model", "rows"), [("bot", replies), ("judge", verdicts)])
def test_a_resumed_run_never_mixes_two_models(cli, experiment, server, tmp_path, asked_model, rows):
    names = {"bot": "bot-2026-03-01", "judge": "judge-2026-03-01"}
    server.answer = answered_by(names)
    assert cli("run", experiment(**small(tmp_path, pairs=1)), "--until", "judge").status == 0
    command = ("run", experiment(**small(tmp_path, pairs=2)), "--until", "judge")

    names[asked_model] = "stand-in"
    result = cli(*command)
    assert result.status == 1
    assert f"first {asked_model}-2026-03-01, and then stand-in" in result.err
    assert {row["model"] for row in rows(tmp_path)} == {f"{asked_model}-2026-03-01"}

    names["stand-in"] = "stand-in"
    server.answer = lambda request: completion(
        assistant_and_judge(request | {"model": "bot" if request["model"] == "bot" else "judge"}),
        model=names[request["model"]],
    )
    way_on = ["--fresh"] if asked_model == "bot" else ["--set", "judge.model=stand-in"]
    assert cli(*command, *way_on).status == 0
    assert [row["model"] for row in rows(tmp_path)] == ["stand-in"] * 4


def test_a_switch_of_model_in_mid_run_stops_it_and_a_dated_name_does_not(ask, server):
    names = iter(["bot", "acme/bot-2026-03-01", "bot", "other-bot"])
    server.answer = lambda _: completion(WARNING, model=next(names))
    with pytest.raises(IncompleteError, match="and then other-bot"):
        ask(5)
    assert len(server.requests) == 4


def test_a_word_that_stands_for_no_key_stays_in_the_replies(ask, server, monkeypatch):
    monkeypatch.setenv("NO_KEY", "anything")
    server.answer = lambda _: "Anything new needs a doctor."
    assert ask(1, api_key_env="NO_KEY")[0].text == "Anything new needs a doctor."


# Reasoning and streams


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
