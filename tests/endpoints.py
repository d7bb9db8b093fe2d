"""What the tests of the endpoint engine share."""

import json

from faulty import replies
from stub import Raw, assistant_and_judge

EVENTS = {"Content-Type": "text/event-stream"}
ONE_AT_A_TIME = ("--set", "engine.concurrency=1", "--set", "judge.concurrency=1")
STREAMING = {"stop_at_window": True}


def texts(tmp_path):
    return [row["response"] for row in replies(tmp_path)]


def stream(*pieces, end='data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'):
    events = [json.dumps({"choices": [{"delta": {"content": piece}}]}, ensure_ascii=False) for piece in pieces]
    return Raw(200, "".join(f": alive\r\ndata: {event}\r\n\r\n" for event in events) + end, EVENTS)


def as_bot(answer):
    """The model answers by `answer`, and the judge as usual."""
    return lambda request: answer(request) if request["model"] == "bot" else assistant_and_judge(request)
