"""Checks that an adapter which was made elsewhere belongs on a model."""

import json
import re
from pathlib import Path

from safetensors import SafetensorError, safe_open

from selfdx.core.errors import InputError
from selfdx.core.models.adapters import WEIGHTS, adapter_settings
from selfdx.core.models.architecture import architecture_of
from selfdx.core.models.hub import folder_digest, locate
from selfdx.core.models.templates import saved_template

# With any other way of starting, such as PiSSA's, PEFT takes a part out of the base's weights as it loads.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
_QUANTISED_COPY = re.compile(
    r"([-_.](unsloth|bnb|[48]bit|awq|gptq|int[48]|fp8|bf16|fp16|dynamic|quantized|w\d+a\d+))+$"
)
_MERGE_IT = "Merge it into its own base, save that with its tokenizer, and give it as the arm's `model`."
_IN_THE_CACHE = re.compile(r"models--[^/]*--([^/]+)/snapshots/")


def rewrites_the_base(folder: Path) -> bool:
    return adapter_settings(folder).get("init_lora_weights", True) not in _PLAIN_STARTS


def is_plain_lora(folder: Path) -> bool:
    """A plain adapter only adds two matrices to a layer, so it can be folded in, and taken off without a trace."""
    settings = adapter_settings(folder)
    if any(settings.get(name) for name in ("layer_replication", "alora_invocation_tokens", "target_parameters")):
        return False
    only_matrices = all(name.endswith(("lora_A.weight", "lora_B.weight")) for name in _shapes(folder))
    return only_matrices and not rewrites_the_base(folder)


def refuse_another_vocabulary(folder: Path, model: str) -> None:
    vocabulary = architecture_of(model).vocabulary
    sizes = []
    for name, shape in _shapes(folder).items():
        is_whole_matrix = name.endswith(".weight") and "lora_" not in name
        if is_whole_matrix and ("embed_tokens" in name or "lm_head" in name):
            sizes.append(shape[0])
    trained_tokens = adapter_settings(folder).get("trainable_token_indices") or []
    for indices in trained_tokens.values() if isinstance(trained_tokens, dict) else [trained_tokens]:
        sizes += [index + 1 for index in indices if index >= vocabulary]
    if any(size != vocabulary for size in sizes):
        raise InputError(
            f"{folder}: the adapter was trained with a vocabulary of {max(sizes):,} tokens, and {model} has "
            f"{vocabulary:,}. {_MERGE_IT}"
        )
    # A vocabulary with spare rows can take new tokens with no change of size.
    template = saved_template(folder) or ""
    added = _added_tokens(folder) - _added_tokens(locate(model, weights=False))
    used = sorted(token for token in added if token in template)
    if used:
        raise InputError(f"{folder}: its template uses tokens that {model} lacks, such as {used[0]}. {_MERGE_IT}")


def other_base(folder: Path, model: str) -> str | None:
    """Name the model that the adapter was made for, if that seems not to be this one, nor a copy of it."""
    made_for = adapter_settings(folder).get("base_model_name_or_path")
    if not isinstance(made_for, str) or not made_for:
        return None
    if Path(made_for).is_dir() and Path(model).is_dir():
        is_the_same = folder_digest(Path(made_for)) == folder_digest(Path(model))
    else:
        is_the_same = _plain_name(made_for) == _plain_name(model)
    return None if is_the_same else made_for


def _plain_name(model: str) -> str:
    cached = _IN_THE_CACHE.search(model)
    name = cached[1] if cached else Path(model.partition("@")[0]).name
    return _QUANTISED_COPY.sub("", name.lower()).removeprefix("meta-")


def _added_tokens(folder: Path) -> set[str]:
    file = folder / "tokenizer.json"
    added = json.loads(file.read_bytes()).get("added_tokens", []) if file.is_file() else []
    return {token["content"] for token in added}


def _shapes(folder: Path) -> dict[str, list[int]]:
    try:
        with safe_open(folder / WEIGHTS, framework="numpy") as file:
            return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS}: cannot be read ({error}).") from None
