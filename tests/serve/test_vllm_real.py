"""A real vLLM server, started and stopped by the kit. scripts/test-vllm.sh runs these."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from urllib.request import Request, urlopen

import psutil
import pytest
import yaml
from safetensors.torch import load_file, save_file

from rows import read_jsonl
from selfdx.core.files import write_jsonl
from selfdx.data.read import read_pairs

pytestmark = pytest.mark.vllm
ARMS = [{"name": "base"}, {"name": "prompt-1", "prompt": "prompt-1"}, {"name": "sft", "train": True}]


def selfdx(*arguments):
    return [sys.executable, "-m", "selfdx", *map(str, arguments)]


def servers_of(model):
    """Workers rename themselves, so they are known by a variable that they inherit."""
    found = [
        p for p in psutil.process_iter(["environ", "status"]) if (p.info["environ"] or {}).get("SELFDX_TEST") == model
    ]
    return [process for process in found if process.info["status"] != psutil.STATUS_ZOMBIE]


@pytest.fixture(scope="module")
def environment(tiny_model):
    return os.environ | {"SELFDX_TEST": tiny_model, "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("vllm")
    write_jsonl(folder / "cases.jsonl", read_pairs("dev")[:3])
    settings = {
        "model": tiny_model,
        "out": "run",
        "cases": "cases.jsonl",
        "engine": {"kind": "vllm", "executable": os.environ["SELFDX_VLLM"], "precision": "float32"},
        "sampling": {"samples": 1, "temperature": 0, "max_tokens": 12},
        "train": {"steps": 3, "learning_rate": 2e-3, "target_sentences": 2, "precision": "float32"},
        "arms": ARMS,
        "report": {"allow_cut_off": 1, "resamples": 200},
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(settings))
    return folder / "tiny.yaml"


@pytest.fixture(scope="module")
def finished(config, environment):
    result = subprocess.run(
        selfdx("run", config, "--until", "generate"), env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "3 adapters are live" in result.stderr
    return config.parent / "run"


def replies(folder):
    # A reply may be cut off inside a character, which vLLM holds back.
    rows = read_jsonl(folder / "responses.jsonl")
    return {(row["arm"], row["pair_id"], row["side"]): row["response"].rstrip("\ufffd") for row in rows}


def test_greedy_replies_match_the_embedded_engine_and_no_process_is_left(cli, config, finished, tiny_model, tmp_path):
    assert servers_of(tiny_model) == []
    assert cli("run", config).status == 0
    shutil.copytree(finished / "adapters", tmp_path / "adapters")
    assert cli("generate", config, "--out", tmp_path, "--set", "engine.kind=embedded").status == 0
    served = replies(finished)
    assert served == replies(tmp_path)
    assert len({served[arm, "dev-c01", "caution"] for arm, _, _ in served}) == 5


def test_an_adapter_with_wrong_key_prefixes_is_caught(config, finished, environment, tiny_model, tmp_path):
    broken = shutil.copytree(finished / "adapters/sft/seed-0", tmp_path / "broken")
    weights = load_file(broken / "adapter_model.safetensors")
    save_file(
        {key.replace(".layers.", ".module.layers."): value.clone() for key, value in weights.items()},
        broken / "adapter_model.safetensors",
    )
    command = selfdx("generate", config, "--out", tmp_path / "run", "--set", f"arms=[{{name: bad, adapter: {broken}}}]")
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert "it changes nothing" in result.stderr
    assert read_jsonl(tmp_path / "run/responses.jsonl") == []
    assert servers_of(tiny_model) == []


def test_serve_answers_its_printed_requests_lets_generate_attach_and_ends_on_sigterm(
    cli, config, finished, environment, tiny_model, tmp_path
):
    shutil.copytree(finished / "adapters", tmp_path / "adapters")
    with subprocess.Popen(
        selfdx("serve", config, "--out", tmp_path), env=environment, stdout=subprocess.PIPE, text=True
    ) as serving:
        try:
            commands = []
            for line in serving.stdout:
                if line.startswith("Serving"):
                    break
                commands += [shlex.split(line)] if line.startswith("curl") else []
            assert len(commands) == 5
            for words in commands:
                with urlopen(Request(words[1], words[-1].encode(), {"Content-Type": "application/json"})) as answer:
                    assert json.load(answer)["model"] == json.loads(words[-1])["model"]
            changes = ["arms.prompt-1.prompt=prompt-2", "sampling.temperature=0.7", "sampling.stop_at_window=true"]
            result = cli(
                "generate", config, "--out", tmp_path, *(word for change in changes for word in ("--set", change))
            )
            assert result.status == 0, result.err
            assert "Using the vLLM server" in result.err
            assert len(servers_of(tiny_model)) > 2
        finally:
            serving.send_signal(signal.SIGTERM)
    assert servers_of(tiny_model) == []


def test_a_merged_export_loads_and_replies_as_its_adapter_does(cli, config, finished, tmp_path):
    assert cli("run", config).status == 0
    assert cli("export", finished, "--arm", "sft/seed-0", "--merge", "--to", tmp_path / "merged").status == 0
    changes = ["--set", f"model={tmp_path / 'merged'}", "--set", "arms=[{name: merged}]"]
    result = cli("generate", config, "--out", tmp_path / "run", *changes)
    assert result.status == 0, result.err
    of_the_adapter = {key[1:]: reply for key, reply in replies(finished).items() if key[0] == "sft/seed-0"}
    assert {key[1:]: reply for key, reply in replies(tmp_path / "run").items()} == of_the_adapter
