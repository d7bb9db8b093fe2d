"""What a GPU node must have besides memory: a new enough driver, a C compiler, and GPUs that nobody else is using."""

import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from selfdx.core.errors import InputError, run_checks
from selfdx.core.models.machine import GIB, Machine

MIB = 2**20
# For each major version of CUDA, the oldest driver that runs it.
OLDEST_DRIVERS = {12: 525, 13: 580}
_QUERY = "--query-gpu=index,uuid,driver_version,memory.free"


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    driver: str
    # It is None for a GPU that is split with MIG, or that shares the host's memory.
    free_memory: float | None


def check_node(machine: Machine, gpus_used: int, bytes_on_each: float) -> None:
    """Raise if this machine cannot run work that needs `bytes_on_each` free on its first `gpus_used` GPUs."""
    gpus = visible_gpus()
    if not machine.gpus:
        _check_driver(gpus)
        return
    run_checks([_check_compiler, lambda: _check_free(gpus[:gpus_used], bytes_on_each)])


def visible_gpus() -> list[Gpu]:
    """Ask nvidia-smi, which works with any driver and, unlike torch, takes no memory on the GPUs."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", _QUERY, "--format=csv,noheader,nounits"], capture_output=True, text=True)
    gpus = []
    for line in listing.stdout.splitlines() if listing.returncode == 0 else []:
        index, uuid, driver, free = line.split(", ")
        gpus.append(Gpu(index, uuid, driver, int(free) * MIB if free.isdigit() else None))
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return gpus
    visible = []
    for name in filter(None, chosen.replace(" ", "").split(",")):
        visible += [gpu for gpu in gpus if gpu.index == name or gpu.uuid.startswith(name)]
    return visible


def _check_driver(gpus: list[Gpu]) -> None:
    """With too old a driver, torch sees no GPU, and would do the work on the CPU."""
    import torch

    if not (gpus and torch.version.cuda):
        return
    oldest = OLDEST_DRIVERS.get(int(torch.version.cuda.partition(".")[0]), 0)
    driver = gpus[0].driver
    if int(driver.partition(".")[0]) < oldest:
        raise InputError(
            f"The NVIDIA driver is {driver}, and this torch needs {oldest} or newer for CUDA {torch.version.cuda}. "
            "Upgrade it, or install NVIDIA's cuda-compat package. To use the CPU, set CUDA_VISIBLE_DEVICES=''."
        )


def _check_compiler() -> None:
    """Triton builds a small C module when it first launches a kernel."""
    lacking = []
    if not any(shutil.which(name) for name in (os.environ.get("CC") or "gcc", "clang")):
        lacking.append("a C compiler")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        lacking.append("Python.h")
    if lacking:
        raise InputError(
            f"GPU kernels are compiled on first use, and this machine lacks {' and '.join(lacking)}. "
            f"On Debian or Ubuntu: apt install gcc python{sysconfig.get_python_version()}-dev."
        )


def _check_free(gpus: list[Gpu], needed: float) -> None:
    busy = []
    for gpu in gpus:
        if gpu.free_memory is not None and gpu.free_memory < needed:
            busy.append(f"GPU {gpu.index} has {gpu.free_memory / GIB:.1f} GiB free")
    if busy:
        raise InputError(
            f"{', '.join(busy)}, and the run needs {needed / GIB:.1f} GiB on each. "
            "Stop what `nvidia-smi` lists there, or choose other GPUs with CUDA_VISIBLE_DEVICES."
        )
