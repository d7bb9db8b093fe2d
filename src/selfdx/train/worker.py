"""What each training process runs: check, plan, load the base once, then train seed after seed."""

import gc
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from selfdx.core.console import note, progress
from selfdx.core.errors import run_checks
from selfdx.core.folder import RunFolder
from selfdx.core.models.hub import commit_of, locate
from selfdx.core.models.layers import adapted_layers
from selfdx.core.models.loading import best_device, peak_memory
from selfdx.core.models.machine import Machine, this_machine
from selfdx.core.models.templates import SAMPLE_CHAT, ChatTemplate
from selfdx.core.store import lock
from selfdx.core.tracking import Tracker, artifact_name, tracked
from selfdx.data.cues import measure_cues, telling_cues
from selfdx.train.launcher import launched_as
from selfdx.train.plan import DESCRIPTIONS, TrainingPlan
from selfdx.train.rows import schedule, token_rows
from selfdx.train.training import Training

if TYPE_CHECKING:
    from peft import PeftModel
    from transformers import TrainingArguments

    from selfdx.train.checkpoint import Checkpoints, Losses


def train_here(trainings: list[Training], tracker: Tracker) -> None:
    folder = RunFolder(trainings[0].run_folder)
    machine = this_machine()
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    plans = {training: training.plan(machine, launched_as(), processes) for training in trainings}

    def check(wanted: list[Training]) -> None:
        run_checks(partial(training.check_plan, plans[training], machine) for training in wanted)

    if not folder.path.exists():
        # A launch that cannot start leaves no folder behind.
        check(trainings)
    if _is_first():
        folder.claim()
        for training in trainings:
            training.prepare()
    unfinished = [training for training in trainings if not training.is_done()]
    check(unfinished)
    with ExitStack() as locks:
        if _is_first():
            for training in unfinished:
                locks.enter_context(lock(training.folder))
            folder.record(tracker.config)
            warn_of_cues(unfinished)
        for training in unfinished:
            # Rows and layers are checked with the small files alone, before the weights are downloaded.
            adapted_layers(training.model, training.recipe.modules)
            schedule(token_rows(training, "train"), training)
            locate(training.model)
        if processes > 1:
            unfinished = _as_the_first_process_sees(unfinished, trainings)
        _train_all(tracker, unfinished, plans, machine)
    if _is_first():
        note(f"Adapters are ready in {folder.path / 'adapters'}")


def warn_of_cues(trainings: Sequence[Training]) -> None:
    """Say which surface cues would get the training examples right, since an adapter may learn those instead."""
    one_seed_of_each = {each.owner.partition("/")[0]: each for each in trainings if not each.recipe.chats}
    for owner, training in one_seed_of_each.items():
        for cue in telling_cues(measure_cues(training.pairs_as_trained_on())):
            note(f"Warning: in the training set of {owner}, {cue}. The adapter may learn that, and not the medicine.")


def _is_first() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _as_the_first_process_sees(unfinished: list[Training], trainings: list[Training]) -> list[Training]:
    """Nodes need not share a disk, and all must train the same seeds."""
    from accelerate import PartialState
    from accelerate.utils import broadcast_object_list

    PartialState(cpu=best_device() == "cpu")
    own_names = [training.name for training in unfinished]
    (names,) = broadcast_object_list([own_names])
    return [training for training in trainings if training.name in names]


def _train_all(
    tracker: Tracker, unfinished: list[Training], plans: dict[Training, TrainingPlan], machine: Machine
) -> None:
    import torch

    from selfdx.train.checkpoint import Checkpoints
    from selfdx.train.model import load_trainable
    from selfdx.train.trainer import trainer_arguments

    def base_of(training: Training) -> tuple[object, ...]:
        """Trainings that agree in all this share one loaded model."""
        plan, recipe = plans[training], training.recipe
        return training.model, plan.strategy, plan.precision, recipe.modules, recipe.peft, recipe.method

    model: Any = None
    loaded: tuple[object, ...] = ()
    for training in unfinished:
        plan = plans[training]
        recipe = training.recipe
        # The arguments come first: they set up the devices that loading depends on.
        arguments = trainer_arguments(training, plan, machine)
        if base_of(training) != loaded:
            if _is_first():
                note(f"Training as {DESCRIPTIONS[plan.strategy]}, in {plan.precision}: {plan.why}.")
                note(f"Batch of {recipe.batch}: {plan.batching}.")
            # The last model is freed first, since two may not fit.
            model = None
            gc.collect()
            torch.cuda.empty_cache()
            loaded = base_of(training)
            # Finished trainings count too, so that a repeat loads the same layers and can use its checkpoint.
            rank = max(other.recipe.rank for other in plans if base_of(other) == loaded)
            model = load_trainable(training, plan, arguments.device, rank)
        checkpoints = Checkpoints(model, training, plan)
        with checkpoints.saving_on_sigterm():
            _train_seed(tracker, training, plan, model, arguments, checkpoints)
        # A signal in a seed's last step lets the seed be saved first.
        checkpoints.stop_if_told()
        # The last trainer's data-parallel hooks must be gone before the next adds its own.
        gc.collect()
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


def _train_seed(
    tracker: Tracker,
    training: Training,
    plan: TrainingPlan,
    model: "PeftModel",
    arguments: "TrainingArguments",
    checkpoints: "Checkpoints",
) -> None:
    from selfdx.train.model import adapter_weights
    from selfdx.train.save import save_adapter
    from selfdx.train.trainer import fit

    started = time.monotonic()
    facts: dict[str, Any] = {"strategy": plan.strategy, "precision": plan.precision, "processes": plan.processes}

    def keep(stage: Training, losses: "Losses") -> None:
        # Gathering a sharded adapter needs every process, though only the first saves it.
        weights = adapter_weights(model, stage.recipe.rank)
        # A seed may be trained again only for a snapshot that was asked for later.
        if _is_first() and not stage.has_its_adapter():
            save_adapter(stage, weights, facts | _outcome(training, plan, losses, time.monotonic() - started))
            note(f"{stage.name}: validation loss {losses[-1]['validation_loss']:.3f}; audited and saved.")

    if not _is_first():
        keep(training, fit(model, training, plan, arguments, checkpoints, lambda row: None, keep))
        return
    recipe = training.recipe.model_dump()
    with tracked(tracker, training.name, "train", seed=training.seed, recipe=recipe, **facts) as run:
        artifact = artifact_name(tracker.group, training.name) if run and tracker.settings.adapters else None
        facts |= {"wandb_run": run.id if run else None, "wandb_artifact": artifact}
        with progress(f"Training {training.name}", training.recipe.steps) as advance:

            def report(row: dict[str, float]) -> None:
                if "loss" in row:
                    advance()
                if run:
                    values = dict(row)
                    step = int(values.pop("step"))
                    run.log(values, step=step)

            losses = fit(model, training, plan, arguments, checkpoints, report, keep)
        keep(training, losses)
        training.checkpoint.unlink(missing_ok=True)
        if artifact:
            run.log_artifact(str(training.folder), name=artifact, type="model")


def _outcome(training: Training, plan: TrainingPlan, losses: "Losses", seconds: float) -> dict[str, object]:
    return {
        "commit": commit_of(training.model),
        "probe_ids": ChatTemplate(training.model, training.chat_template_kwargs).prompt_ids(SAMPLE_CHAT),
        "seconds": round(seconds, 1),
        "peak_memory": peak_memory(),
        "planned_memory": round(plan.gpu_memory or plan.host_memory / plan.processes),
        "validation_loss": losses[-1]["validation_loss"],
        "losses": losses,
    }
