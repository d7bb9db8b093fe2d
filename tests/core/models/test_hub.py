import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from selfdx.core.errors import InputError
from selfdx.core.models.hub import folder_digest, locate

pytestmark = pytest.mark.slow


def offline(*arguments, **variables):
    command = [sys.executable, "-m", "selfdx", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | {"HF_HUB_OFFLINE": "1"} | variables, capture_output=True, text=True)


def test_after_fetch_a_node_generates_with_no_network_and_no_judge_key(cli, experiment, tmp_path):
    (tmp_path / "one.csv").write_text("id,caution\n1,Just cramp?\n")
    config = experiment(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        cases="one.csv",
        engine={"kind": "embedded"},
        sampling={"samples": 1, "max_tokens": 2},
        judge={"kind": "llm", "model": "judge", "url": "http://127.0.0.1:9/v1", "api_key_env": "SELFDX_UNSET_KEY"},
    )
    assert "SmolLM2-135M-Instruct" in cli("fetch", config).out
    result = offline("run", config, "--until", "generate")
    assert result.returncode == 0, result.stderr
    assert "set SELFDX_UNSET_KEY" in cli("judge", config).err


def test_a_model_that_was_not_fetched_says_so(tmp_path):
    result = offline("fetch", "quick", HF_HUB_CACHE=str(tmp_path))
    assert (result.returncode, "Run `selfdx fetch` online" in result.stderr) == (2, True)


def test_a_local_model_is_known_by_its_weights_and_not_its_path(tiny_model, tmp_path):
    same, changed = (shutil.copytree(tiny_model, tmp_path / name) for name in ("same", "changed"))
    weights = changed / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    assert folder_digest(same) == folder_digest(Path(tiny_model)) != folder_digest(changed)


def test_a_copy_that_lacks_its_vocabulary_is_not_whole(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "cut-short")
    (folder / "tokenizer.json").unlink()
    with pytest.raises(InputError, match="a tokenizer"):
        locate(str(folder))


class LaggingMirror(BaseHTTPRequestHandler):
    """It names a newer commit for `main` than the one whose files it holds."""

    held, newer = "a" * 40, "b" * 40

    def do_GET(self):
        names = ("config.json", "tokenizer.json", "model.safetensors")
        listing = [{"type": "file", "path": name, "size": 2, "oid": name} for name in names]
        body = listing if "/tree/" in self.path else {"id": "owner/model", "sha": self.newer}
        content = json.dumps({} if "/resolve/" in self.path else body).encode()
        self.send_response(404 if self.newer in self.path else 200)
        self.send_header("X-Repo-Commit", self.held)
        self.send_header("ETag", hashlib.sha1(self.path.rpartition("/")[2].encode()).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET


def test_a_mirror_that_lags_gives_the_commit_that_it_holds(tmp_path):
    script = (
        "from selfdx.core.models.hub import *; m = 'owner/model'; check_available(m); locate(m); print(commit_of(m))"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), LaggingMirror) as mirror:
        threading.Thread(target=mirror.serve_forever).start()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_CACHE": str(tmp_path)}
        result = subprocess.run([sys.executable, "-c", script], env=os.environ | variables, capture_output=True)
        mirror.shutdown()
    assert result.stdout.decode().strip() == LaggingMirror.held, result.stderr
