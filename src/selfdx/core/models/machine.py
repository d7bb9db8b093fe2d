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
# The rest of a card goes to fragmentation.
USABLE = 0.9
# On a CPU, copies of the weights that are laid out for speed may take this share of the memory.
SHARE_FOR_COPIES = 0.3
COMMON_CARDS = (24, 48, 80, 141)


@dataclass(frozen=True)
class Machine:
    """Sizes are in bytes. None is unknown: the plan then lists it as a requirement."""

    gpus: int
    gpu_memory: float | None = None
    host_memory: float | None = None
    disk: float | None = None
    # This is what `precision: auto` means on the machine.
    precision: str = "bfloat16"
    # So many cores does torch use.
    cores: int = 1

    def gpus_hold(self, bytes_on_each: float) -> bool:
        return not self.gpu_memory or bytes_on_each <= USABLE * self.gpu_memory

    def host_holds(self, size: float) -> bool:
        return not self.host_memory or size <= self.host_memory

    def has_room_for_copies(self, size: float) -> bool:
        return size < SHARE_FOR_COPIES * (self.host_memory or 0)

    def __str__(self) -> str:
        if self.gpus and self.gpu_memory:
            return f"{self.gpus} x {self.gpu_memory / GIB:.0f} GiB"
        if self.gpus:
            return f"{self.gpus} GPUs"
        if self.host_memory:
            return f"no GPU and {self.host_memory / GIB:.0f} GiB of RAM"
        return "no GPU"


def this_machine() -> Machine:
    import torch

    # With too old a driver, torch counts the cards but cannot use them.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    sizes = [torch.cuda.get_device_properties(index).total_memory for index in range(count)]
    return Machine(
        gpus=len(sizes),
        gpu_memory=min(sizes, default=None),
        host_memory=host_memory(),
        disk=free_disk(),
        precision=resolve_precision("auto", best_device()),
        cores=torch.get_num_threads(),
    )


def what_would_fit(fits: Callable[[Machine], bool]) -> str:
    """Advise on the fewest GPUs of each common size on which `fits` holds."""
    found = []
    for size in COMMON_CARDS:
        for count in (1, 2, 4, 8):
            # A count that does not divide the batch or the model is refused, and so does not fit.
            with suppress(InputError):
                if fits(Machine(count, size * GIB)):
                    found.append(f"{count} x {size} GB")
                    break
    advice = f"It would fit on {', or '.join(found)}." if found else "No single common node would hold it."
    return f"{advice} To try the kit on this machine, use the `quick` config."


def host_memory(root: Path = Path("/")) -> int:
    """Give the machine's RAM or, if less, what a container or a SLURM job is allowed."""
    limits = [psutil.virtual_memory().total]
    mount = root / "sys/fs/cgroup"
    for group in _control_groups(root):
        version_2_file = mount / group / "memory.max"
        version_1_file = mount / "memory" / group / "memory.limit_in_bytes"
        for file in (version_2_file, version_1_file):
            with suppress(OSError, ValueError):
                limits.append(int(file.read_text()))
    return int(min(limits))


def _control_groups(root: Path) -> set[Path]:
    """List this process's cgroups with their parents, whose limits bind it too."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return set()
    groups: set[Path] = set()
    for line in lines:
        _, _, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        groups.update([group, *group.parents])
    return groups
