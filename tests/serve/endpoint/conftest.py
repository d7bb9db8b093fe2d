"""The endpoint engine against a server on loopback. Tests that need no run folder call the engine directly."""

import pytest

from faulty import skip_the_waits, small
from selfdx.core.manifest import ArmInfo
from selfdx.serve.endpoint import Endpoint
from selfdx.serve.engine import Arm, Request
from selfdx.serve.pool import EnginePool
from selfdx.serve.settings import Budget, Sampling
from selfdx.serve.spending import Spending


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
