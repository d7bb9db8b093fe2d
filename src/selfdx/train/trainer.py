"""TRL's trainer, set up for one seed."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import PrinterCallback, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer import TRAINER_STATE_NAME
from trl import DPOConfig, SFTConfig, SFTTrainer

from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.models.loading import best_device
from selfdx.core.models.machine import Machine
from selfdx.core.models.templates import load_tokenizer
from selfdx.core.records import seed_from
from selfdx.train.checkpoint import Checkpoints, Losses
from selfdx.train.cpu_threads import backward_side_by_side
from selfdx.train.dpo import PreferenceTrainer
from selfdx.train.model import reset_adapter
from selfdx.train.packing import pack
from selfdx.train.plan import TrainingPlan, uses_gradient_checkpointing
from selfdx.train.rows import IGNORED, schedule, token_rows
from selfdx.train.training import Training

VALIDATIONS = 3
_LOGGED_AS = {"loss": "loss", "eval_loss": "validation_loss", "grad_norm": "grad_norm", "learning_rate": "rate"}
ReportLosses = Callable[[dict[str, float]], None]


class OneDevice:
    """Keeps a process to one device. A lone process would otherwise spread over every GPU and multiply the batch."""

    @property
    def n_gpu(self) -> int:
        return min(int(super().n_gpu), 1)  # type: ignore[misc]


class ImitationConfig(OneDevice, SFTConfig):  # type: ignore[misc]
    pass


class PreferenceConfig(OneDevice, DPOConfig):  # type: ignore[misc]
    pass


def trainer_arguments(training: Training, plan: TrainingPlan, machine: Machine) -> TrainingArguments:
    recipe = training.recipe
    # The recipe decides the precision, whatever the launcher's config says.
    os.environ["ACCELERATE_MIXED_PRECISION"] = "bf16" if plan.precision == "bfloat16" else "no"
    os.environ["ACCELERATE_GRADIENT_ACCUMULATION_STEPS"] = "1"
    settings = {
        "output_dir": str(training.folder.parent),
        "seed": seed_from(training.seed),
        "max_steps": recipe.steps,
        "per_device_train_batch_size": plan.micro_batch,
        "gradient_accumulation_steps": plan.accumulation,
        "train_sampling_strategy": "sequential",
        "learning_rate": recipe.learning_rate,
        "lr_scheduler_type": "linear",
        "bf16": plan.precision == "bfloat16",
        "use_cpu": best_device() == "cpu",
        # These settings replace the launcher's, so FSDP's own activation checkpointing stays off.
        "fsdp": plan.strategy == "fsdp" or None,
        "fsdp_config": {"version": 2, "activation_checkpointing": False} if plan.strategy == "fsdp" else None,
        "gradient_checkpointing": uses_gradient_checkpointing(plan.strategy, machine),
        "gradient_checkpointing_kwargs": {"use_reentrant": False},
        "ddp_find_unused_parameters": False,
        "max_length": None,
        "dataloader_pin_memory": False,
        "per_device_eval_batch_size": 1,
        "eval_strategy": "steps",
        "eval_steps": math.ceil(recipe.steps / VALIDATIONS),
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    try:
        if recipe.method == "dpo":
            return PreferenceConfig(**settings | recipe.trl, pad_to_multiple_of=None)
        return ImitationConfig(**settings | recipe.trl, dataset_kwargs={"skip_prepare_dataset": True})
    except ValueError as error:
        if not recipe.trl:
            raise
        raise InputError(f"train.trl: {error}") from None


def fit(
    model: PeftModel,
    training: Training,
    plan: TrainingPlan,
    arguments: TrainingArguments,
    checkpoints: Checkpoints,
    report: ReportLosses,
    keep: Callable[[Training, Losses], None],
) -> Losses:
    """Train the model's adapter afresh or from its checkpoint, and return the losses. `keep` saves a snapshot."""
    log = LossLog(checkpoints.losses, report)
    # DPO's trainer copies its reference from the adapter, and either trainer may round the adapter, so it is set twice.
    reset_adapter(model, training)
    trainer = trainer_kind(training, plan)(
        model=model,
        args=arguments,
        train_dataset=Dataset.from_list(schedule(token_rows(training, "train"), training)),
        eval_dataset=Dataset.from_list(token_rows(training, "validation")),
        processing_class=load_tokenizer(training.model),
        callbacks=[log, Snapshots(training, lambda snapshot: keep(snapshot, log.rows)), checkpoints],
    )
    trainer.remove_callback(PrinterCallback)
    reset_adapter(model, training)
    with TemporaryDirectory() as scratch:
        trainer.train(resume_from_checkpoint=_starting_point(checkpoints.steps_done, arguments, Path(scratch)))
    if "validation_loss" not in log.rows[-1]:
        trainer.evaluate()
    # Mixed precision wraps the forward pass, and would wrap it again for each seed.
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    return log.rows


def trainer_kind(training: Training, plan: TrainingPlan) -> Callable[..., Any]:
    if training.recipe.method == "dpo":
        return PreferenceTrainer
    return partial(ThreadedTrainer, at_once=plan.side_by_side) if plan.side_by_side > 1 else TargetTrainer


def _starting_point(steps_done: int, arguments: TrainingArguments, folder: Path) -> str | None:
    """The trainer skips the steps that a saved state says are done. All else is restored by `Checkpoints`."""
    if not steps_done:
        return None
    state = TrainerState(global_step=steps_done, train_batch_size=arguments.train_batch_size)
    state.compute_steps(arguments, arguments.max_steps)
    state.save_to_json(str(folder / TRAINER_STATE_NAME))
    return str(folder)


class TargetTrainer(SFTTrainer):  # type: ignore[misc]
    """Takes logits only where there is a label.

    TRL's own loss does that through a kernel on CUDA and not at all on a CPU. This one is the same code on both.
    """

    def _load_from_checkpoint(self, *_: object) -> None:
        """The folder that it resumes from holds no weights."""

    def compute_loss(
        self, model: PeftModel, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        inputs = pack(inputs, self.model)
        labels = inputs.pop("labels")[:, 1:]
        kept = (labels != IGNORED).any(dim=0).nonzero().flatten()
        logits = model(**inputs, logits_to_keep=kept, use_cache=False).logits
        total = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), labels[:, kept].flatten(), reduction="sum"
        )
        if num_items_in_batch is None:
            return total / (labels != IGNORED).sum()
        # The count spans all processes, whose gradients are averaged.
        return total / num_items_in_batch * self.accelerator.num_processes


class ThreadedTrainer(TargetTrainer):
    """Holds a step's micro-batches back until the last has come, and then runs them side by side."""

    def __init__(self, at_once: int, **options: Any) -> None:
        super().__init__(**options)
        self._at_once = at_once
        self._waiting: list[Any] = []

    def training_step(self, model: PeftModel, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        self._waiting.append(inputs)
        if not self.accelerator.sync_gradients:
            return torch.zeros(())
        # The longest come last, and must start first for the threads to end together.
        batches, self._waiting = self._waiting[::-1], []
        loss_of = partial(self.compute_loss, model.train(), num_items_in_batch=num_items_in_batch)
        return backward_side_by_side(loss_of, batches, model, self._at_once)


class Snapshots(TrainerCallback):  # type: ignore[misc]
    """Validates after each step that is to be kept, and then hands it to `keep`."""

    def __init__(self, training: Training, keep: Callable[[Training], None]) -> None:
        self._snapshots = training.snapshots
        self._keep = keep

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        control.should_evaluate |= state.global_step in self._snapshots

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if state.global_step in self._snapshots:
            self._keep(self._snapshots[state.global_step])


class LossLog(TrainerCallback):  # type: ignore[misc]
    """Keeps each step's losses, hands them to `report`, and stops on one that is not finite."""

    def __init__(self, rows: Losses, report: ReportLosses) -> None:
        self.rows = rows
        self._report = report
        for row in rows:
            report(row)

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, float], **_: object
    ) -> None:
        row = {}
        for name, value in logs.items():
            if name in _LOGGED_AS:
                row[_LOGGED_AS[name]] = float(value)
        if not all(math.isfinite(value) for value in row.values()):
            raise IncompleteError(
                f"The loss or its gradient is not finite at step {state.global_step}. Lower train.learning_rate."
            )
        if row:
            self.rows.append({"step": state.global_step, **row})
            self._report(self.rows[-1])
