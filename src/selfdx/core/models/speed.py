"""How fast a device is: assumed from its maker's figures, or measured by `selfdx selftest`."""

import json
import os
import platform
import re
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path

from selfdx.core.errors import InputError
from selfdx.core.files import write_json
from selfdx.core.models.loading import best_device
from selfdx.core.models.machine import GIB, Machine
from selfdx.core.records import digest, nearest


@dataclass(frozen=True)
class Speed:
    """What one device does at best: operations a second in a large matrix multiplication, and bytes a second."""

    flops: float
    bandwidth: float
    device: str
    # The day of the measurement, or None if the figures are assumed.
    measured_on: str | None = None

    def __str__(self) -> str:
        return f"{self.flops / 1e12:,.{0 if self.flops > 1e13 else 2}f} TFLOP/s and {self.bandwidth / 1e9:,.0f} GB/s"


@dataclass(frozen=True)
class GpuModel:
    name: str
    # The GiB that CUDA offers, which is a little less than the size that the GPU is sold as.
    memory: int
    # The maker's peak figures: dense bfloat16 TFLOP/s, and TB/s.
    teraflops: float
    terabytes: float

    @property
    def speed(self) -> Speed:
        # No real kernel reaches a peak figure.
        return Speed(0.7 * self.teraflops * 1e12, 0.85 * self.terabytes * 1e12, self.name)


GPU_MODELS = {
    "b200": GpuModel("B200", 178, 2250, 8.0),
    "h200": GpuModel("H200", 139, 989, 4.8),
    "h100": GpuModel("H100", 79, 989, 3.35),
    "h100-pcie": GpuModel("H100 PCIe", 79, 756, 2.0),
    "a100": GpuModel("A100", 79, 312, 2.04),
    "a100-40": GpuModel("A100", 39, 312, 1.56),
    "l40s": GpuModel("L40S", 44, 362, 0.86),
    "a6000": GpuModel("A6000", 47, 155, 0.77),
    "4090": GpuModel("4090", 23, 165, 1.01),
    "a10": GpuModel("A10", 22, 125, 0.6),
    "l4": GpuModel("L4", 22, 121, 0.3),
}
LAPTOP = Speed(0.45e12, 28e9, "laptop")


def gpu_model(name: str) -> GpuModel:
    """Look up the value of `--gpu`."""
    key = name.lower()
    if key not in GPU_MODELS:
        raise InputError(
            f"--gpu: '{name}' is not known. {nearest(key, list(GPU_MODELS))} For any other GPU, give --gpu-memory."
        )
    return GPU_MODELS[key]


def assumed_speed(machine: Machine) -> Speed:
    """Give the speed of the known GPU that is most like the machine's. An unknown one is taken for an A100."""
    if not machine.gpus:
        return LAPTOP
    words = set(re.findall(r"[a-z0-9]+", (machine.gpu_name or "").lower()))
    alike = [model for model in GPU_MODELS.values() if set(model.name.lower().split()) <= words]
    if not alike:
        return GPU_MODELS["a100"].speed
    memory = (machine.gpu_memory or 0) / GIB
    # The fullest name wins, and then the nearest size.
    return min(alike, key=lambda model: (-len(model.name), abs(model.memory - memory))).speed


def measure_speed(precision: str) -> Speed:
    """Time a large matrix multiplication and a large copy on this machine's device. It takes a few seconds."""
    import torch

    device = best_device()
    side, copied_bytes = (1024, GIB // 8) if device == "cpu" else (8192, GIB)
    matrix = torch.randn(side, side, dtype=getattr(torch, precision), device=device)
    source = torch.ones(copied_bytes, dtype=torch.uint8, device=device)
    target = torch.empty_like(source)

    def calls_a_second(work: Callable[[], object]) -> float:
        rates = []
        # The first round also pays for warming up, so the best of three is taken.
        for _ in range(3):
            calls, started = 0, time.perf_counter()
            while time.perf_counter() - started < 0.25:
                work()
                if device != "cpu":
                    torch.accelerator.synchronize()
                calls += 1
            rates.append(calls / (time.perf_counter() - started))
        return max(rates)

    flops = 2 * side**3 * calls_a_second(lambda: matrix @ matrix)
    # A copy reads each byte and writes it.
    bandwidth = 2 * copied_bytes * calls_a_second(lambda: target.copy_(source))
    name = torch.cuda.get_device_name() if device == "cuda" else device.upper()
    return Speed(flops, bandwidth, name, date.today().isoformat())


def store_speed(machine: Machine, speed: Speed) -> Path:
    file = _speed_file(machine)
    write_json(file, asdict(speed))
    return file


def speed_here(machine: Machine) -> Speed:
    """Give the speed that was last measured on this machine and its device, or else the assumed one."""
    try:
        return Speed(**json.loads(_speed_file(machine).read_bytes()))
    except (OSError, ValueError, TypeError):
        return assumed_speed(machine)


def _speed_file(machine: Machine) -> Path:
    """The nodes of a cluster share a home folder, so each machine and device has a file of its own."""
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("SELFDX_CACHE") or users_cache / "selfdx")
    device = machine.gpu_name or f"{machine.cores} threads"
    return folder / f"speed-{digest(platform.node(), device, machine.precision)}.json"
