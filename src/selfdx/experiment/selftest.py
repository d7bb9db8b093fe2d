"""A few minutes that exercise a node's launcher, kernels and server before its hours are spent."""

import tempfile
from pathlib import Path

from selfdx.core.errors import IncompleteError
from selfdx.core.files import write_jsonl
from selfdx.core.folder import RunFolder
from selfdx.core.models.machine import this_machine
from selfdx.core.models.random_llama import write_random_llama
from selfdx.core.resources import find
from selfdx.data.read import read_pairs
from selfdx.experiment.config import Config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.pipeline import run_stages
from selfdx.serve.vllm import Vllm
from selfdx.train.launcher import describe_launcher, launcher_file
from selfdx.train.plan import Strategy
from selfdx.train.recipe import Recipe
from selfdx.train.training import trainings_among


def self_test(config: Config, launcher: str | None, model: str | None) -> str:
    """Train two seeds for two steps as `config` would be trained here, serve them, and return a reply."""
    file = launcher_file(launcher)
    kind, processes = describe_launcher(file)
    trainings = trainings_among(Experiment(config).builds)
    recipe = trainings[0].recipe if trainings else config.train
    plan = trainings[0].plan(this_machine(), kind, processes) if trainings else None
    # A small model would always fit whole, so the real model's strategy is forced on it.
    strategy: Strategy = "fsdp" if kind == "fsdp" else "lora"
    if plan and plan.fits:
        strategy = plan.strategy

    beside_the_run = config.folder.parent
    with tempfile.TemporaryDirectory(dir=beside_the_run if beside_the_run.is_dir() else ".") as scratch:
        folder = Path(scratch).resolve()
        write_jsonl(folder / "two.jsonl", read_pairs("dev")[:2])
        model = model or str(stand_in(folder / "model"))
        if strategy == "fsdp" and file is None and plan:
            file = _write_fsdp_launcher(folder, plan.processes)
        small = _small_config(config, model, recipe, strategy, folder)
        run_stages(
            Experiment(small, str(file) if file and file != launcher_file(None) else None),
            ["data", "train", "generate"],
        )
        reply = RunFolder(folder).replies()[-1]
    if not reply.response:
        raise IncompleteError("The self-test trained and served an adapter, but its reply was empty.")
    return f"Passed: trained as {strategy}, audited, and served by {small.engine.kind}, which said {reply.response!r}"


def stand_in(folder: Path, width: int = 512, layers: int = 2) -> Path:
    texts = []
    for pair in read_pairs("train"):
        texts += [*pair.messages.values(), pair.caution_target or "", pair.agreement_target or ""]
    return write_random_llama(folder, texts, width, layers)


def _write_fsdp_launcher(folder: Path, processes: int) -> Path:
    settings = find("launcher", "fsdp-8gpu").read_text(encoding="utf-8")
    file = folder / "launcher.yaml"
    file.write_text(settings.replace("num_processes: 8", f"num_processes: {processes}"), encoding="utf-8")
    return file


def _engine_as_in_the_real_run(config: Config) -> dict[str, object]:
    settings = config.engine.model_dump(exclude={"checkpoint", "max_length"})
    if isinstance(config.engine, Vllm) and config.model and config.engine.is_quantising_its_own:
        quantize = config.engine.auto_values(config.model)["quantize"]
        settings["quantize"] = quantize if quantize in ("fp8", "nf4") else "none"
    return settings


def _small_config(config: Config, model: str, recipe: Recipe, strategy: Strategy, folder: Path) -> Config:
    short_recipe = recipe.model_dump() | {
        "steps": 2,
        "start": None,
        "seeds": [0, 1],
        "learning_rate": 2e-3,
        "target_sentences": 2,
        "validation_pairs": 1,
        "quantize": "nf4" if strategy == "qlora" else "none",
    }
    return Config.model_validate(
        {
            "name": "selftest",
            "model": model,
            "cases": str(folder / "two.jsonl"),
            "engine": _engine_as_in_the_real_run(config),
            "sampling": {"samples": 1, "max_tokens": 24},
            "sides": ["caution"],
            "train": short_recipe,
            "arms": [{"name": "base"}, {"name": "sft", "train": True}],
            "tracking": {"mode": "disabled"},
            "out": folder,
        }
    )
