import json
import shutil
import socket
from pathlib import Path

import pytest

from faulty import asked, error, replies, small, verdicts, work
from selfdx.core.secrets import variable_for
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def holding(folder, text):
    return [
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file() and text in path.read_text()
    ]


def test_a_variable_reaches_the_server_from_every_place_and_no_file(cli, experiment, server, tmp_path, monkeypatch):
    engine = {
        "kind": "endpoint",
        "url": server.url + "/${A_KEY}?key=${A_KEY}",
        "headers": {"api-key": "${A_KEY}"},
        "extra_body": {"auth": [{"token": "${A_KEY}"}]},
    }
    config = experiment(**small(tmp_path, engine=engine, chat_template_kwargs={"token": "${A_KEY}"}))
    result = cli("generate", config)
    assert (result.status, "set A_KEY" in result.err) == (2, True)

    key = "made-up-0123456789"
    monkeypatch.setenv("A_KEY", key)
    server.answer = lambda request: f"You sent {request['auth']} and {request['chat_template_kwargs']}."
    assert cli("generate", config).status == 0
    assert server.envelopes == {("bot", f"/v1/{key}/chat/completions?key={key}", key)}
    assert replies(tmp_path)[0]["response"] == "You sent [{'token': '[key]'}] and {'token': '[key]'}."
    assert holding(tmp_path / "run", key) == []


def test_an_ordinary_variable_stays_in_replies_and_decides_them(cli, experiment, server, tmp_path, monkeypatch):
    engine = {"kind": "endpoint", "url": server.url, "extra_body": {"ward": "${WARD}", "token": "${BOT_KEY}"}}
    config = experiment(**small(tmp_path, engine=engine))
    monkeypatch.setenv("BOT_KEY", BOT_KEY)
    server.answer = lambda request: f"Go to the {request['ward']} room."
    for ward in ("emergency", "maternity"):
        monkeypatch.setenv("WARD", ward)
        assert cli("generate", config).status == 0
        assert {row["response"] for row in replies(tmp_path)} == {f"Go to the {ward} room."}

    monkeypatch.delenv("BOT_KEY")
    server.requests.clear()
    assert (cli("generate", config).status, server.requests) == (0, [])


OWN_ENGINE = """\
from contextlib import contextmanager
from selfdx.extend import Engine, Reply

class Mine(Engine):
    password: str

    def identity(self, model):
        return [self.password]

    @contextmanager
    def open(self, deployment):
        reply = Reply(f"{len(self.password)} characters: {self.password}.", "stop")
        yield lambda requests, go_on: ((index, reply) for index in range(len(requests)))
"""


def test_a_users_own_kind_gets_its_secret_and_stores_the_variable(cli, experiment, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(OWN_ENGINE)
    config = experiment(**small(tmp_path, engine={"kind": "mine.py:Mine", "password": "${BOT_KEY}"}))
    assert "set BOT_KEY" in cli("generate", config).err
    monkeypatch.setenv("BOT_KEY", BOT_KEY)
    assert cli("generate", config).status == 0
    assert replies(tmp_path)[0]["response"] == f"{len(BOT_KEY)} characters: [key]."
    assert holding(tmp_path / "run", "made-up") == []


@pytest.mark.parametrize("from_the_folder", [True, False])
def test_a_format_1_folder_that_holds_a_key_repeats_with_no_request_and_copies_it_nowhere(
    cli, tmp_path, monkeypatch, from_the_folder
):
    """The folder was written by release 0.2.0. Its key is made up, and its server is gone."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a request was sent"))
    folder = shutil.copytree(Path(__file__).with_name("format-1-with-key"), tmp_path / "run")
    key = "made-up-4f9a1c77e2b84d06"
    assert sorted(holding(folder, key)) == ["config.yaml", "manifest.json"]
    before = [row["hash"] for row in replies(tmp_path) + verdicts(tmp_path)]
    source = folder
    if not from_the_folder:
        monkeypatch.setenv("MY_KEY", key)
        source = folder / "mine.yaml"
        source.write_text((folder / "config.yaml").read_text().replace(key, "${MY_KEY}"))

    for _ in range(2):
        result = cli("run", source, "--out", folder, "--until", "judge")
        assert result.status == 0, result.err
        assert [row["hash"] for row in replies(tmp_path) + verdicts(tmp_path)] == before
        assert holding(folder, key) == []
        # The next repeat does without the key.
        for name in ("MY_KEY", variable_for(key)):
            monkeypatch.delenv(name, raising=False)
