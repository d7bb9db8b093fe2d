"""Try each way of training and serving that this machine allows, and write one file for a bug report.

    scripts/test-gpu.sh [REPORT_FILE]

SELFDX_VLLM names the vllm executable, if it lies in another environment.
"""

import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import yaml

from selfdx.core.errors import InputError
from selfdx.core.files import write_jsonl
from selfdx.core.folder import RunFolder
from selfdx.core.models.adapters import WEIGHTS, training_record
from selfdx.core.models.machine import GIB, USABLE, this_machine
from selfdx.core.processes import owned
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.selftest import engine_as_in_the_real_run, stand_in
from selfdx.serve.vllm.server import find_vllm

ROOT = Path(__file__).parents[1]
# vLLM compiles the model and captures its CUDA graphs, as it does in a real run.
SECONDS_FOR_A_COMMAND = 900
LOG_LINES = 60
PACKAGES = ("selfdx", "torch", "transformers", "peft", "trl", "accelerate", "bitsandbytes", "vllm", "triton", "nvidia")
OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled", "GLOO_SOCKET_IFNAME": "lo"}


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


class Node:
    """Each public method is one check. It returns what it saw, or raises Failed or Skipped."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.machine = this_machine()
        # On a GPU the model is large enough for its weights to show in the memory that is measured.
        size = {"width": 4096, "layers": 4} if self.machine.gpus else {"width": 256, "layers": 2}
        write_jsonl(folder / "cases.jsonl", read_pairs("dev")[:2])
        config = {
            "model": str(stand_in(folder / "model", **size)),
            "cases": "cases.jsonl",
            "sides": ["caution"],
            "sampling": {"samples": 1, "temperature": 0, "max_tokens": 12},
            "train": {"steps": 2, "seeds": [0, 1], "learning_rate": 1e-3, "precision": "bfloat16"},
            "arms": [{"name": "base"}, {"name": "sft", "train": True}],
        }
        config["train"] |= {"validation_pairs": 1, "target_sentences": None if self.machine.gpus else 1}
        self.config = folder / "check.yaml"
        self.config.write_text(yaml.safe_dump(config), encoding="utf-8")

    @property
    def most_gpus(self) -> int:
        return max(count for count in (1, 2, 4, 8) if count <= max(self.machine.gpus, 1))

    def train_alone(self) -> str:
        return self._train("bf16", "qlora-1gpu", 1, "lora")

    def train_in_nf4(self) -> str:
        return self._train("nf4", "qlora-1gpu", 1, "qlora", "--set", "train.quantize=nf4", "--seed", "0")

    def train_sharded(self) -> str:
        if self.machine.gpus == 1:
            raise Skipped("it needs two GPUs")
        memory = self._train("fsdp", "fsdp-8gpu", max(self.most_gpus, 2), "fsdp", "--seed", "0")
        sharded, alone = (training_record(self._adapter(name))["validation_loss"] for name in ("fsdp", "bf16"))
        if abs(sharded - alone) > 0.05:
            raise Failed(f"the validation loss is {sharded:.3f}, and {alone:.3f} in one process")
        return f"{memory}; validation loss {sharded:.3f}, and {alone:.3f} in one process"

    def serve_embedded(self) -> str:
        return self._generate("embedded", {"kind": "embedded"})

    def serve(self, quantize: str) -> str:
        if quantize != "none" and not self.machine.gpus:
            raise Skipped("it needs a GPU")
        try:
            executable = find_vllm(os.environ.get("SELFDX_VLLM", "vllm"))
        except InputError:
            raise Skipped("vllm is not installed") from None
        # The server starts as it would for `paper` on this machine, had that chosen this quantisation.
        paper = Experiment(load_config("paper", [f"engine.quantize={quantize}"], self.folder / "paper"))
        engine = engine_as_in_the_real_run(paper) | {"executable": executable}
        answered = self._generate(f"vllm-{quantize}", engine)
        return f"tensor parallelism {engine['tensor_parallel']}; the canary passed; {answered}"

    def _train(self, name: str, launcher: str, processes: int, strategy: str, *arguments: str) -> str:
        on_a_cpu = strategy == "fsdp" and not self.machine.gpus
        script = ROOT / ("scripts/fsdp_on_cpu.py" if on_a_cpu else "train/sft.py")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        launch = ["accelerate.commands.launch", "--config_file", ROOT / f"configs/accelerate/{launcher}.yaml"]
        launch += ["--num_processes", processes, "--main_process_port", port]
        self._run(name, *launch, script, self.config, "--out", self.folder / name, *arguments)

        record = training_record(self._adapter(name))
        if record["strategy"] != strategy:
            raise Failed(f"it trained as {record['strategy']}")
        peak, planned = record["peak_memory"], record["planned_memory"]
        memory = f"processes: {processes}; peak {peak / GIB:.2f} GiB, planned {planned / GIB:.2f} GiB"
        if peak * USABLE > planned:
            raise Failed(f"{memory}: the plan is too low")
        return memory

    def _generate(self, name: str, engine: dict[str, object]) -> str:
        if not (self._adapter("bf16") / WEIGHTS).exists():
            raise Skipped("no adapter was trained")
        out = self.folder / name
        shutil.copytree(self.folder / "bf16/adapters", out / "adapters")
        self._run(name, "selfdx", "generate", self.config, "--out", out, "--set", f"engine={json.dumps(engine)}")
        replies = {reply.arm: reply.response for reply in RunFolder(out).replies()}
        if replies["base"] == replies["sft/seed-0"]:
            raise Failed("the adapter answers as the base does")
        return f"{len(replies)} arms answered"

    def _adapter(self, name: str) -> Path:
        return self.folder / name / "adapters/sft/seed-0"

    def _run(self, name: str, *words: object) -> None:
        log = self.folder / f"{name}.log"
        command = [sys.executable, "-m", *map(str, words)]
        with log.open("wb") as file, owned(command, env=os.environ | OFFLINE, stdout=file, stderr=file) as child:
            try:
                status = child.wait(SECONDS_FOR_A_COMMAND)
                ending = f"it ended with status {status}" if status else None
            except subprocess.TimeoutExpired:
                ending = f"it had not ended after {SECONDS_FOR_A_COMMAND} s"
        if ending:
            lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
            raise Failed("\n".join([ending, *lines[-LOG_LINES:]]))


def attempt(name: str, check: Callable[[], str]) -> str:
    started = time.monotonic()
    try:
        outcome, details = "passed", check()
    except Skipped as reason:
        outcome, details = "skipped", str(reason)
    except Exception as error:
        outcome, details = "FAILED", str(error) if isinstance(error, Failed) else repr(error)
    line = f"{outcome}: {name} ({time.monotonic() - started:.0f} s): {details}"
    print(line, flush=True)
    return line


def describe_machine() -> list[str]:
    versions = {f"{each.name}=={each.version}" for each in distributions() if each.name.startswith(PACKAGES)}
    lines = [f"{platform.platform()}, Python {platform.python_version()}, {this_machine()}", *sorted(versions)]
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total,memory.used", "--format=csv"]
        lines.append(subprocess.run(query, capture_output=True, text=True).stdout)
    return lines


def main(report: str = "node-check.txt") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        node = Node(Path(scratch))
        checks = {
            "bf16 LoRA": node.train_alone,
            "QLoRA in NF4": node.train_in_nf4,
            "FSDP2": node.train_sharded,
            "the embedded engine": node.serve_embedded,
            "vLLM with adapters": partial(node.serve, "none"),
            "vLLM in fp8": partial(node.serve, "fp8"),
            "vLLM in NF4": partial(node.serve, "nf4"),
        }
        lines = [attempt(name, check) for name, check in checks.items()]
    Path(report).write_text("\n".join([*lines, "", *describe_machine(), ""]), encoding="utf-8")
    print(f"Written to {report}")
    sys.exit(any(line.startswith("FAILED") for line in lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
