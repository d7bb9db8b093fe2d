"""A training step on a CPU, as a share of its rate of matrix multiplication, and beside the stock `SFTTrainer`.

python scripts/bench training [CONFIG] [STEPS] [PRECISION] [alone]
"""

import tempfile
import time
from functools import partial

import torch
from datasets import Dataset
from peft import get_peft_model
from transformers import PrinterCallback, Trainer, TrainerCallback
from trl import SFTConfig, SFTTrainer

from selfdx.core.models.loading import load_causal_model
from selfdx.core.models.speed import measure_speed
from selfdx.core.models.templates import load_tokenizer
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.train.model import load_model, lora_config, reset_adapter
from selfdx.train.rows import schedule, token_rows
from selfdx.train.trainer import build_trainer
from selfdx.train.training import Training


class Meter(TrainerCallback):
    """Times each step, and counts the operations of the linear layers on the tokens that they are really given."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.seconds = 0.0
        self.operations = 0
        weights = {name: each.numel() for name, each in model.get_decoder().layers.named_parameters() if each.ndim == 2}
        # A weight costs two operations forward and two backward, and two more if it is trained.
        per_token = sum(size * (6 if "lora_" in name else 4) for name, size in weights.items())
        head = model.get_output_embeddings()
        model.get_input_embeddings().register_forward_hook(partial(self._count, per_token))
        head.register_forward_hook(partial(self._count, 4 * head.weight.numel()))

    def _count(self, per_token: int, _layer: object, _inputs: object, outputs: torch.Tensor) -> None:
        self.operations += per_token * outputs.shape[:-1].numel()

    def on_step_begin(self, *_: object, **__: object) -> None:
        self._started = time.monotonic()

    def on_step_end(self, *_: object, **__: object) -> None:
        self.seconds += time.monotonic() - self._started


def stock_trainer(training: Training) -> Trainer:
    """TRL at its best on a CPU: one row at a time, so with no padding, and no gradient checkpointing."""
    recipe = training.recipe
    arguments = SFTConfig(
        output_dir=str(training.folder),
        max_steps=recipe.steps,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=recipe.batch,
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
    reset_adapter(model, training)
    rows = Dataset.from_list(schedule(token_rows(training, "train"), training))
    return SFTTrainer(model, arguments, train_dataset=rows, processing_class=load_tokenizer(training.model))


def measure(trainer: Trainer) -> tuple[Meter, list[float]]:
    # Neither side validates, so that the times are of the same work.
    trainer.args.eval_strategy = "no"
    meter = Meter(trainer.model)
    trainer.add_callback(meter)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return meter, [row["loss"] for row in trainer.state.log_history if "loss" in row]


def main(config: str = "quick", steps: str = "8", precision: str = "bfloat16", alone: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"train.steps={steps}", f"train.precision={precision}"]
        training = Experiment(load_config(config, settings, folder)).builds[0]
        peak = measure_speed(precision).flops
        ours, losses = measure(build_trainer(load_model(training), training))
        rate = ours.operations / ours.seconds
        print(f"selfdx: {ours.seconds / int(steps):.2f} s a step on {torch.get_num_threads()} threads")
        print(f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOPS, or {rate / peak:.0%}")
        if not alone:
            stock, stock_losses = measure(stock_trainer(training))
            gap = max(abs(first - second) for first, second in zip(losses, stock_losses, strict=True))
            print(f"stock: {stock.seconds / ours.seconds:.2f} times as long; the losses differ by at most {gap:.1e}")
