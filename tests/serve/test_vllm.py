"""What the kit asks of vLLM, and what it does when vLLM fails. The failing servers are shell scripts."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from selfdx.core.errors import InputError
from selfdx.core.models.adapters import Adapter
from selfdx.core.models.machine import GIB, Machine
from selfdx.core.models.templates import SAMPLE_CHAT, ChatTemplate
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.serve.endpoint import Endpoint
from selfdx.serve.endpoint.client import Client
from selfdx.serve.engine import Arm
from selfdx.serve.vllm import Vllm
from selfdx.serve.vllm.canary import prove
from selfdx.serve.vllm.server import server_arguments
from stub import Raw


@pytest.fixture
def with_vllm(experiment, tiny_model, tmp_path):
    def write(script, **engine):
        (tmp_path / "vllm").write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
        (tmp_path / "vllm").chmod(0o755)
        return experiment(model=tiny_model, engine={"kind": "vllm", "executable": str(tmp_path / "vllm")} | engine)

    return write


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_70b_server_gets_no_harmful_default():
    config = load_config("paper")
    plan = config.engine.plan(Experiment(config).deployments[0], Machine(4, 80 * GIB))
    adapters = [Adapter(folder=Path(f"seed-{rank}"), rank=rank, hash=f"{rank:024}") for rank in (8, 24, 25)]
    words = server_arguments(plan, adapters, 8000, has_gpu=True)
    expected = {
        "--host": "127.0.0.1",
        "--dtype": "bfloat16",
        "--tensor-parallel-size": "4",
        "--generation-config": "vllm",
        "--max-lora-rank": "32",
        "--max-loras": "3",
        "--max-cpu-loras": "3",
    }
    assert {flag: words[words.index(flag) + 1] for flag in expected} == expected
    assert 2 * 8192 < int(words[words.index("--max-model-len") + 1]) < 20_000
    assert "--enforce-eager" not in words
    on_cpu = server_arguments(plan, adapters, 8000, has_gpu=False)
    assert on_cpu[on_cpu.index("--max-loras") + 1] == "4"


def test_a_server_that_dies_shows_the_cause_and_the_end_of_its_log(cli, with_vllm):
    result = cli("generate", with_vllm("echo 'OutOfMemoryError: on card 3'; seq 100; exit 7"))
    assert result.status == 1
    assert all(words in result.err for words in ("status 7", "OutOfMemoryError: on card 3", "\n100\n", "repeat"))


def test_a_server_that_never_comes_up_is_stopped(cli, with_vllm, tmp_path):
    result = cli("generate", with_vllm("echo $$ >pid; exec sleep 300", startup_timeout=1))
    assert "not up within engine.startup_timeout" in result.err
    assert is_gone(int((tmp_path / "pid").read_text()))


def test_a_taken_port_is_found_before_the_model_loads(cli, with_vllm, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("generate", with_vllm("touch started", port=taken.getsockname()[1]))
    assert (result.status, "is in use" in result.err, (tmp_path / "started").exists()) == (2, True, False)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_command(with_vllm, tmp_path, ending):
    config = with_vllm("sleep 300 & echo $$ $! >draft; mv draft pids; wait")
    # A test runner in the background passes an ignored SIGINT on to its children.
    with subprocess.Popen(
        [sys.executable, "-m", "selfdx", "generate", config],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        eventually((tmp_path / "pids").exists)
        time.sleep(0.5)
        command.send_signal(ending)
    eventually(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


def test_the_canary_catches_a_template_that_drifts(server, tiny_model):
    server.answer = lambda _: Raw(200, {"tokens": [0, *ChatTemplate(tiny_model).prompt_ids(SAMPLE_CHAT)]})
    with (
        closing(Client(Endpoint(url=server.url))) as client,
        pytest.raises(InputError, match="builds prompts differently"),
    ):
        prove(client, server.url, tiny_model, [Arm("base", "bot", Vllm())])


def test_only_arguments_that_change_replies_make_other_work():
    def identity(*args):
        return Arm("base", "owner/model", Vllm(args=args)).hash

    assert identity("--gpu-memory-utilization", "0.8") == identity()
    assert identity("--quantization", "fp8", "--swap-space", "2") == identity("--quantization", "fp8") != identity()
    assert identity("--quantization", "awq") != identity("--quantization", "fp8")


@pytest.mark.parametrize(("gpus", "method"), [(2, "fp8_per_tensor"), (1, "bitsandbytes")])
def test_fewer_cards_quantise_on_loading_and_make_other_work(monkeypatch, gpus, method):
    def identity_on(machine):
        monkeypatch.setattr("selfdx.serve.vllm.this_machine", lambda: machine)
        return Arm("base", config.model, config.engine).hash

    config = load_config("paper")
    plan = config.engine.plan(Experiment(config).deployments[0], Machine(gpus, 80 * GIB))
    words = server_arguments(plan, [], 8000, has_gpu=True)
    assert words[words.index("--quantization") + 1] == method
    assert identity_on(Machine(gpus, 80 * GIB)) != identity_on(Machine(4, 80 * GIB)) == identity_on(Machine(0))


def test_the_server_is_told_to_compile_no_sampler(cli, with_vllm, tmp_path):
    cli("generate", with_vllm("echo $VLLM_USE_FLASHINFER_SAMPLER >told"))
    assert (tmp_path / "told").read_text() == "0\n"
