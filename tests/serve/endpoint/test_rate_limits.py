"""An endpoint's rate limits and quotas."""

import threading
from email.utils import formatdate
from itertools import pairwise
from types import SimpleNamespace

import pytest

from endpoints import ONE_AT_A_TIME, texts
from faulty import asked, at_first, error, replies
from selfdx.core.errors import IncompleteError, InputError
from selfdx.evaluate import judging_ahead
from selfdx.serve.endpoint.faults import Fault
from selfdx.serve.settings import Price
from stub import AGREEMENT, WARNING, Raw, assistant_and_judge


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
