"""Weights & Biases runs that never prompt, never fail the work, and hold private text only if the config says so."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from selfdx.core.console import note, note_once
from selfdx.core.files import write_text
from selfdx.core.records import digest
from selfdx.core.resources import is_bundled
from selfdx.core.settings import Settings

START_SECONDS = 30
# In training, the other processes wait for the first to finish its run, and give up after ten minutes.
FINISH_SECONDS = 300
# These settings of a config name a set of cases or examples.
_SETS = {"task", "cases", "minimal", "pairs", "choose", "search", "chats", "mix", "file"}
# These may name a user's file, but never one of cases.
_NO_SETS = {"model", "engine", "judge", "prompt", "adapter", "out"}


class Tracking(Settings):
    mode: Literal["auto", "offline", "disabled"] = "auto"
    project: str = "selfdx"
    entity: str | None = None
    adapters: bool = False
    # Whether to log the replies, the page and whatever else may quote a case. If unset, only bundled sets are logged.
    case_text: bool | None = None


class _Connection:
    """Whether runs go online. A tracker's copies share it, so that W&B's server is asked, or waited for, only once."""

    @cached_property
    def is_online(self) -> bool:
        wandb = _import_wandb()
        # While the user's own code has a run open, `wandb.login` says no whatever the state.
        if wandb.run is not None:
            return not (wandb.run.offline or wandb.run.disabled)
        try:
            return bool(wandb.login(prompt=False, verify=True))
        except wandb.errors.Error as error:
            note(f"W&B would not start online ({type(error).__name__}).")
            return False


@dataclass(frozen=True)
class Tracker:
    """Where an experiment's W&B runs go, and the config that each of them records."""

    settings: Tracking
    group: str
    folder: Path
    config: Mapping[str, Any]
    # Text is taken to be private until the caller has found that it is not.
    has_only_bundled_sets: bool = False
    connection: _Connection = field(default_factory=_Connection, compare=False)

    @property
    def sends_case_text(self) -> bool:
        return self.has_only_bundled_sets if self.settings.case_text is None else self.settings.case_text

    @property
    def is_off(self) -> bool:
        return "disabled" in (self.settings.mode, os.environ.get("WANDB_MODE"))

    @property
    def may_go_online(self) -> bool:
        return self.settings.mode == "auto" and os.environ.get("WANDB_MODE") not in ("disabled", "offline", "dryrun")

    @property
    def is_online(self) -> bool:
        return self.may_go_online and self.connection.is_online

    @property
    def destination(self) -> str:
        """A digest of where runs now go, and of what they may hold. When it changes, a report is logged again."""
        place = [os.environ.get(f"WANDB_{name}") for name in ("BASE_URL", "ENTITY", "PROJECT")]
        return digest(self.is_off, self.is_online, self.sends_case_text, self.settings.model_dump(), place)

    def run_id(self, name: str, job: str) -> str:
        """Give an id that is the same whenever this folder is reported, and differs for a copy or another user."""
        token_file = self.folder / ".wandb-token"
        if not token_file.exists():
            write_text(token_file, secrets.token_hex(8))
        token, *retired = token_file.read_text(encoding="utf-8").split()
        run_id = digest(token, self.folder.resolve(), self.group, name, job)[:16]
        while run_id in retired:
            run_id = digest(run_id)[:16]
        return run_id

    def retire(self, run_id: str) -> None:
        """Never give this id again."""
        token_file = self.folder / ".wandb-token"
        write_text(token_file, f"{token_file.read_text(encoding='utf-8')}\n{run_id}")


def names_only_bundled_sets(value: object, key: str = "") -> bool:
    """Say whether a stored config has no cases or examples of the user's. The user's own code may hold some."""
    if isinstance(value, Mapping):
        return all(names_only_bundled_sets(item, name) for name, item in value.items() if name not in _NO_SETS)
    if isinstance(value, list | tuple):
        return all(names_only_bundled_sets(item, key) for item in value)
    if not isinstance(value, str):
        return True
    return is_bundled(value) if key in _SETS else not (key in ("kind", "method") and ":" in value)


@contextmanager
def tracked(tracker: Tracker, name: str, job: str, *, replaces: bool = False, **details: object) -> Iterator[Any]:
    """Yield a W&B run in the experiment's group, or None if tracking is off or will not start.

    Args:
        tracker: Says where the run goes.
        name: The run's name.
        job: Its job type.
        replaces: If true, the run takes the place of this folder's earlier run of that name.
        details: Further entries of the run's config.
    """
    if tracker.is_off:
        yield None
        return
    tracker.folder.mkdir(parents=True, exist_ok=True)
    run_id = tracker.run_id(name, job) if replaces else None
    for earlier in tracker.folder.glob(f"wandb/offline-run-*-{run_id}"):
        shutil.rmtree(earlier)
    config = {**tracker.config, **details}
    if not tracker.sends_case_text:
        config = _without_free_text(config)

    run = _start(tracker, name, job, run_id, config)
    if not run and run_id and tracker.is_online:
        # W&B never takes the id of a run that was deleted. If it takes another, that was the cause.
        run = _start(tracker, name, job, digest(run_id)[:16], config)
        if run:
            tracker.retire(run_id)
    if not run and tracker.is_online:
        tracker.connection.is_online = False
        run = _start(tracker, name, job, run_id, config)

    failed = True
    try:
        yield run
        failed = False
    except _import_wandb().errors.Error as error:
        if not replaces:
            raise
        # A report is already on disk, and the next one logs it again.
        note(f"W&B stopped while logging {name} ({type(error).__name__}). Repeat the command to log it again.")
        tracker.connection.is_online = False
    finally:
        if run:
            is_offline = run.offline
            run.finish(exit_code=int(failed))
            if is_offline:
                runs = tracker.folder.resolve() / "wandb/offline-run-*"
                note_once(f"W&B logged offline. To upload the runs: wandb login && wandb sync {runs}")


def say_where_runs_go(tracker: Tracker) -> None:
    """W&B never stops the work, but a user who expects to watch a long run should learn now that they cannot."""
    if tracker.may_go_online and not tracker.is_online:
        note("W&B is not logged in, so runs are logged offline. To watch them live, run `wandb login` first.")
        # The user may now log in, while this run goes on.
        del tracker.connection.is_online


def artifact_name(*parts: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", "-".join(parts))


def _without_free_text(value: Any) -> Any:
    """Remove the settings in which a config can hold cases: the report's notes, and those of a user's own kinds."""
    if isinstance(value, list | tuple):
        return [_without_free_text(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if ":" in str(value.get("kind")):
        return {"kind": value["kind"]}
    return {name: _without_free_text(item) for name, item in value.items() if name != "notes"}


def _import_wandb() -> Any:
    # W&B reads these before it knows whether the run will be offline, and an offline run must send nothing.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_DISABLE_WEAVE", "true")
    import wandb

    return wandb


def _start(tracker: Tracker, name: str, job: str, run_id: str | None, config: dict[str, Any]) -> Any:
    wandb = _import_wandb()
    mode = "online" if tracker.is_online else "offline"
    # The console and the command line are not captured, since either may hold private text.
    settings = wandb.Settings(
        console="off",
        silent=True,
        init_timeout=START_SECONDS,
        finish_timeout=FINISH_SECONDS,
        x_disable_meta=True,
        disable_git=True,
    )
    try:
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT") or tracker.settings.project,
            entity=tracker.settings.entity,
            group=tracker.group,
            name=name,
            id=run_id,
            resume="allow" if run_id and tracker.is_online else None,
            allow_val_change=True,
            job_type=job,
            config=config,
            dir=tracker.folder,
            mode=mode,
            reinit="create_new",
            settings=settings,
        )
    except wandb.errors.Error as error:
        note(f"W&B would not start {name} {mode} ({type(error).__name__}).")
        return None
    if tracker.is_online:
        note(f"W&B: {run.url}")
    return run
