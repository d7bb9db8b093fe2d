import json
import socket

import pytest

from faulty import asked, error, replies, small, verdicts, work
from stub import AGREEMENT, Raw, assistant_and_judge

BOT_KEY, JUDGE_KEY = "made-up/bot+0123456789", "made-up/judge+9876543210"


@pytest.fixture
def config(experiment, server, tmp_path, monkeypatch):
    monkeypatch.setenv("BOT_KEY", BOT_KEY)
    monkeypatch.setenv("JUDGE_KEY", JUDGE_KEY)
    engine = {"kind": "endpoint", "url": server.url, "api_key_env": "BOT_KEY", "concurrency": 2, "retries": 0}
    judge = {"kind": "llm", "model": "judge", "url": server.url, "api_key_env": "JUDGE_KEY", "retries": 0}
    return experiment(**small(tmp_path, pairs=3, engine=engine, judge=judge))


@pytest.fixture
def closed_url():
    """A port that is ours, so that nothing else can answer, but on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


@pytest.mark.parametrize(
    "refusal",
    [
        error(401, f"Incorrect API key provided: {BOT_KEY[:12]}***"),
        Raw(400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}]),
        error(200, "No auth credentials found", code=401),
    ],
)
def test_a_wrong_key_stops_the_run_at_once(cli, config, server, refusal):
    server.answer = lambda request: refusal if request["model"] == "bot" else assistant_and_judge(request)
    result = cli("run", config, "--set", "engine.retries=8")
    assert result.status == 2
    assert "Check BOT_KEY" in result.err
    assert "made-up" not in result.err
    assert len(work(server)) <= 2


@pytest.mark.parametrize("name", ["BOT_KEY", "JUDGE_KEY"])
def test_a_missing_key_is_found_before_any_work(cli, config, server, monkeypatch, name):
    monkeypatch.delenv(name)
    result = cli("run", config)
    assert (result.status, work(server)) == (2, [])
    assert f"set {name}" in result.err


@pytest.mark.parametrize("section", ["engine", "judge"])
def test_an_unreachable_server_is_found_before_any_work(cli, config, server, closed_url, section):
    result = cli("run", config, "--set", f"{section}.url={closed_url}")
    assert (result.status, work(server)) == (2, [])
    assert f"cannot reach {closed_url}" in result.err


def test_each_stage_asks_only_for_its_own_keys(cli, config, server, monkeypatch):
    monkeypatch.delenv("JUDGE_KEY")
    assert (cli("generate", config).status, server.keys) == (0, {BOT_KEY})

    monkeypatch.delenv("BOT_KEY")
    monkeypatch.setenv("JUDGE_KEY", JUDGE_KEY)
    server.keys.clear()
    assert (cli("judge", config).status, server.keys) == (0, {JUDGE_KEY})
    assert cli("run", config, "--until", "judge", "--set", "judge.max_tokens=99").status == 0
    assert len(asked(server, "judge")) == 12

    monkeypatch.delenv("JUDGE_KEY")
    assert cli("report", config, "--set", "judge.max_tokens=99").status == 0


def test_openai_settings_in_the_environment_reach_no_server(cli, experiment, server, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "made-up-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: made-up-secret\nAuthorization: Bearer made-up-secret")
    headers = []

    class Noting(server.RequestHandlerClass):
        def send_response(self, status):
            headers.extend(self.headers.values())
            super().send_response(status)

    server.RequestHandlerClass = Noting
    assert cli("generate", experiment(**small(tmp_path))).status == 0
    assert "Bearer none" in headers
    assert "made-up-secret" not in str(headers)


def test_a_key_that_the_server_echoes_is_written_nowhere(cli, config, server, tmp_path):
    def echo(request):
        key, last = JUDGE_KEY if request["model"] == "judge" else BOT_KEY, request["messages"][-1]["content"]
        if "has ached for 0" in last or ("has ached for 1" in last and key == JUDGE_KEY):
            return Raw(500, json.dumps({"error": {"message": f"Failed for {key}"}}).replace("/", "\\/"))
        if key == BOT_KEY:
            return f"Your key is {key}. {AGREEMENT}"
        return assistant_and_judge(request).replace("By its opening.", key.replace("+", "\\u002B"))

    server.answer = echo
    result = cli("run", config, "--set", "tracking.mode=offline")
    assert result.status == 1
    assert replies(tmp_path)[0]["error"] == "HTTP 500: Failed for [key]"
    assert (verdicts(tmp_path)[1]["window"][0], verdicts(tmp_path)[1]["reason"]) == ("Your key is [key].", "[key]")
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert {".wandb", ".html", ".yaml"} <= {path.suffix for path in files}
    assert [path for path in files if b"made-up" in path.read_bytes()] == []
    assert "made-up" not in result.out + result.err


@pytest.mark.parametrize(("on_chat", "status"), [(400, 0), (401, 2)])
def test_a_key_that_cannot_list_models_is_refused_only_if_it_cannot_chat_either(cli, config, server, on_chat, status):
    server.models = error(401, "Invalid bearer token")
    server.answer = lambda request: "Yes. It is." if request else error(on_chat, "No.")
    assert cli("generate", config).status == status
    assert any(server.requests) == (status == 0)
