"""A seed's state between two steps, so that a pre-empted job goes on where it stopped.

The trainer's own checkpoints would gather the whole sharded base to save an adapter. This one holds the adapter and
Adam's moments alone, unsharded, so it can be resumed on any number of processes. Only the first reads or writes it.
"""

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, reduce
from peft import PeftModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback, TrainerControl, TrainerState

from selfdx.core.console import note
from selfdx.core.files.write import replacing
from selfdx.core.records import digest, seed_from
from selfdx.train.model import adapter_parameters, from_the_first_process, whole
from selfdx.train.plan import TrainingPlan
from selfdx.train.training import Training

MOMENTS = ("exp_avg", "exp_avg_sq")
# Checkpoints are spaced so that they take about this share of the time.
TIME_SHARE = 0.02
ASSUMED_BYTES_PER_SECOND = 500e6
Losses = list[dict[str, float]]


class Checkpoints(TrainerCallback):  # type: ignore[misc]
    def __init__(self, model: PeftModel, training: Training, plan: TrainingPlan) -> None:
        self._model = model
        self._training = training
        # A copy in NF4 trains another adapter than one in bfloat16, though `auto` gives both one hash.
        computed_in = [plan.precision, plan.strategy == "qlora"]
        loaded_rank = model.peft_config["default"].r
        self._made_with = digest(training.hash, computed_in, loaded_rank, sorted(training.snapshots))
        self._is_first = PartialState().is_main_process
        self._was_told_to_stop = False
        saved_bytes = plan.trainable_parameters * 4 * (1 + len(MOMENTS))
        self._next_save = time.monotonic() + saved_bytes / ASSUMED_BYTES_PER_SECOND / TIME_SHARE
        (earlier,) = broadcast_object_list([self._stored_losses() if self._is_first else None])
        # The trainer's log adds to this list, and each checkpoint keeps it.
        self.losses: Losses = earlier
        self.steps_done = int(earlier[-1]["step"]) if earlier else 0

    @contextmanager
    def saving_on_sigterm(self) -> Iterator[None]:
        """The step that is under way ends first, since all processes must save the same one."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        usual = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_was_told_to_stop", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, usual)

    def stop_if_told(self) -> None:
        if self._on_any_process(self._was_told_to_stop):
            raise SystemExit(128 + signal.SIGTERM)

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        if not self.steps_done:
            return
        if self._is_first:
            note(f"{self._training.name}: going on from step {self.steps_done}.")
        self._restore(parts["optimizer"])
        parts["lr_scheduler"].last_epoch = self.steps_done - 1
        parts["lr_scheduler"].step()

    def on_step_begin(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        # Dropout's draws then depend on the step alone, and need no saving.
        torch.manual_seed(seed_from(self._training.seed, state.global_step, args.process_index))
        must_stop = self._on_any_process(self._was_told_to_stop)
        is_due = self._on_any_process(self._is_first and time.monotonic() > self._next_save)
        if (must_stop or is_due) and state.global_step > self.steps_done:
            started = time.monotonic()
            self._save(parts["optimizer"])
            self._next_save = time.monotonic() + (time.monotonic() - started) / TIME_SHARE
        if must_stop:
            if self._is_first:
                note(f"{self._training.name}: stopped after step {state.global_step}. Repeat the command to go on.")
            raise SystemExit(128 + signal.SIGTERM)

    def _stored_losses(self) -> Losses:
        try:
            with safe_open(self._training.checkpoint, "pt") as file:
                facts = file.metadata()
        except (OSError, SafetensorError):
            return []
        return list(json.loads(facts["losses"])) if facts["made_with"] == self._made_with else []

    @torch.no_grad()
    def _save(self, optimizer: torch.optim.Optimizer) -> None:
        tensors = {}
        for name, parameter in adapter_parameters(self._model).items():
            kept = {"weight": parameter} | {moment: optimizer.state[parameter][moment] for moment in MOMENTS}
            for part, tensor in kept.items():
                # Every process takes part in gathering a tensor, and only the first keeps it.
                gathered = whole(tensor)
                if self._is_first:
                    tensors[f"{name}/{part}"] = gathered.to("cpu").contiguous()
        if self._is_first:
            with replacing(self._training.checkpoint) as draft:
                save_file(tensors, draft, {"made_with": self._made_with, "losses": json.dumps(self.losses)})
        # A launcher ends all processes as soon as one has left.
        PartialState().wait_for_everyone()

    @torch.no_grad()
    def _restore(self, optimizer: torch.optim.Optimizer) -> None:
        stored = load_file(self._training.checkpoint) if self._is_first else {}

        def shaped_like(parameter: torch.Tensor, key: str) -> torch.Tensor:
            return from_the_first_process(stored[key] if self._is_first else torch.empty(parameter.shape), parameter)

        for name, parameter in adapter_parameters(self._model).items():
            parameter.copy_(shaped_like(parameter, f"{name}/weight"))
            moments = {moment: shaped_like(parameter, f"{name}/{moment}") for moment in MOMENTS}
            # The fused optimiser keeps its count of steps on the parameter's device.
            device = parameter.device if optimizer.defaults.get("fused") else "cpu"
            optimizer.state[parameter] = {"step": torch.tensor(float(self.steps_done), device=device), **moments}

    @staticmethod
    def _on_any_process(holds: bool) -> bool:
        return bool(reduce(torch.tensor(int(holds), device=PartialState().device), "sum").item())
