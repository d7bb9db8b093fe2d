"""The hardware that a plan is made for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from selfdx.core.errors import InputError
from selfdx.core.models.hub import free_disk
from selfdx.core.models.loading import best_device, resolve_precision

GIB = 2**30
BYTES = {"bfloat16": 2, "float16": 2, "float32": 4}
HOST_PER_GPU_PROCESS = 6 * GIB
# The share of a GPU's memory that a plan may fill. The rest goes to fragmentation.
USABLE = 0.9
COMMON_GPU_SIZES = (24, 48, 80, 141)


@dataclass(frozen=True)
class Machine:
    """This machine, or one that the user describes.

    Sizes are in bytes. A size of None is unknown, and the plan then states how much is needed.
    """

    gpus: int
    gpu_memory: float | None = None
    host_memory: float | None = None
    disk: float | None = None
    # What `precision: auto` means on the machine.
    precision: str = "bfloat16"
    # The number of threads that torch uses.
    cores: int = 1
    gpu_name: str | None = None

    def gpus_hold(self, bytes_on_each: float) -> bool:
        return not self.gpu_memory or bytes_on_each <= USABLE * self.gpu_memory

    def host_holds(self, size: float) -> bool:
        return not self.host_memory or size <= self.host_memory

    def __str__(self) -> str:
        if not self.gpus:
            return f"no GPU and {self.host_memory / GIB:.0f} GiB of RAM" if self.host_memory else "no GPU"
        name = f" {self.gpu_name}" if self.gpu_name else ""
        size = f" of {self.gpu_memory / GIB:.0f} GiB" if self.gpu_memory else ""
        return f"{self.gpus}{name} {'GPU' if self.gpus == 1 else 'GPUs'}{size}"


def this_machine() -> Machine:
    import torch

    # With too old a driver, torch counts the GPUs but cannot use them.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [torch.cuda.get_device_properties(index) for index in range(count)]
    smallest = min(gpus, key=lambda gpu: gpu.total_memory, default=None)
    return Machine(
        gpus=count,
        gpu_memory=smallest.total_memory if smallest else None,
        host_memory=host_memory(),
        disk=free_disk(),
        precision=resolve_precision("auto", best_device()),
        cores=torch.get_num_threads(),
        gpu_name=smallest.name if smallest else None,
    )


def what_would_fit(fits: Callable[[Machine], bool]) -> str:
    """Advise on the fewest GPUs of each common size for which `fits` is true."""
    found = []
    for size in COMMON_GPU_SIZES:
        for count in (1, 2, 4, 8):
            # A count that does not divide the batch or the model is refused, and so does not fit.
            with suppress(InputError):
                if fits(Machine(count, size * GIB)):
                    found.append(f"{count} x {size} GB")
                    break
    advice = f"It would fit on {', or '.join(found)}." if found else "No single common node would hold it."
    return f"{advice} To try the kit on this machine, use the `quick` config."


def host_memory(root: Path = Path("/")) -> int:
    """Give the machine's RAM, or what a container or a SLURM job is allowed if that is less."""
    # The limits of this process's cgroups bind it, and so do those of their parents.
    groups: set[Path] = set()
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            groups.update([group, *group.parents])

    limits = [psutil.virtual_memory().total]
    mount = root / "sys/fs/cgroup"
    for group in groups:
        version_2_file = mount / group / "memory.max"
        version_1_file = mount / "memory" / group / "memory.limit_in_bytes"
        for file in (version_2_file, version_1_file):
            with suppress(OSError, ValueError):
                limits.append(int(file.read_text()))
    return int(min(limits))
