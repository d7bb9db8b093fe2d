"""Weights & Biases runs that never prompt, never block and never fail the work."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from selfdx.core.console import note, note_once
from selfdx.core.files import write_text
from selfdx.core.records import digest
from selfdx.core.settings import Settings

START_SECONDS = 30
# In training, the other processes wait for the first to finish its run, and give up after ten minutes.
FINISH_SECONDS = 300


class Tracking(Settings):
    mode: Literal["auto", "offline", "disabled"] = "auto"
    project: str = "selfdx"
    entity: str | None = None
    adapters: bool = False
    # With false, neither the replies nor the page that holds them is logged.
    case_text: bool = True


@dataclass(frozen=True)
class Tracker:
    """Where an experiment's W&B runs go, and the config that each records."""

    settings: Tracking
    group: str
    folder: Path
    config: Mapping[str, Any]

    @property
    def is_off(self) -> bool:
        return "disabled" in _asked_modes(self)

    def with_config(self, config: Mapping[str, Any]) -> Self:
        return replace(self, config=config)

    def run_id(self, name: str, job: str) -> str:
        """It is the same whenever this folder is reported, and differs for a copy of it or another user's."""
        token_file = self.folder / ".wandb-token"
        if not token_file.exists():
            write_text(token_file, secrets.token_hex(8))
        return digest(token_file.read_text(encoding="utf-8"), self.folder.resolve(), self.group, name, job)[:16]


@contextmanager
def tracked(tracker: Tracker, name: str, job: str, *, replaces: bool = False, **details: object) -> Iterator[Any]:
    """Yield a W&B run in the experiment's group, or None if tracking is off or will not start.

    A run that `replaces` takes the place of this folder's earlier one of that name.
    """
    run_id = tracker.run_id(name, job) if replaces and not tracker.is_off else None
    for earlier in tracker.folder.glob(f"wandb/offline-run-*-{run_id}"):
        shutil.rmtree(earlier)
    run = _start(tracker, name, job, run_id, details)
    failed = True
    try:
        yield run
        failed = False
    finally:
        if run:
            offline = run.offline
            folder = run.settings.sync_dir
            run.finish(exit_code=int(failed))
            if offline:
                note_once(
                    f"W&B logged offline. To upload: wandb login && wandb sync {Path(folder).parent}/offline-run-*"
                )


def say_where_runs_go(tracker: Tracker) -> None:
    """W&B never stops the work, but a user who expects to watch a long run should learn now that they cannot."""
    if not _asked_modes(tracker) & {"disabled", "offline", "dryrun"} and not _is_logged_in():
        note("W&B is not logged in, so runs are logged offline. To watch them live, run `wandb login` first.")


def artifact_name(*parts: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", "-".join(parts))


def _asked_modes(tracker: Tracker) -> set[str | None]:
    return {tracker.settings.mode, os.environ.get("WANDB_MODE")}


def _send_nothing_unasked() -> None:
    """W&B reads these before it is known whether the run will be offline, and an offline run must send nothing."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_DISABLE_WEAVE", "true")


def _start(tracker: Tracker, name: str, job: str, run_id: str | None, details: dict[str, object]) -> Any:
    asked_modes = _asked_modes(tracker)
    if "disabled" in asked_modes:
        return None
    _send_nothing_unasked()
    import wandb

    tracker.folder.mkdir(parents=True, exist_ok=True)
    # The console and the command line are not captured: either may hold private text.
    settings = wandb.Settings(
        console="off",
        silent=True,
        init_timeout=START_SECONDS,
        finish_timeout=FINISH_SECONDS,
        x_disable_meta=True,
        disable_git=True,
    )
    wants_offline = "offline" in asked_modes or "dryrun" in asked_modes
    modes: list[Literal["online", "offline"]] = ["offline"]
    if not wants_offline and _is_logged_in():
        modes = ["online", "offline"]
    for mode in modes:
        try:
            run = wandb.init(
                project=os.environ.get("WANDB_PROJECT") or tracker.settings.project,
                entity=tracker.settings.entity,
                group=tracker.group,
                name=name,
                id=run_id,
                resume="allow" if run_id and mode == "online" else None,
                allow_val_change=True,
                job_type=job,
                config={**tracker.config, **details},
                dir=tracker.folder,
                mode=mode,
                reinit="create_new",
                settings=settings,
            )
        except wandb.errors.Error as error:
            note(f"W&B would not start {mode} ({type(error).__name__}).")
        else:
            if not run.offline:
                note(f"W&B: {run.url}")
            return run
    return None


def _is_logged_in() -> bool:
    """Ask W&B whether it has a key that its server accepts."""
    _send_nothing_unasked()
    import wandb

    # While the user's own code has a run open, `wandb.login` says no whatever the state.
    if wandb.run is not None:
        return not (wandb.run.offline or wandb.run.disabled)
    try:
        return bool(wandb.login(prompt=False, verify=True))
    except wandb.errors.Error as error:
        note(f"W&B would not start online ({type(error).__name__}).")
        return False
