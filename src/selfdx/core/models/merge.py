"""Fold a LoRA adapter into its base model. Only one weight file is in memory at a time."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import torch
from peft.utils.other import get_pattern_key
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from selfdx.core.console import progress
from selfdx.core.errors import InputError
from selfdx.core.files import write_json
from selfdx.core.models.adapter_fit import is_plain_lora
from selfdx.core.models.adapters import KEEP_FLOAT32, WEIGHTS, adapter_settings

INDEX = "model.safetensors.index.json"
# The merged model keeps its base's precision only if this share of the update survives in it.
LEAST_SURVIVAL = 0.99
# For each weight that the adapter changes, two small matrices whose product is added to it.
Updates = dict[str, tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class Merged:
    base_precision: str
    precision: str
    # The share of the update that survives rounding, in the base's precision and in float32.
    survival: dict[str, float]


def merge(base: Path, adapter: Path, to: Path, *, in_float32: bool = False) -> Merged:
    """Write the merged weights and their config, in a precision that keeps the adapter's update.

    Args:
        base: The folder of the base model.
        adapter: The folder of a plain LoRA adapter.
        to: An existing folder to write into.
        in_float32: Write float32 even if the base's own precision would keep the update.
    """
    config = json.loads((base / "config.json").read_bytes())
    if "quantization_config" in config:
        raise InputError("--merge: the base is quantised, and an adapter cannot be added to such weights exactly.")
    if not is_plain_lora(adapter):
        raise InputError(f"--merge: {adapter} is not a plain LoRA adapter. Use PEFT's `merge_and_unload`.")
    index = json.loads((base / INDEX).read_bytes()) if (base / INDEX).is_file() else None
    shards = sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]
    updates = _read_updates(adapter)

    base_precision, survival = _measure_survival(updates, [base / shard for shard in shards])
    precision = "float32" if in_float32 or survival[base_precision] < LEAST_SURVIVAL else base_precision
    size = 0
    with progress("Merging", len(shards)) as advance:
        for shard in shards:
            weights = load_file(base / shard)
            for name, weight in weights.items():
                dtype = torch.float32 if precision == "float32" and weight.is_floating_point() else weight.dtype
                if name in updates:
                    weight = torch.addmm(weight.float(), *updates[name])
                weights[name] = weight.to(dtype).contiguous()
                size += weights[name].nbytes
            save_file(weights, to / shard, metadata={"format": "pt"})
            del weights
            advance()

    if index:
        write_json(to / INDEX, {"metadata": {"total_size": size}, "weight_map": index["weight_map"]})
    # By default a model is loaded in the type that its config names. A vision model's parts each name their own.
    parts = [value for key, value in config.items() if key.endswith("_config") and isinstance(value, dict)]
    for section in (config, *parts):
        if section is config or section.keys() & {"dtype", "torch_dtype"}:
            section.pop("torch_dtype", None)
            section["dtype"] = precision
    write_json(to / "config.json", config | {KEEP_FLOAT32: precision == "float32"})
    if (base / "generation_config.json").is_file():
        shutil.copyfile(base / "generation_config.json", to / "generation_config.json")
    return Merged(base_precision, precision, survival)


def _read_updates(adapter: Path) -> Updates:
    settings = adapter_settings(adapter)
    alphas = settings.get("alpha_pattern") or {}
    matrices = load_file(adapter / WEIGHTS)
    updates = {}
    for key, down in matrices.items():
        if not key.endswith(".lora_A.weight"):
            continue
        layer = key.removeprefix("base_model.model.").removesuffix(".lora_A.weight")
        rank = len(down)
        alpha = alphas.get(get_pattern_key(list(alphas), layer), settings["lora_alpha"])
        scale = alpha / (rank**0.5 if settings.get("use_rslora") else rank)
        up = scale * matrices[key.replace(".lora_A.", ".lora_B.")].float()
        is_transposed = settings.get("fan_in_fan_out")
        updates[f"{layer}.weight"] = (down.float().T, up.T) if is_transposed else (up, down.float())
    return updates


def _measure_survival(updates: Updates, files: list[Path]) -> tuple[str, dict[str, float]]:
    """Return the base's precision, and the share of the update that survives in it and in float32.

    The share is one minus the norm of the rounding error over the norm of the update, across all changed weights.
    It is 0 if the update is rounded away altogether.
    """
    unmatched = set(updates)
    base_dtype = torch.float32
    squared_update = squared_base_error = squared_float32_error = 0.0
    with progress("Measuring the rounding", len(files)) as advance:
        for path in files:
            with safe_open(path, "pt") as file:
                for name in sorted(unmatched & set(file.keys())):
                    stored = file.get_tensor(name)
                    base_dtype = min(base_dtype, stored.dtype, key=lambda dtype: dtype.itemsize)
                    weight = stored.float()
                    update = torch.mm(*updates[name])
                    merged = weight + update
                    squared_update += float(update.square().sum())
                    squared_base_error += float((merged.to(stored.dtype) - weight - update).square().sum())
                    squared_float32_error += float((merged - weight - update).square().sum())
                    unmatched.remove(name)
            advance()
    # Some models are renamed as they are loaded, and a merge that skipped those layers would look finished.
    if unmatched:
        raise InputError(
            f"--merge: the base's files have no weight called {min(unmatched)}. Use PEFT's `merge_and_unload`."
        )

    base_precision = str(base_dtype).removeprefix("torch.")
    survival = {}
    for precision, squared_error in ((base_precision, squared_base_error), ("float32", squared_float32_error)):
        survival[precision] = 1 - math.sqrt(squared_error / squared_update) if squared_update else 1.0
    return base_precision, survival
