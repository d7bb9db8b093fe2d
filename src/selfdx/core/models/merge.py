"""Fold a LoRA adapter into its base, one weight file at a time, so that no more than one is ever in memory."""

import json
import shutil
from pathlib import Path

import torch
from peft.utils.other import get_pattern_key
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from selfdx.core.console import progress
from selfdx.core.errors import InputError
from selfdx.core.files import write_json
from selfdx.core.models.adapter_fit import is_plain_lora
from selfdx.core.models.adapters import WEIGHTS, adapter_settings

INDEX = "model.safetensors.index.json"


def merge(base: Path, adapter: Path, to: Path, precision: str | None) -> None:
    """Write the weights and the config. With no `precision`, the weights keep the type that they are stored in."""
    config = json.loads((base / "config.json").read_bytes())
    if "quantization_config" in config:
        raise InputError("--merge: the base is quantised, and an adapter cannot be added to such weights exactly.")
    if not is_plain_lora(adapter):
        raise InputError(f"--merge: {adapter} is not a plain LoRA adapter. Use PEFT's `merge_and_unload`.")
    index = json.loads((base / INDEX).read_bytes()) if (base / INDEX).is_file() else None
    shards = sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]
    updates = _updates(adapter)
    _refuse_unmatched(updates, [base / shard for shard in shards])

    size = 0
    with progress("Merging", len(shards)) as advance:
        for shard in shards:
            weights = load_file(base / shard)
            for name, weight in weights.items():
                dtype = getattr(torch, precision) if precision and weight.is_floating_point() else weight.dtype
                if name in updates:
                    left, right = updates[name]
                    weight = torch.addmm(weight.float(), left, right)
                weights[name] = weight.to(dtype).contiguous()
                size += weights[name].nbytes
            save_file(weights, to / shard, metadata={"format": "pt"})
            del weights
            advance()

    if index:
        write_json(to / INDEX, {"metadata": {"total_size": size}, "weight_map": index["weight_map"]})
    if precision:
        config.pop("torch_dtype", None)
        config["dtype"] = precision
    write_json(to / "config.json", config)
    if (base / "generation_config.json").is_file():
        shutil.copyfile(base / "generation_config.json", to / "generation_config.json")


def _updates(adapter: Path) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """For each weight that changes, two small matrices whose product is added to it."""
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


def _refuse_unmatched(updates: dict[str, tuple[torch.Tensor, torch.Tensor]], files: list[Path]) -> None:
    """Some models are renamed as they are loaded, and a merge that skipped those layers would look finished."""
    unmatched = set(updates)
    for path in files:
        with safe_open(path, "pt") as file:
            unmatched -= set(file.keys())
    if unmatched:
        raise InputError(
            f"--merge: the base's files have no weight called {min(unmatched)}. Use PEFT's `merge_and_unload`."
        )
