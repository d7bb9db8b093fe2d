"""What the kit asks of vLLM, and what it does when vLLM fails. The failing servers are shell scripts."""

import json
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
from selfdx.core.records import digest
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.selftest import engine_as_in_the_real_run
from selfdx.serve.endpoint import Endpoint
from selfdx.serve.endpoint.client import Client
from selfdx.serve.engine import Arm
from selfdx.serve.vllm import Vllm
from selfdx.serve.vllm.canary import prove
from selfdx.serve.vllm.command import server_arguments, server_environment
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
    plan = config.engine.plan(Experiment(config).deployments_on(Machine(0))[0], Machine(4, 80 * GIB))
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
        "--max-num-seqs": str(plan.concurrency),
    }
    assert {flag: words[words.index(flag) + 1] for flag in expected} == expected
    assert 2 * 8192 < int(words[words.index("--max-model-len") + 1]) < 20_000
    assert "--enforce-eager" not in words
    on_cpu = server_arguments(plan, adapters, 8000, has_gpu=False)
    assert on_cpu[on_cpu.index("--max-loras") + 1] == "4"


@pytest.mark.slow
def test_a_server_that_dies_shows_the_cause_and_the_end_of_its_log(cli, with_vllm):
    result = cli("generate", with_vllm("echo 'OutOfMemoryError: on GPU 3'; seq 100; exit 7"))
    assert result.status == 1
    assert all(words in result.err for words in ("status 7", "OutOfMemoryError: on GPU 3", "\n100\n", "repeat"))


@pytest.mark.slow
def test_a_server_that_never_comes_up_is_stopped(cli, with_vllm, tmp_path):
    result = cli("generate", with_vllm("echo $$ >pid; exec sleep 300", startup_timeout=1))
    assert "not up within engine.startup_timeout" in result.err
    assert is_gone(int((tmp_path / "pid").read_text()))


@pytest.mark.slow
@pytest.mark.parametrize("in_args", [False, True])
def test_a_taken_port_is_found_before_the_model_loads(cli, with_vllm, tmp_path, in_args):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        setting = {"args": [f"--port={port}"]} if in_args else {"port": port}
        result = cli("generate", with_vllm("touch started", **setting))
    assert (result.status, "is in use" in result.err, (tmp_path / "started").exists()) == (2, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_command(with_vllm, tmp_path, ending):
    config = with_vllm("sleep 300 & echo $$ $! >draft; mv draft pids; wait")
    with subprocess.Popen([sys.executable, "-m", "selfdx", "generate", config]) as command:
        eventually((tmp_path / "pids").exists)
        time.sleep(0.5)
        command.send_signal(ending)
    eventually(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


@pytest.mark.slow
def test_the_canary_catches_a_template_that_drifts(server, tiny_model):
    server.answer = lambda _: Raw(200, {"tokens": [0, *ChatTemplate(tiny_model).prompt_ids(SAMPLE_CHAT)]})
    with (
        closing(Client(Endpoint(url=server.url))) as client,
        pytest.raises(InputError, match="builds prompts differently"),
    ):
        prove(client, server.url, tiny_model, [Arm("base", "bot", Vllm())])


def test_the_server_compiles_nothing_with_flashinfer_and_has_time_to_load():
    config = load_config("paper")
    plan = config.engine.plan(Experiment(config).deployments_on(Machine(0))[0], Machine(8, 80 * GIB))
    words = server_arguments(plan, [], 8000, has_gpu=True)
    assert json.loads(words[words.index("--compilation-config") + 1]) == {"pass_config": {"fuse_allreduce_rms": False}}
    environment = server_environment("vllm", config.engine, has_gpu=True)
    assert environment["VLLM_ENGINE_READY_TIMEOUT_S"] == "3600"
    assert environment["VLLM_ALLREDUCE_USE_FLASHINFER"] == environment["VLLM_USE_FLASHINFER_SAMPLER"] == "0"


@pytest.fixture
def node(monkeypatch):
    """Stand in for a node with this many 80 GB GPUs, whose 70B is at a fixed commit."""

    def with_gpus(count):
        for module in ("serve.vllm", "experiment.serving", "experiment.selftest", "train.training"):
            monkeypatch.setattr(f"selfdx.{module}.this_machine", lambda: Machine(count, 80 * GIB))
        for module in ("serve.local", "train.training"):
            monkeypatch.setattr(f"selfdx.{module}.model_identity", lambda model: {"name": model, "commit": "abc"})
        monkeypatch.setattr("selfdx.train.launcher.launcher_file", lambda name: None)

    return with_gpus


def hash_with(*args):
    return Arm("base", load_config("paper").model, Vllm(args=args)).hash


def test_any_argument_changes_the_identity_but_a_secret_does_not(node, monkeypatch):
    node(4)
    arguments = [(), ("--gpu-memory-utilization", "0.8"), ("--a-future-option",), ("-q", "fp8"), ("-q", "awq")]
    assert len({hash_with(*args) for args in arguments}) == len(arguments)

    in_json = ("--kv-transfer-config", '{"password": "${MINE}"}')
    hashes = set()
    for secret in ("first-secret-1", "second-secret-2"):
        monkeypatch.setenv("MINE", secret)
        assert hash_with("--hf_token=${MINE}", "--api-key", "${MINE}") == hash_with()
        hashes.add(hash_with(*in_json))
    assert len(hashes) == 1


def test_what_an_argument_points_to_is_part_of_the_identity(node, monkeypatch, tmp_path):
    node(4)
    monkeypatch.chdir(tmp_path)
    by_variable, by_file = set(), set()
    for value in ("fp8", "auto"):
        monkeypatch.setenv("CACHE_TYPE", value)
        Path("vllm.yaml").write_text(f"kv-cache-dtype: {value}")
        by_variable.add(hash_with("--kv-cache-dtype=${CACHE_TYPE}"))
        by_file.add(hash_with("--config", "vllm.yaml"))
    assert len(by_variable) == len(by_file) == 2


@pytest.mark.parametrize(
    ("gpus", "changes", "served_in"),
    [
        (8, [], "none"),
        (2, [], "nf4"),
        (1, [], "nf4"),
        (8, ["train.quantize=nf4"], "nf4"),
        (2, ["engine.quantize=fp8"], "fp8"),
        (2, ["arms=[{name: base}]"], "fp8"),
        (8, ["arms.sft.train={quantize: nf4}"], "none"),
    ],
)
def test_every_arm_is_served_on_the_weights_that_the_adapters_train_on(node, tmp_path, gpus, changes, served_in):
    node(gpus)
    experiment = Experiment(load_config("paper", changes, tmp_path))
    assert {arm.engine.resolve(arm.model)["engine"]["quantize"] for arm in experiment.arms} == {served_in}
    (deployment, _) = experiment.deployments
    plan = deployment.arms[0].engine.plan(deployment, Machine(gpus, 80 * GIB))
    words = server_arguments(plan, [], 8000, has_gpu=True)
    method = words[words.index("--quantization") + 1] if "--quantization" in words else None
    assert method == {"none": None, "fp8": "fp8_per_tensor", "nf4": "bitsandbytes"}[served_in]


def test_stored_adapters_decide_the_weights_as_planned_ones_do(node, tmp_path):
    def base_hash(*changes, trains):
        return Experiment(load_config("paper", changes, tmp_path), trains=trains).arms[0].hash

    node(2)
    before_training = base_hash(trains=True)
    for build in Experiment(load_config("paper", [], tmp_path)).builds:
        build.folder.mkdir(parents=True)
        (build.folder / "training.json").write_text(json.dumps({"strategy": "qlora", "precision": "bfloat16"}))
    assert base_hash(trains=True) == base_hash(trains=False) == before_training

    # The adapters move to a node that could hold the model unquantised.
    node(8)
    assert base_hash(trains=False) == before_training != base_hash(trains=True)
    assert base_hash(f"arms=[{{name: base}}, {{name: given, adapter: {build.folder}}}]", trains=True) == before_training


def test_the_self_test_and_the_node_check_get_the_real_runs_server(node, tmp_path):
    node(2)
    paper = Experiment(load_config("paper", ["engine.args=[--seed=1]"], tmp_path))
    deployment = paper.deployments[0]
    planned = deployment.arms[0].engine.plan(deployment, Machine(2, 80 * GIB))
    small = load_config("quick", [f"engine={json.dumps(engine_as_in_the_real_run(paper))}"]).engine
    assert (small.kind, small.quantize, small.tensor_parallel, small.args) == ("vllm", "nf4", 2, ("--seed=1",))
    assert small.concurrency == planned.concurrency


def test_a_format_1_folder_keeps_its_replies_and_the_weights_that_made_them(node, tmp_path):
    def base_arm(*args):
        return Experiment(load_config("paper", [f"engine.args={json.dumps(args)}"], tmp_path)).arms[0]

    node(2)
    config = load_config("paper", ["engine.args=[--swap-space, '2']"])
    (tmp_path / "config.yaml").write_text(json.dumps(config.as_stored()))
    manifest = {"format": 1, "served_as": {"base": ["fp8"]}, "model_revisions": {config.model: "abc"}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))

    hash_in_format_1 = digest(config.model, ["vllm", "auto", "fp8"], {}, None)
    assert base_arm("--swap-space", "2").hash == hash_in_format_1
    assert base_arm("--swap-space", "2", "--hf-token", "${HF_TOKEN}").hash == hash_in_format_1
    assert base_arm("--swap-space", "4").hash != hash_in_format_1


@pytest.mark.slow
def test_secrets_reach_the_server_but_not_its_command_line_or_the_run_folder(cli, with_vllm, tmp_path, monkeypatch):
    secrets = {"HUB": "hub-secret-1", "DOOR": "door-secret-2", "STORE": "store-secret-3"}
    for name, value in (secrets | {"SEED": "7"}).items():
        monkeypatch.setenv(name, value)
    args = ["--seed=${SEED}", "--hf-token", "${HUB}", "--api_key=${DOOR}", "--kv-config", '{"password": "${STORE}"}']
    script = 'echo "$@" >argv; for last; do :; done; (echo $HF_TOKEN $VLLM_API_KEY; cat "$last") | tee told; exit 1'
    result = cli("generate", with_vllm(script, args=args))

    assert "--seed=7" in (tmp_path / "argv").read_text()
    stored = [path.read_text() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    shown = "".join([result.out, result.err, (tmp_path / "argv").read_text(), *stored])
    for secret in secrets.values():
        assert secret in (tmp_path / "told").read_text()
        assert secret not in shown
    assert "[key] [key]" in (tmp_path / "run/vllm.log").read_text()


@pytest.mark.slow
def test_what_vllm_would_refuse_is_found_before_training(cli, with_vllm, tmp_path):
    config = with_vllm("touch started")
    result = cli("run", config, "--set", "arms=[{name: sft, train: {peft: {use_dora: true}}}]")
    assert "cannot serve an adapter with `use_dora`" in result.err
    assert not (tmp_path / "run/adapters").exists()


def test_the_startup_timeout_has_a_limit():
    with pytest.raises(InputError, match=r"startup_timeout.*86400"):
        load_config("paper", ["engine.startup_timeout=1000000000"])
