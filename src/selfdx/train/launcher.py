"""Start training under accelerate, and read from inside what the launcher asked for."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import yaml

from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.files import read_text
from selfdx.core.folder import save_config
from selfdx.core.processes import owned
from selfdx.core.resources import find
from selfdx.train.plan import LauncherKind


@dataclass(frozen=True)
class Launch:
    """How the command line asked for training to be started."""

    # The whole config, since a training process starts from nothing else.
    config: Mapping[str, Any] = field(default_factory=dict)
    launcher: str | None = None
    only_seed: int | None = None
    # If true, `auto` means whatever the stored adapters were trained with, and not what suits this machine.
    keeps_auto: bool = False
    # Gives the hash under which a migrated run folder holds a training's adapter, if it does.
    earlier_hash: Callable[[Any], str | None] = lambda training: None


def launcher_file(name: str | None) -> Path | None:
    """Find the named accelerate config, or else the user's default one if there is any."""
    from accelerate.commands.config.config_args import default_config_file

    if name:
        return find("launcher", name)
    return Path(default_config_file) if Path(default_config_file).is_file() else None


def describe_launcher(file: Path | None) -> tuple[LauncherKind, int | None]:
    """Read what an accelerate config asks for, and in how many processes."""
    if file is None:
        return None, None
    try:
        settings = dict(yaml.safe_load(read_text(file)))
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError(f"{file}: not an accelerate config.") from None
    processes = settings.get("num_processes")
    if settings.get("distributed_type") == "FSDP":
        return "fsdp", processes
    # A default config is often left over from other work, and must not rule out sharding.
    return None if file == launcher_file(None) else "plain", processes


def start_training(launch: Launch, run_folder: Path, processes: int) -> None:
    """Train in child processes, whose end gives all their memory back before serving starts."""
    file = launcher_file(launch.launcher)
    command = [sys.executable]
    if file:
        # Left unnamed, the default config is still read, and the child can tell that nobody chose it.
        named = ["--config_file", str(file)] if launch.launcher else []
        command += ["-m", "accelerate.commands.launch", *named]
    elif processes > 1:
        command += ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", str(processes)]
    with tempfile.TemporaryDirectory() as folder:
        # The child gets its own copy of the config, since a job for another seed may be rewriting the run folder's.
        save_config(launch.config, Path(folder, "config.yaml"))
        command += ["-m", "selfdx", "sft", f"{folder}/config.yaml", "--out", str(run_folder)]
        if launch.only_seed is not None:
            command += ["--seed", str(launch.only_seed)]
        with owned(command, stdout=2) as child:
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
    # accelerate passes on no sign of having read a file, so its command line is the only witness.
    arguments = psutil.Process(os.getppid()).cmdline()
    names_a_file = any(word.startswith(("--config_file", "--config-file")) for word in arguments)
    return "plain" if names_a_file else None
