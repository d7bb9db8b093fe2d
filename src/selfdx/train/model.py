"""The base model with LoRA layers. It is loaded once, and its adapter is reset for each seed."""

import os
from functools import partial
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import BitsAndBytesConfig
from transformers.integrations.liger import apply_liger_kernel
from transformers.utils import is_liger_kernel_available

from selfdx.core.models.adapters import WEIGHTS
from selfdx.core.models.layers import lora_config_for
from selfdx.core.models.loading import best_device, load_causal_model
from selfdx.core.records import seed_from
from selfdx.train.packing import remove_padding
from selfdx.train.passed_on import peft_settings
from selfdx.train.training import Training


def load_model(training: Training) -> PeftModel:
    """Load the base as the plan says: whole, in NF4, or on the CPU for FSDP to shard. Then add the adapter."""
    plan = training.planned
    # FSDP's "RAM-efficient" loading gives every rank but the first a zero-filled copy of the model. Without it
    # the ranks map the same files, and FSDP moves each block to its GPU as it shards it.
    os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
    options: dict[str, Any] = {} if plan.strategy == "fsdp" else {"device_map": {"": PartialState().device}}
    if plan.strategy == "qlora":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=getattr(torch, plan.precision),
        )
    return add_adapter(load_causal_model(training.model, plan.precision, **options), training)


def add_adapter(base: Any, training: Training) -> PeftModel:
    """Give a base model LoRA layers, and make it quick to train."""
    remove_padding(base)
    trl = training.recipe.trl
    if best_device() == "cuda" and trl.get("use_liger_kernel", is_liger_kernel_available()):
        # Liger fuses the norms, the rotary embedding and the MLP's activation. The loss is the method's.
        kernels: Any = trl.get("liger_kernel_config") or {}
        apply_liger_kernel(base, kernels | {"cross_entropy": False, "fused_linear_cross_entropy": False})

    torch.manual_seed(seed_from(training.seed))
    model = get_peft_model(base, lora_config(training, training.loaded_rank))
    for parameter in adapter_parameters(model).values():
        parameter.data = parameter.data.float()
    for layer in model.modules():
        if isinstance(layer, LoraLayer) and training.shares_its_model:
            layer.forward = partial(_lora_forward, layer)
    return model


def lora_config(training: Training, rank: int | None = None) -> LoraConfig:
    settings = peft_settings(training.recipe) | {"r": rank or training.recipe.rank}
    return lora_config_for(training.model, training.recipe.modules, settings)


def _lora_forward(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """Compute what a plain LoRA layer of PEFT does, but with no copy of the inputs and fewer sweeps over the output."""
    outputs: torch.Tensor = layer.base_layer(inputs)
    if layer.disable_adapters:
        return outputs
    (name,) = layer.active_adapters
    narrow = layer.lora_A[name](layer.lora_dropout[name](inputs)) * layer.scaling[name]
    return torch.addmm(outputs.flatten(0, -2), narrow.flatten(0, -2), layer.lora_B[name].weight.T).view_as(outputs)


@torch.no_grad()
def reset_adapter(model: PeftModel, training: Training) -> None:
    """Start the adapter from its seed, or else from the adapter of `train.start`.

    A rank below the loaded one trains in a corner of the layers. The rest of A and B starts at zero, so it gets no
    gradient and stays there. That lets a sweep over ranks load the base once, even when it is sharded.
    """
    recipe = training.recipe
    start = {}
    if training.start:
        is_first = PartialState().is_main_process
        start = from_first_process(load_file(training.start.folder / WEIGHTS) if is_first else None)

    if recipe.peft.get("init_lora_weights", True) is True:
        # This is PEFT's usual start, with draws that depend only on the seed and the layer's name.
        for name, parameter in adapter_parameters(model).items():
            key = name.replace(".default.", ".")
            if not key.endswith(("lora_A.weight", "lora_B.weight")):
                continue
            values = torch.zeros(parameter.shape)
            corner = _corner(key, values, training)
            if key in start:
                corner.copy_(start[key])
            elif "lora_A" in key:
                bound = corner.shape[1] ** -0.5
                corner.uniform_(-bound, bound, generator=torch.Generator().manual_seed(seed_from(training.seed, key)))
            parameter.copy_(placed_like(parameter, values))

    if training.shares_its_model:
        scaling = recipe.alpha / (recipe.rank**0.5 if recipe.peft.get("use_rslora") else recipe.rank)
        for layer in model.modules():
            if isinstance(layer, LoraLayer):
                layer.scaling = dict.fromkeys(layer.scaling, scaling)
    elif start:
        # The model was loaded for this training alone, so it is not sharded yet, and PEFT can fill in everything.
        set_peft_model_state_dict(model, start)


@torch.no_grad()
def adapter_weights(model: PeftModel, training: Training) -> dict[str, torch.Tensor]:
    """Gather the adapter as PEFT saves it. A full state dict would bring the whole base to one process."""
    gathered = {}
    for name, parameter in adapter_parameters(model).items():
        gathered[name] = _corner(name, unsharded(parameter), training).to("cpu", copy=True).contiguous()
    return dict(get_peft_model_state_dict(model, gathered, save_embedding_layers=False))


def adapter_parameters(model: PeftModel) -> dict[str, torch.nn.Parameter]:
    # A validation pass can leave FSDP's blocks gathered, showing copies in place of the real parameters.
    for module in model.modules():
        if hasattr(module, "reshard"):
            module.reshard()
    # PEFT keeps all that belongs to an adapter under its name.
    return {name: parameter for name, parameter in model.named_parameters() if "default" in name.split(".")}


def from_first_process(value: Any) -> Any:
    """Nodes need not share a disk, so the first process reads a file for all."""
    return broadcast_object_list([value])[0]


def placed_like(parameter: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Put a whole tensor, which every process has, on the parameter's device, and shard it as the parameter is."""
    values = values.to(parameter.device)
    if isinstance(parameter, DTensor):
        return distribute_tensor(values, parameter.device_mesh, parameter.placements)
    return values


def unsharded(tensor: torch.Tensor) -> torch.Tensor:
    """Every process must call this together."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _corner(name: str, matrix: torch.Tensor, training: Training) -> torch.Tensor:
    if not training.shares_its_model:
        return matrix
    return matrix[: training.recipe.rank] if "lora_A" in name else matrix[:, : training.recipe.rank]
