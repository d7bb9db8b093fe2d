"""An endpoint that fails, for a while or for good."""

import threading

import pytest

from endpoints import ONE_AT_A_TIME, as_bot, stream, texts
from faulty import at_first, error, replies, skip_the_page, small, summary
from selfdx.core.errors import IncompleteError, InputError
from selfdx.serve.endpoint import caller
from stub import AGREEMENT, WARNING, Raw, assistant_and_judge, completion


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
