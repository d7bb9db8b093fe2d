"""What goes on around a trainer while it trains one seed: the log, the checkpoints, and saving the adapter."""

import gc
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from selfdx.core.console import note, progress
from selfdx.core.errors import IncompleteError
from selfdx.core.tracking import Tracker, artifact_name, tracked
from selfdx.train.checkpoint import Checkpoints, Losses
from selfdx.train.model import adapter_weights
from selfdx.train.save import write_adapter
from selfdx.train.training import Training

# The trainer's name for each figure that is kept, and ours.
_LOGGED = {
    "loss": "loss",
    "eval_loss": "validation_loss",
    "grad_norm": "grad_norm",
    "learning_rate": "learning_rate",
    "reward": "reward",
}
# A training that is rewarded stops if it has earned nothing after this many steps.
STEPS_WITH_NO_REWARD = 10


@contextmanager
def monitored(trainer: Trainer, training: Training, tracker: Tracker) -> Iterator["Monitor"]:
    """Log the trainer's losses, and checkpoint and resume it. Afterwards the trainer is of no further use."""
    is_first = trainer.is_world_process_zero()
    checkpoints = Checkpoints(training)
    with checkpoints.attached_to(trainer), ExitStack() as stack:
        run = None
        if is_first and training.needs.rollouts:
            stack.enter_context(training.method.context.opened(training.name))
        if is_first:
            plan = training.planned
            details: dict[str, Any] = {
                "strategy": plan.strategy,
                "precision": plan.precision,
                "processes": plan.processes,
            }
            recipe = training.recipe.model_dump()
            run = stack.enter_context(
                tracked(tracker, training.name, "train", seed=training.seed, recipe=recipe, **details)
            )
        artifact = artifact_name(tracker.group, training.name) if run and tracker.settings.adapters else None
        label = f"Training {training.name}" if is_first else None
        advance = stack.enter_context(progress(label, training.recipe.steps, checkpoints.steps_done))
        monitor = Monitor(trainer, training, checkpoints.losses, advance, run, artifact)
        trainer.add_callback(monitor)
        yield monitor
        if run and artifact:
            run.log_artifact(str(training.folder), name=artifact, type="model")

    # Mixed precision has wrapped the model's forward pass. accelerate wraps it again for the next seed, unless it has
    # marked the model as prepared, and then this wrapper must stay.
    if not getattr(trainer.model, "_is_accelerate_prepared", False):
        trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    # The optimiser's state and the hooks of DDP must be gone before the next trainer makes its own.
    trainer.accelerator.free_memory()
    vars(trainer).clear()
    gc.collect()


class Monitor(TrainerCallback):  # type: ignore[misc]
    """Keeps each step's losses, stops on one that is not finite, and saves the adapter at the steps that are kept."""

    def __init__(
        self,
        trainer: Trainer,
        training: Training,
        losses: Losses,
        advance: Callable[[], None],
        wandb_run: Any,
        wandb_artifact: str | None,
    ) -> None:
        self._trainer = trainer
        self._training = training
        self._losses = losses
        self._advance = advance
        self._wandb_run = wandb_run
        self._wandb_artifact = wandb_artifact
        self._started = time.monotonic()
        # A resumed training shows its earlier steps too.
        for row in losses:
            self._track(row)

    def save_adapter(self) -> None:
        """Audit and save the adapter as it stands. Every process must call this, though only the first writes."""
        if "validation_loss" not in self._losses[-1]:
            self._trainer.evaluate()
        self._save(self._training)

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: object) -> None:
        control.should_evaluate |= state.global_step in self._training.snapshots

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if state.global_step in self._training.snapshots:
            self._save(self._training.snapshots[state.global_step])

    def on_log(self, args: Any, state: TrainerState, control: Any, logs: dict[str, float], **_: object) -> None:
        row = {ours: float(logs[theirs]) for theirs, ours in _LOGGED.items() if logs.get(theirs) is not None}
        if not all(math.isfinite(value) for value in row.values()):
            raise IncompleteError(
                f"The loss or its gradient is not finite at step {state.global_step}. Lower train.learning_rate."
            )
        if row:
            self._losses.append({"step": state.global_step, **row})
            self._track(self._losses[-1])
        if "loss" in row:
            self._advance()
        if "reward" in row and state.global_step == min(STEPS_WITH_NO_REWARD, state.max_steps):
            self._require_a_reward()

    def _require_a_reward(self) -> None:
        rewards = [row["reward"] for row in self._losses if "reward" in row]
        if not any(rewards):
            raise IncompleteError(
                f"{self._training.name} earned no reward in its first {len(rewards)} steps, so it has nothing to learn "
                f"from. Its replies are in {self._training.run_folder / 'training'}. Set train.start to an arm that "
                "was trained with SFT, or raise the method's `samples` or `max_tokens`. A reply that is cut off fails."
            )

    def _track(self, row: dict[str, float]) -> None:
        if self._wandb_run:
            values = dict(row)
            step = int(values.pop("step"))
            self._wandb_run.log(values, step=step)

    def _save(self, training: Training) -> None:
        weights = adapter_weights(self._trainer.model, training)
        # A seed may have been trained again only for an earlier step that was asked for later.
        if not self._trainer.is_world_process_zero() or training.has_its_adapter():
            return
        validation_loss = self._losses[-1]["validation_loss"]
        facts = {
            "wandb_run": self._wandb_run.id if self._wandb_run else None,
            "wandb_artifact": self._wandb_artifact,
            "seconds": round(time.monotonic() - self._started, 1),
            "validation_loss": validation_loss,
            "losses": self._losses,
        }
        write_adapter(training, weights, facts)
        note(f"{training.name}: validation loss {validation_loss:.3f}; audited and saved.")
