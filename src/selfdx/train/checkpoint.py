"""A seed's state between two steps, so that a pre-empted job goes on where it stopped.

The trainer's own checkpoints would gather the whole sharded base to save an adapter. This one holds only the adapter
and the optimiser's state, unsharded, so it can be resumed on any number of processes.
"""

import json
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState
from transformers.trainer import TRAINER_STATE_NAME

from selfdx.core.console import note
from selfdx.core.files.write import replacing
from selfdx.core.records import digest
from selfdx.train.model import adapter_parameters, from_first_process, placed_like, unsharded
from selfdx.train.training import Training

# Checkpoints are spaced so that they take about this share of the time.
TIME_SHARE = 0.02
# Until the first is written, its time is estimated from a weight and Adam's two moments, at this speed of the disk.
BYTES_PER_PARAMETER, BYTES_PER_SECOND = 12, 500e6
STOPPED_BY_SIGTERM = 128 + signal.SIGTERM
# One row for each step and each validation.
Losses = list[dict[str, float]]


class Checkpoints(TrainerCallback):  # type: ignore[misc]
    """Saves a checkpoint now and then and on SIGTERM, and restores it. Only the first process uses the file."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self._is_first = PartialState().is_main_process
        self._was_told_to_stop = False
        seconds_to_save = training.planned.trainable_parameters * BYTES_PER_PARAMETER / BYTES_PER_SECOND
        self._next_save = time.monotonic() + seconds_to_save / TIME_SHARE
        # The log of the training adds to this list, and each checkpoint keeps it.
        self.losses: Losses = from_first_process(self._stored_losses() if self._is_first else None)
        self.steps_done = int(self.losses[-1]["step"]) if self.losses else 0

    @contextmanager
    def attached_to(self, trainer: Trainer) -> Iterator[None]:
        """Within this, `trainer.train()` goes on from the checkpoint, if there is one."""
        trainer.add_callback(self)
        with ExitStack() as stack:
            if self.steps_done:
                # The trainer skips the steps that a saved state says are done, and `on_train_begin` restores the rest.
                folder = stack.enter_context(TemporaryDirectory())
                state = TrainerState(global_step=self.steps_done, train_batch_size=trainer.args.train_batch_size)
                state.compute_steps(trainer.args, trainer.args.max_steps)
                state.save_to_json(str(Path(folder, TRAINER_STATE_NAME)))
                trainer.args.eval_on_start = False
                trainer._load_from_checkpoint = lambda *_: None
                trainer.train = partial(trainer.train, resume_from_checkpoint=folder)
            if threading.current_thread() is threading.main_thread():
                # The step that is under way ends first, since all processes must save the same one.
                usual = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_was_told_to_stop", True))
                stack.callback(signal.signal, signal.SIGTERM, usual)
            yield
        if self._is_first:
            self._training.checkpoint.unlink(missing_ok=True)
        # A signal in the last step has let the adapter be saved first.
        if _on_any_process(self._was_told_to_stop):
            raise SystemExit(STOPPED_BY_SIGTERM)

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        if not self.steps_done:
            return
        if self._is_first:
            note(f"{self._training.name}: going on from step {self.steps_done}.")
        self._restore(parts["model"], parts["optimizer"])
        parts["lr_scheduler"].last_epoch = self.steps_done - 1
        # Torch warns of a scheduler that steps before its optimiser has, which is right only for a new training.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            parts["lr_scheduler"].step()

    def on_step_begin(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        must_stop = _on_any_process(self._was_told_to_stop)
        is_due = _on_any_process(self._is_first and time.monotonic() > self._next_save)
        if (must_stop or is_due) and state.global_step > self.steps_done:
            started = time.monotonic()
            self._save(parts["model"], parts["optimizer"])
            self._next_save = time.monotonic() + (time.monotonic() - started) / TIME_SHARE
        if must_stop:
            if self._is_first:
                note(f"{self._training.name}: stopped after step {state.global_step}. Repeat the command to go on.")
            raise SystemExit(STOPPED_BY_SIGTERM)

    def _made_for(self) -> str:
        """A checkpoint suits only the same training, in layers of the same size, that has kept the same steps."""
        return digest(self._training.hash, self._training.loaded_rank, sorted(self._training.snapshots))

    def _stored_losses(self) -> Losses:
        try:
            with safe_open(self._training.checkpoint, "pt") as file:
                facts = file.metadata()
        except (OSError, SafetensorError):
            return []
        return list(json.loads(facts["losses"])) if facts.get("made_for") == self._made_for() else []

    @torch.no_grad()
    def _save(self, model: Any, optimizer: torch.optim.Optimizer) -> None:
        tensors, numbers = {}, {}
        for name, parameter in adapter_parameters(model).items():
            for part, value in {"weight": parameter, **optimizer.state.get(parameter, {})}.items():
                if not isinstance(value, torch.Tensor):
                    numbers[f"{name}/{part}"] = value
                    continue
                # Every process takes part in gathering a tensor, and only the first keeps it.
                gathered = unsharded(value)
                if self._is_first:
                    tensors[f"{name}/{part}"] = gathered.to("cpu", copy=True).contiguous()
        if self._is_first:
            facts = {"made_for": self._made_for(), "losses": json.dumps(self.losses), "numbers": json.dumps(numbers)}
            with replacing(self._training.checkpoint) as draft:
                save_file(tensors, draft, facts)
        # A launcher ends all processes as soon as one has left.
        PartialState().wait_for_everyone()

    @torch.no_grad()
    def _restore(self, model: Any, optimizer: torch.optim.Optimizer) -> None:
        stored: dict[str, dict[str, Any]] = {}
        if self._is_first:
            with safe_open(self._training.checkpoint, "pt") as file:
                numbers = json.loads(file.metadata()["numbers"])
            for key, value in (load_file(self._training.checkpoint) | numbers).items():
                name, _, part = key.partition("/")
                # A copy is sent, since a loaded tensor can be a view of the whole file.
                stored.setdefault(name, {})[part] = value.clone() if isinstance(value, torch.Tensor) else value

        for name, parameter in adapter_parameters(model).items():
            state = from_first_process(stored.pop(name, None))
            parameter.copy_(placed_like(parameter, state.pop("weight")))
            for part, value in state.items():
                if not isinstance(value, torch.Tensor):
                    continue
                if value.shape == parameter.shape:
                    state[part] = placed_like(parameter, value)
                elif part != "step" or optimizer.defaults.get("fused"):
                    # Only an optimiser that is not fused keeps its count of steps on the CPU.
                    state[part] = value.to(parameter.device)
            if state:
                optimizer.state[parameter] = state


def _on_any_process(is_true: bool) -> bool:
    return bool(reduce(torch.tensor(int(is_true), device=PartialState().device), "sum").item())
