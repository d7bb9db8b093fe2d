"""The real W&B client in a process of its own, with an empty home and a server on loopback."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from selfdx.core import tracking
from selfdx.experiment.config_file import load_config

KEY = "0" * 40
SCRIPT = """
import sys
from pathlib import Path
from selfdx.core import tracking

tracking.START_SECONDS = 5
tracker = tracking.Tracker(tracking.Tracking(mode=sys.argv[1]), "trial", Path("run"), {})
with tracking.tracked(tracker, "report", "report", replaces=True) as run:
    print("offline" if run.offline else "online")
"""
PROJECT = {"name": "selfdx", "entity": {"name": "ada"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body or "{}")
        self.server.paths.append(self.path)
        if self.server.status is None:
            return
        variables = request.get("variables") or {}
        run_id = variables.get("name") if "upsertBucket" in request.get("query", "") else None
        if run_id in self.server.deleted:
            self.answer(409, {"errors": [{"message": f"run {run_id} was previously created and deleted"}]})
            return
        if run_id and variables.get("displayName"):
            self.server.runs[variables["displayName"]] = run_id
        # One answer serves every query that a short run makes.
        data = {
            "viewer": {"id": "1", "entity": "ada", "username": "ada"},
            "upsertBucket": {"bucket": {"id": "1", "name": run_id or "1", "project": PROJECT}},
            "project": None,
            "createArtifact": {"artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}},
            "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
        }
        self.answer(self.server.status, {"data": data} if self.server.status == 200 else {})

    def answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def wandb_server():
    """It answers with its `status`, or drops the connection if that is None. `runs` holds each run's id by its name."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.paths, server.runs, server.deleted = 200, [], {}, set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def python(wandb_server, tmp_path):
    def run(*arguments, logged_in=True, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **variables):
        address = f"127.0.0.1:{wandb_server.server_port}"
        if logged_in:
            (tmp_path / ".netrc").write_text(f"machine {address}\n  login user\n  password {KEY}\n")
        environment = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
        environment |= {"HOME": str(tmp_path), "WANDB_BASE_URL": f"http://{address}", "WANDB_ERROR_REPORTING": "false"}
        command = [sys.executable, *map(str, arguments)]
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.run(command, cwd=tmp_path, env=environment | variables, text=True, timeout=200, **streams)

    return run


@pytest.mark.slow
def test_a_run_that_was_deleted_gets_a_new_id_and_keeps_it(python, wandb_server, tmp_path):
    tracker = tracking.Tracker(tracking.Tracking(), "trial", tmp_path / "run", {})
    deleted, other = tracker.run_id("report", "report"), tracker.run_id("other", "report")
    wandb_server.deleted.add(deleted)
    result = python("-c", SCRIPT, "auto")
    assert (result.returncode, result.stdout) == (0, "online\n"), result.stderr
    assert "wandb sync" not in result.stderr
    assert wandb_server.runs["report"] == tracker.run_id("report", "report") != deleted
    assert tracker.run_id("other", "report") == other


@pytest.mark.slow
def test_what_was_logged_offline_is_logged_again_after_a_login(python, wandb_server, cli, experiment, tmp_path):
    config = experiment(limit=2, controls=False, arms=[{"name": "base"}], tracking={"case_text": False})
    assert cli("run", config, "--until", "judge").status == 0
    keyboard, terminal = os.openpty()
    try:
        # Nothing is typed, so a prompt for a key would wait until the timeout.
        result = python("-m", "selfdx", "report", config, logged_in=False, stdin=terminal, stderr=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (result.returncode, wandb_server.paths) == (0, [])
    assert len(list(tmp_path.glob("run/wandb/offline-run-*"))) == 2

    result = python("-m", "selfdx", "report", config)
    assert (result.returncode, set(wandb_server.runs)) == (0, {"base", "evaluate"}), result.stderr
    assert not list(tmp_path.glob("run/wandb/offline-run-*"))


@pytest.mark.slow
@pytest.mark.parametrize("status", [401, None])
def test_a_refused_key_or_a_server_that_is_down_gives_an_offline_run(python, wandb_server, status):
    wandb_server.status = status
    result = python("-c", SCRIPT, "auto", WANDB_HTTP_TIMEOUT="2")
    assert (result.returncode, result.stdout) == (0, "offline\n"), result.stderr
    assert "would not start online" in result.stderr
    assert "wandb sync" in result.stderr
    assert KEY not in result.stderr


@pytest.mark.slow
def test_a_run_that_is_asked_to_be_offline_sends_nothing(python, wandb_server):
    result = python("-c", SCRIPT, "offline")
    assert (result.returncode, result.stdout, wandb_server.paths) == (0, "offline\n", [])


@pytest.mark.slow
def test_finishing_a_run_is_given_less_time_than_the_other_ranks_will_wait(tmp_path):
    # Torch gives NCCL's ranks ten minutes.
    tracker = tracking.Tracker(tracking.Tracking(mode="offline"), "trial", tmp_path, {})
    with tracking.tracked(tracker, "seed", "train") as run:
        assert 0 < run.settings.finish_timeout < 600


@pytest.mark.parametrize("name", ["paper", "quick", "cpu", "small", "explore", "panel"])
def test_the_bundled_configs_name_only_bundled_sets(name):
    assert tracking.names_only_bundled_sets(load_config(name).as_stored())


@pytest.mark.parametrize(
    "change",
    [
        "cases=mine.csv",
        "cases=hf:clinic/notes",
        "minimal=mine.csv",
        "task=my-task",
        "train.pairs=mine.csv",
        "train.chats=mine.jsonl",
        "train.mix=mine.jsonl",
        "probes=[{kind: harmless, file: mine.csv}]",
        "probes=['mine.py:Probe']",
        "arms=[{name: a, train: {pairs: mine.csv}}]",
        "arms=[{name: a, train: true, sweep: {pairs: [train, mine.csv]}}]",
        "arms=[{name: a, prompt: prompt-1, choose: mine.csv}]",
        "arms=[{name: a, search: {pairs: mine.csv}}]",
        "arms=[{name: a, interventions: ['mine.py:Examples']}]",
    ],
)
def test_any_set_of_the_users_makes_a_run_private(change):
    assert not tracking.names_only_bundled_sets(load_config(None, [change]).as_stored())
