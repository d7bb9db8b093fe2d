"""The real script under the real launcher, on a tiny Llama."""

import json
import math
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]
TWO = ["--multi_gpu", "--num_processes", "2"]
FSDP = ["--config_file", ROOT / "configs/accelerate/fsdp-4gpu.yaml", "--num_processes", "2"]


def launch(flags, *arguments, script=ROOT / "train/sft.py", cwd=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--main_process_port",
        port,
        *flags,
        script,
        *arguments,
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    environment = os.environ | loopback | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        list(map(str, command)), env=environment, cwd=cwd, capture_output=True, text=True, timeout=400
    )


@pytest.fixture(scope="module")
def train(tmp_path_factory, tiny_model):
    def run(flags, *arguments, script=ROOT / "train/sft.py", **changes):
        folder = tmp_path_factory.mktemp("launch")
        recipe = {"steps": 3, "seeds": [0, 1], "precision": "float32", "target_sentences": 2} | changes
        config = {"model": tiny_model, "out": ".", "train": recipe, "tracking": {"mode": "disabled"}}
        (folder / "tiny.yaml").write_text(yaml.safe_dump(config | {"arms": [{"name": "sft", "train": True}]}))
        result = launch(flags, folder / "tiny.yaml", *arguments, script=script)
        assert result.returncode == 0, result.stderr[-4000:]
        return folder / "adapters/sft", result.stdout

    return run


@pytest.fixture(scope="module")
def alone(train):
    return train([])[0]


def distance(first, second):
    left, right = (load_file(folder / "adapter_model.safetensors") for folder in (first, second))
    assert left.keys() == right.keys()
    return max(float((left[key] - right[key]).abs().max()) for key in left)


def record(folder):
    return json.loads((folder / "training.json").read_text())


def test_a_seed_gives_the_same_adapter_alone_as_after_another(train, alone):
    folder, _ = train([], "--seed", "1")
    assert [path.name for path in folder.glob("seed-*")] == ["seed-1"]
    assert distance(folder / "seed-1", alone / "seed-1") == 0
    assert distance(alone / "seed-0", alone / "seed-1") > 0.01


def test_two_processes_give_the_adapter_of_one(train, alone):
    folder, _ = train(TWO, micro_batch=2)
    assert record(folder / "seed-0")["processes"] == 2
    assert max(distance(folder / seed, alone / seed) for seed in ("seed-0", "seed-1")) < 1e-5


def test_fsdp2_with_the_shipped_config_gives_the_adapter_of_one_process(train, alone):
    folder, printed = train(FSDP, script=Path(__file__).with_name("on_cpu.py"))
    assert "sharded: True" in printed
    assert "sharded: False" not in printed
    assert max(distance(folder / seed, alone / seed) for seed in ("seed-0", "seed-1")) < 1e-5
    assert record(folder / "seed-1")["validation_loss"] == pytest.approx(
        record(alone / "seed-1")["validation_loss"], abs=1e-4
    )


def test_fsdp2_trains_a_float32_adapter_on_a_bfloat16_base(train, alone):
    folder, printed = train(FSDP, script=Path(__file__).with_name("on_cpu.py"), precision="bfloat16")
    assert "sharded: True" in printed
    assert {tensor.dtype for tensor in load_file(folder / "seed-1/adapter_model.safetensors").values()} == {
        torch.float32
    }
    assert record(folder / "seed-1")["validation_loss"] == pytest.approx(
        record(alone / "seed-1")["validation_loss"], abs=0.02
    )


def test_qlora_trains_and_saves(train, alone):
    flags = ["--config_file", ROOT / "configs/accelerate/qlora-ddp.yaml"]
    folder, _ = train(flags, quantize="nf4", precision="bfloat16")
    assert record(folder / "seed-1")["strategy"] == "qlora"
    assert 0 < distance(folder / "seed-1", alone / "seed-1") < 1e-3


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_stopped_seed_goes_on_to_the_adapter_of_an_unbroken_run(alone, tmp_path, monkeypatch, ending):
    script = Path(__file__).with_name("on_cpu.py")
    config = yaml.safe_load((alone.parents[1] / "tiny.yaml").read_text())
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(config))
    folder = tmp_path / "adapters/sft"
    monkeypatch.setenv("STOP_WITH", ending)
    assert launch(FSDP, tmp_path / "tiny.yaml", "--seed", "1", script=script).returncode != 0
    assert not (folder / "seed-1").exists()

    monkeypatch.delenv("STOP_WITH")
    # The killed run goes on in one process, since a checkpoint suits any number.
    result = launch([] if ending == "SIGKILL" else FSDP, tmp_path / "tiny.yaml", "--seed", "1", script=script)
    assert f"going on from step {1 if ending == 'SIGKILL' else 2}." in result.stderr, result.stderr[-3000:]
    assert distance(folder / "seed-1", alone / "seed-1") < 1e-5
    assert record(folder / "seed-1")["losses"] == [
        pytest.approx(row, abs=1e-4) for row in record(alone / "seed-1")["losses"]
    ]
    assert not list(folder.glob(".*checkpoint*"))


@pytest.mark.parametrize(("ending", "requeued"), [(signal.SIGUSR1, "requeue 7\n"), (signal.SIGTERM, "")])
def test_a_slurm_job_lets_its_command_save_and_requeues_at_its_time_limit(tmp_path, ending, requeued):
    command = "trap 'sleep 0.3; echo saved; exit 143' TERM; echo started; while :; do sleep 0.05; done"
    job = f'set -euo pipefail; scontrol() {{ echo "$@"; }}; source {ROOT}/scripts/slurm/requeue.sh; '
    job += 'run_or_requeue bash -c "$0"'
    environment = os.environ | {"SLURM_JOB_ID": "7"}
    with subprocess.Popen(["bash", "-c", job, command], env=environment, stdout=subprocess.PIPE, text=True) as running:
        assert running.stdout.readline() == "started\n"
        running.send_signal(ending)
        assert running.stdout.read() == f"saved\n{requeued}"
    assert running.returncode == 143


def test_a_sweep_and_dpo_under_fsdp2_give_the_adapters_of_one_process(alone, tmp_path):
    config = yaml.safe_load((alone.parents[1] / "tiny.yaml").read_text())
    config["train"] |= {"seeds": [1]}
    dpo = {"method": "dpo", "pairs": "minimal-train", "learning_rate": 1e-4}
    config["arms"] = [
        {"name": "grid", "train": True, "sweep": {"rank": [4, 32]}, "checkpoints": [2]},
        {"name": "dpo", "train": dpo},
        {"name": "after", "train": dpo | {"start": "grid/rank-32"}},
    ]
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump(config))
    sharded = launch(FSDP, tmp_path / "grid.yaml", script=Path(__file__).with_name("on_cpu.py"))
    assert sharded.returncode == 0, sharded.stderr[-4000:]
    assert "sharded: False" not in sharded.stdout
    assert sharded.stderr.count("Training as") == 2
    adapters = tmp_path / "adapters"
    assert distance(adapters / "grid/rank-32/seed-1", alone / "seed-1") < 1e-5
    assert [row["step"] for row in record(adapters / "grid/rank-4/step-2/seed-1")["losses"]][-1] == 2
    for arm in ("dpo", "after"):
        first, *_, last = (row["loss"] for row in record(adapters / arm / "seed-1")["losses"] if "loss" in row)
        assert first == pytest.approx(math.log(2), abs=1e-4)
        assert last != pytest.approx(math.log(2), abs=1e-4)
    assert 0 < distance(adapters / "after/seed-1", adapters / "grid/rank-32/seed-1") < 1e-3

    # Alone, the small rank has layers of its own size, and DPO is the first to use its model.
    config["arms"] = [{"name": "small", "train": {"rank": 4}}, {"name": "dpo", "train": dpo}]
    (tmp_path / "apart.yaml").write_text(yaml.safe_dump(config | {"out": "apart"}))
    assert launch([], tmp_path / "apart.yaml").returncode == 0
    assert distance(tmp_path / "apart/adapters/small/seed-1", adapters / "grid/rank-4/seed-1") < 1e-5
    assert distance(tmp_path / "apart/adapters/dpo/seed-1", adapters / "dpo/seed-1") < 1e-5


def test_a_bare_launch_that_cannot_fit_stops_before_any_download_and_names_quick(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    result = launch([], "--set", "train.precision=float32", "--set", "train.micro_batch=8", cwd=tmp_path)
    assert result.returncode != 0
    assert "Llama-3.3-70B-Instruct does not fit" in result.stderr
    assert "`quick`" in result.stderr
    assert list(tmp_path.iterdir()) == []
