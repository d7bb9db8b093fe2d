"""Which of a model's layers get LoRA. They are read off the model's own code, so any family's names will do."""

from collections.abc import Sequence
from functools import cache

from selfdx.core.errors import InputError
from selfdx.core.models.architecture import KNOWN
from selfdx.core.models.hub import locate
from selfdx.core.records import nearest

PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")

# Each layer's full name, with its numbers of inputs and outputs.
Layers = dict[str, tuple[int, int]]
# These choose among a mixture's experts, and vLLM takes no adapter on them.
_ROUTERS = ("gate", "router", "shared_expert_gate")


def adapted_layers(model: str, modules: Sequence[str]) -> Layers:
    """Llama's seven projections, which are the default, stand for every projection in the language model's blocks."""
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


def target_modules(model: str, modules: Sequence[str]) -> list[str]:
    """Name the layers for PEFT: briefly, unless a vision tower has layers of the same names."""
    layers = adapted_layers(model, modules)
    short_names = {_short(name) for name in layers}
    _, elsewhere = _linear_layers(model)
    return list(layers) if any(_short(name) in short_names for name in elsewhere) else sorted(short_names)


def _short(name: str) -> str:
    return name.rpartition(".")[2]


@cache
def _linear_layers(model: str) -> tuple[Layers, Layers]:
    """Those in the language model's blocks, and the rest. The model is built with no memory for its weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    known = KNOWN.get(model.partition("@")[0])
    config = (
        AutoConfig.for_model("llama", **known) if known else AutoConfig.from_pretrained(locate(model, weights=False))
    )
    with torch.device("meta"):
        skeleton = AutoModelForCausalLM.from_config(config)
    of_the_decoder = set(skeleton.get_decoder().modules())
    in_blocks: Layers = {}
    elsewhere: Layers = {}
    for name, layer in skeleton.named_modules():
        if isinstance(layer, torch.nn.Linear):
            group = in_blocks if layer in of_the_decoder and ".layers." in name else elsewhere
            group[name] = (layer.in_features, layer.out_features)
    return in_blocks, elsewhere
