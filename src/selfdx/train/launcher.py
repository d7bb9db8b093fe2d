"""Start training processes under accelerate, and find out from inside one how it was started."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml

from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.files import read_text
from selfdx.core.folder import save_config
from selfdx.core.processes import owned
from selfdx.core.resources import find
from selfdx.train.plan import LauncherKind

# What a launcher asks for, and in how many processes. None leaves either to the plan.
Launcher = tuple[LauncherKind, int | None]
# In this environment variable, a command tells its training processes what `auto` has resolved to.
RESOLVED = "SELFDX_RESOLVED"


class Resolved(NamedTuple):
    """The precision and the quantisation of an arm's adapters, with no `auto` left."""

    precision: str
    quantize: str
    # The launcher that the user chose, if they did. It takes part in deciding what `auto` means.
    launcher: Launcher | None


@dataclass
class Launch:
    """How training is to be started. All trainings of an experiment share one."""

    # The whole config, since a training process starts from nothing else.
    config: Mapping[str, Any] = field(default_factory=dict)
    # The accelerate config that the user named.
    launcher: str | None = None
    only_seed: int | None = None
    # If true, `auto` means whatever the stored adapters were trained with, and not what suits this machine.
    keeps_auto: bool = False
    # Gives the hash under which a migrated run folder holds a training's adapter, if it does.
    earlier_hash: Callable[[Any], str | None] = lambda training: None
    # `auto` is resolved once for each arm, so that all its seeds are trained alike.
    resolved: dict[str, Resolved] = field(default_factory=dict)
    # In a training process, the launcher that really started it.
    _started_by: Launcher | None = None

    def enter_worker(self) -> None:
        """Say that this is a training process. Call it before anything is planned."""
        self._started_by = launched_as(), int(os.environ.get("WORLD_SIZE", "1"))
        for arm, values in json.loads(os.environ.get(RESOLVED, "{}")).items():
            self.resolved[arm] = Resolved(*values)

    def launcher_in_use(self) -> Launcher:
        return self._started_by or describe_launcher(launcher_file(self.launcher))

    def chosen_launcher(self, gpus: int) -> Launcher | None:
        """Describe the launcher if the user has chosen it for this command, and otherwise return None."""
        if not (self._started_by or self.launcher):
            return None
        kind, processes = self.launcher_in_use()
        uses_every_gpu = processes in (None, max(gpus, 1))
        if kind is None and uses_every_gpu:
            return None
        return kind, None if uses_every_gpu else processes


def launcher_file(name: str | None) -> Path | None:
    """Find the named accelerate config, or else the user's default one if there is any."""
    from accelerate.commands.config.config_args import default_config_file

    if name:
        return find("launcher", name)
    return Path(default_config_file) if Path(default_config_file).is_file() else None


def describe_launcher(file: Path | None) -> Launcher:
    """Read what an accelerate config asks for, and in how many processes."""
    if file is None:
        return None, None
    try:
        settings = dict(yaml.safe_load(read_text(file)))
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError(f"{file}: this is not an accelerate config.") from None
    processes = 1 if settings.get("distributed_type") == "NO" else settings.get("num_processes")
    if settings.get("distributed_type") == "FSDP":
        return "fsdp", processes
    # A default config is often left over from other work, and must not rule out sharding.
    return None if file == launcher_file(None) else "plain", processes


def start_training(launch: Launch, run_folder: Path, processes: int) -> None:
    """Train in child processes, whose end gives all their memory back before serving starts."""
    file = launcher_file(launch.launcher)
    command = [sys.executable]
    if file:
        # If it is left unnamed, the default config is still read, and the child can tell that nobody chose it.
        named = [] if file == launcher_file(None) else ["--config_file", str(file)]
        command += ["-m", "accelerate.commands.launch", *named]
    elif processes > 1:
        command += ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", str(processes)]
    with tempfile.TemporaryDirectory() as folder:
        # The child gets its own copy of the config, since a job for another seed may be rewriting the run folder's.
        save_config(launch.config, Path(folder, "config.yaml"))
        command += ["-m", "selfdx", "sft", f"{folder}/config.yaml", "--out", str(run_folder)]
        if launch.only_seed is not None:
            command += ["--seed", str(launch.only_seed)]
        with owned(command, stdout=2, env=os.environ | {RESOLVED: json.dumps(launch.resolved)}) as child:
            status = child.wait()
    if status:
        error = InputError if status == InputError.exit_code else IncompleteError
        raise error("Training stopped; see above. Finished seeds are kept, so repeat the command to go on.")


def launched_as() -> LauncherKind:
    """Say how this training process was launched. A bare launch gives None, which leaves the strategy to the plan."""
    if os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() == "true":
        raise InputError("The accelerate config asks for DeepSpeed. Use one of configs/accelerate/, or none.")
    if os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true":
        if os.environ.get("FSDP_VERSION") != "2":
            raise InputError("The accelerate config asks for FSDP 1. Set `fsdp_version: 2` in its `fsdp_config`.")
        return "fsdp"
    # accelerate passes on no sign of having read a file, so only its command line can tell.
    arguments = psutil.Process(os.getppid()).cmdline()
    names_a_file = any(word.startswith(("--config_file", "--config-file")) for word in arguments)
    return "plain" if names_a_file else None
