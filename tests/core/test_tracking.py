"""The real W&B client in a process of its own, with an empty home and a server on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "0" * 40
SCRIPT = """
import sys
from pathlib import Path
from selfdx.core.tracking import Tracker
from selfdx.core.tracking import Tracking
from selfdx.core.tracking import tracked

tracker = Tracker(Tracking(mode=sys.argv[1]), "trial", Path("run"), {})
with tracked(tracker, "report", "report") as run:
    print("offline" if run.offline else "online")
"""
PROJECT = {"name": "selfdx", "entity": {"name": "ada"}}
# One answer serves every query that a short run makes.
GRAPHQL_DATA = {
    "viewer": {"id": "1", "entity": "ada", "username": "ada"},
    "upsertBucket": {"bucket": {"id": "1", "name": "1", "project": PROJECT}},
    "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        if self.server.status is None:
            return
        body = json.dumps({"data": GRAPHQL_DATA}).encode() if self.server.status == 200 else b"{}"
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def wandb_server():
    """It answers with its `status`, or drops the connection if that is None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status = 200
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def track(wandb_server, tmp_path):
    def run(mode="auto", *, logged_in=True, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **variables):
        address = f"127.0.0.1:{wandb_server.server_port}"
        if logged_in:
            (tmp_path / ".netrc").write_text(f"machine {address}\n  login user\n  password {KEY}\n")
        environment = {
            "HOME": str(tmp_path),
            "PATH": os.environ["PATH"],
            "WANDB_BASE_URL": f"http://{address}",
            "WANDB_ERROR_REPORTING": "false",
        }
        return subprocess.run(
            [sys.executable, "-c", SCRIPT, mode],
            cwd=tmp_path,
            env=environment | variables,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            timeout=120,
        )

    return run


def test_with_a_login_the_run_is_online(track):
    result = track()
    assert (result.returncode, result.stdout) == (0, "online\n"), result.stderr
    assert "wandb sync" not in result.stderr


def test_with_no_login_the_run_is_offline_and_a_terminal_gets_no_prompt(track, wandb_server):
    keyboard, terminal = os.openpty()
    try:
        # Nothing is typed, so a prompt would wait until the timeout.
        result = track(logged_in=False, stdin=terminal, stderr=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (result.returncode, result.stdout, wandb_server.paths) == (0, "offline\n", [])


@pytest.mark.parametrize("status", [401, None])
def test_a_refused_key_or_a_server_that_is_down_gives_an_offline_run(track, wandb_server, status):
    wandb_server.status = status
    result = track(WANDB_HTTP_TIMEOUT="2")
    assert (result.returncode, result.stdout) == (0, "offline\n"), result.stderr
    assert "would not start online" in result.stderr
    assert "wandb sync" in result.stderr
    assert KEY not in result.stderr


def test_a_run_that_is_asked_to_be_offline_sends_nothing(track, wandb_server):
    result = track("offline")
    assert (result.returncode, result.stdout, wandb_server.paths) == (0, "offline\n", [])


def test_finishing_a_run_is_given_less_time_than_the_other_ranks_will_wait(tmp_path):
    from torch.distributed.constants import default_pg_nccl_timeout

    from selfdx.core.tracking import Tracker, Tracking, tracked

    # A build of torch with no NCCL does not state its ten minutes.
    ranks_wait = default_pg_nccl_timeout.total_seconds() if default_pg_nccl_timeout else 600
    with tracked(Tracker(Tracking(mode="offline"), "trial", tmp_path, {}), "seed", "train") as run:
        assert 0 < run.settings.finish_timeout < ranks_wait
