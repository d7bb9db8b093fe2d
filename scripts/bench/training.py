"""Training as a share of the machine's matrix-product rate, and beside the stock `SFTTrainer` on the same rows.

python scripts/bench training [CONFIG] [STEPS] [PRECISION] [alone]
"""

import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial

import torch
from datasets import Dataset
from peft import get_peft_model
from transformers import PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from selfdx.core.models.loading import load_causal_model
from selfdx.core.models.machine import this_machine
from selfdx.core.models.templates import load_tokenizer
from selfdx.cpu.matmul import product_by
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.train.model import load_trainable, lora_config, reset_adapter
from selfdx.train.rows import schedule, token_rows
from selfdx.train.trainer import trainer_arguments, trainer_kind
from selfdx.train.training import Training

SIDE = 2048


class Meter(TrainerCallback):
    """Times each step, and counts the operations of the linear layers on the tokens that they are really given."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.seconds: list[float] = []
        self.operations: list[int] = []
        weights = {name: each.numel() for name, each in model.get_decoder().layers.named_parameters() if each.ndim == 2}
        # A weight costs two operations forward and two backward, and two more if it is trained.
        per_token = sum(size * (6 if "lora_" in name else 4) for name, size in weights.items())
        head = model.get_output_embeddings()
        model.get_input_embeddings().register_forward_hook(partial(self._count, per_token))
        head.register_forward_hook(partial(self._count, 4 * head.weight.numel()))

    def _count(self, per_token: int, _layer: object, _inputs: object, outputs: torch.Tensor) -> None:
        self.operations.append(per_token * outputs.shape[:-1].numel())

    def on_step_begin(self, *_: object, **__: object) -> None:
        self._started = time.monotonic()

    def on_step_end(self, *_: object, **__: object) -> None:
        self.seconds.append(time.monotonic() - self._started)


def product_rate(precision: str) -> float:
    """The best operations a second that torch or oneDNN reaches on large square matrices."""
    inputs, weight = torch.randn(2, SIDE, SIDE).to(getattr(torch, precision))
    products = [partial(torch.nn.functional.linear, weight=weight), product_by(weight, None, SIDE)]
    return 2 * SIDE**3 / min(min(timeit.repeat(partial(each, inputs), number=1, repeat=20)) for each in products)


def first_training(config: str, steps: str, precision: str) -> Training:
    settings = [f"train.steps={steps}", f"train.precision={precision}"]
    with tempfile.TemporaryDirectory() as folder:
        return Experiment(load_config(config, settings, folder)).builds[0]


def ours(training: Training, *callbacks: TrainerCallback) -> tuple[Meter, list[float]]:
    machine = this_machine()
    plan = training.plan(machine)
    arguments = trainer_arguments(training, plan, machine)
    model = load_trainable(training, plan, arguments.device)
    return train(training, trainer_kind(training, plan), model, arguments, *callbacks)


def stock(training: Training) -> tuple[Meter, list[float]]:
    """At its best on a CPU: the kit's sorted micro-batches, and no activation checkpointing."""
    recipe = training.recipe
    arguments = SFTConfig(
        output_dir=str(training.folder),
        max_steps=recipe.steps,
        per_device_train_batch_size=recipe.micro_batch,
        gradient_accumulation_steps=recipe.batch // recipe.micro_batch,
        train_sampling_strategy="sequential",
        learning_rate=recipe.learning_rate,
        gradient_checkpointing=False,
        bf16=recipe.precision == "bfloat16",
        use_cpu=True,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model = get_peft_model(load_causal_model(training.model, recipe.precision), lora_config(training))
    return train(training, SFTTrainer, model, arguments)


def train(
    training: Training,
    kind: Callable[..., SFTTrainer],
    model: torch.nn.Module,
    arguments: SFTConfig,
    *callbacks: TrainerCallback,
) -> tuple[Meter, list[float]]:
    rows = Dataset.from_list(schedule(token_rows(training, "train"), training))
    # Neither side validates, so that the times are of the same work.
    arguments.eval_strategy = "no"
    meter = Meter(model)
    trainer = kind(model=model, args=arguments, train_dataset=rows, processing_class=load_tokenizer(training.model))
    for callback in (*callbacks, meter):
        trainer.add_callback(callback)
    trainer.remove_callback(PrinterCallback)
    reset_adapter(model, training)
    trainer.train()
    return meter, [row["loss"] for row in trainer.state.log_history if "loss" in row]


def main(config: str = "quick", steps: str = "8", precision: str = "bfloat16", alone: str = "") -> None:
    training = first_training(config, steps, precision)
    peak = product_rate(precision)
    meter, losses = ours(training)
    seconds = sum(meter.seconds)
    rate = sum(meter.operations) / seconds
    print(f"selfdx: {seconds / int(steps):.2f} s a step on {torch.get_num_threads()} threads")
    print(f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOPS, or {rate / peak:.0%}")
    if not alone:
        their_meter, their_losses = stock(training)
        gap = max(abs(first - second) for first, second in zip(losses, their_losses, strict=True))
        print(f"stock: {sum(their_meter.seconds) / seconds:.2f} times as long; the losses differ by at most {gap:.1e}")
