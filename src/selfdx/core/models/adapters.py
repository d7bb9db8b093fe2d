"""A LoRA adapter on disk, in PEFT's format."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfdx.core.errors import InputError
from selfdx.core.files import file_hash
from selfdx.core.models.hub import locate
from selfdx.core.records import digest

WEIGHTS = "adapter_model.safetensors"
PICKLED_WEIGHTS = "adapter_model.bin"
SETTINGS = "adapter_config.json"
# This file is written last, and only after the audit, so its presence marks a seed as done.
RECORD = "training.json"
# A merged model has this key in its config if a narrower type could round its adapter away.
KEEP_FLOAT32 = "selfdx_keep_float32"


@dataclass(frozen=True)
class Adapter:
    folder: Path
    hash: str
    rank: int

    @property
    def served_name(self) -> str:
        # vLLM's prefix cache keys on the name, so new weights need a new one.
        return f"{self.folder.parent.name}-{self.folder.name}-{self.hash[:10]}"


def open_adapter(folder: Path) -> Adapter:
    if (folder / PICKLED_WEIGHTS).is_file() and not (folder / WEIGHTS).is_file():
        raise InputError(
            f"{folder}: its {PICKLED_WEIGHTS} is a pickle, which can run code when it is read. To convert it to "
            "safetensors, load it with PEFT and call save_pretrained again."
        )
    try:
        settings = adapter_settings(folder)
        default_rank = settings["r"]
        ranks_by_module = settings.get("rank_pattern") or {}
        rank = max([default_rank, *ranks_by_module.values()])
        scaling = [settings.get(name) for name in ("lora_alpha", "alpha_pattern", "use_rslora", "use_dora")]
        identity = hashlib.sha256(f"{file_hash(folder / WEIGHTS)}{scaling}".encode())
    except (OSError, KeyError):
        raise InputError(f"{folder}: not a LoRA adapter; it needs {SETTINGS} and {WEIGHTS}.") from None
    return Adapter(folder, identity.hexdigest()[:24], rank)


def adapter_settings(folder: Path) -> dict[str, Any]:
    return _read_or_empty(folder / SETTINGS)


def settings_digest(folder: Path) -> str:
    """Digest every setting that can change what the adapter computes."""
    settings = {}
    for name, value in adapter_settings(folder).items():
        if name not in ("base_model_name_or_path", "revision", "peft_version", "inference_mode", "auto_mapping"):
            # PEFT saves its sets of modules in no fixed order.
            settings[name] = sorted(value) if name.endswith("modules") and isinstance(value, list) else value
    return digest(settings)


def training_record(folder: Path) -> dict[str, Any]:
    """Read how the adapter was trained. The record is empty if it is unfinished or was made elsewhere."""
    return _read_or_empty(folder / RECORD)


def keeps_float32(model: str) -> bool:
    try:
        folder = locate(model, weights=False)
    except InputError:
        # No work can be done with such a model, and the preflight says why.
        return False
    return bool(_read_or_empty(folder / "config.json").get(KEEP_FLOAT32))


def _read_or_empty(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}
