"""Which of a model's layers get LoRA. They are read off the model's own code, so any family's names will do."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any

from selfdx.core.errors import InputError
from selfdx.core.models.architecture import KNOWN, PLAIN_ARCHITECTURES
from selfdx.core.models.hub import locate
from selfdx.core.records import nearest

if TYPE_CHECKING:
    from peft import LoraConfig
    from torch import Size

PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")

# Each layer's full name, with its numbers of inputs and outputs.
Layers = dict[str, tuple[int, int]]
# These choose among a mixture's experts, and vLLM takes no adapter on them.
_ROUTERS = ("gate", "router", "shared_expert_gate")


def adapted_layers(model: str, modules: Sequence[str]) -> Layers:
    """List the layers that `modules` names. The default, Llama's seven, stands for all projections of any family."""
    in_blocks, _ = _linear_layers(model)
    names = list(dict.fromkeys(_short(name) for name in in_blocks))
    if set(modules) == set(PROJECTIONS):
        modules = [name for name in names if name not in _ROUTERS]
    if not modules:
        raise InputError(f"model {model}: its blocks have no linear layer for LoRA to adapt.")
    for name in modules:
        if name not in names:
            raise InputError(f"train.modules: unknown module '{name}'. {nearest(name, names)}")
    return {name: shape for name, shape in in_blocks.items() if _short(name) in modules}


def can_be_packed(model: str) -> bool:
    """Whether several rows can be laid end to end in one pass, with no padding."""
    if model.partition("@")[0] in KNOWN:
        return True
    settings = json.loads((locate(model, weights=False) / "config.json").read_bytes())
    return settings.get("model_type") in PLAIN_ARCHITECTURES


def lora_config_for(model: str, modules: Sequence[str], settings: Mapping[str, Any]) -> "LoraConfig":
    """Build PEFT's config for an adapter on these modules, with the further `settings`."""
    from peft import LoraConfig

    known = [field.name for field in fields(LoraConfig)]
    for name in settings:
        if name not in known:
            raise InputError(f"train.peft.{name}: LoraConfig has no such setting. {nearest(name, known)}")
    layers = adapted_layers(model, modules)
    short_names = {_short(name) for name in layers}
    # Short names will do, unless a vision tower has layers of the same names.
    _, elsewhere = _linear_layers(model)
    targets = list(layers) if any(_short(name) in short_names for name in elsewhere) else sorted(short_names)
    return LoraConfig(target_modules=targets, task_type="CAUSAL_LM", **settings)


def adapter_shapes(model: str, modules: Sequence[str], settings: Mapping[str, Any]) -> dict[str, "Size"]:
    """Work out the keys and shapes that PEFT saves for such an adapter, from the model's config alone."""
    return _adapter_shapes(model, tuple(modules), json.dumps(settings))


@cache
def _adapter_shapes(model: str, modules: tuple[str, ...], settings: str) -> dict[str, "Size"]:
    import torch
    from peft import get_peft_model, get_peft_model_state_dict

    try:
        with torch.device("meta"):
            adapted = get_peft_model(_skeleton(model), lora_config_for(model, modules, json.loads(settings)))
    except (ValueError, TypeError, AttributeError, re.error) as error:
        raise InputError(f"train.peft: {error}") from None
    weights = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    return {name: tensor.shape for name, tensor in weights.items()}


@cache
def _linear_layers(model: str) -> tuple[Layers, Layers]:
    """List the linear layers in the language model's blocks, and the rest."""
    import torch

    skeleton = _skeleton(model)
    of_the_decoder = set(skeleton.get_decoder().modules())
    in_blocks: Layers = {}
    elsewhere: Layers = {}
    for name, layer in skeleton.named_modules():
        if isinstance(layer, torch.nn.Linear):
            group = in_blocks if layer in of_the_decoder and ".layers." in name else elsewhere
            group[name] = (layer.in_features, layer.out_features)
    return in_blocks, elsewhere


def _skeleton(model: str) -> Any:
    """Build the model with no memory for its weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    known = KNOWN.get(model.partition("@")[0])
    config = (
        AutoConfig.for_model("llama", **known) if known else AutoConfig.from_pretrained(locate(model, weights=False))
    )
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config)


def _short(name: str) -> str:
    return name.rpartition(".")[2]
