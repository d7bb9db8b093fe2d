"""The base model with LoRA layers, loaded once and reset for each seed."""

import os
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import BitsAndBytesConfig

from selfdx.core.models.adapters import WEIGHTS
from selfdx.core.models.layers import target_modules
from selfdx.core.models.loading import load_causal_model
from selfdx.core.records import seed_from
from selfdx.train.cpu_layers import speed_up_layers
from selfdx.train.plan import TrainingPlan
from selfdx.train.training import Training


def lora_config(training: Training, rank: int | None = None) -> LoraConfig:
    recipe = training.recipe
    return LoraConfig(
        r=rank or recipe.rank,
        lora_alpha=recipe.alpha,
        target_modules=target_modules(training.model, recipe.modules),
        task_type="CAUSAL_LM",
        **recipe.peft,
    )


def load_trainable(training: Training, plan: TrainingPlan, device: torch.device, rank: int | None = None) -> PeftModel:
    """`rank` is the largest that will be trained on this model.

    A smaller adapter trains in a corner of those layers. The rest of A and B starts at zero, so it gets no gradient and
    stays there. That lets a sweep over ranks load the base once, even when it is sharded.
    """
    # FSDP's "RAM-efficient" loading gives every rank but the first a zero-filled copy of the model. Without it
    # the ranks map the same files, and FSDP moves each block to its GPU as it shards it.
    os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
    options: dict[str, Any] = {} if plan.strategy == "fsdp" else {"device_map": {"": device}}
    if plan.strategy == "qlora":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=getattr(torch, plan.precision),
        )
    base = load_causal_model(training.model, plan.precision, **options)
    model = get_peft_model(base, lora_config(training, rank))
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            # PEFT would widen each input to float32, only for autocast to narrow it again.
            layer.cast_input_dtype_enabled = False
    if plan.strategy == "lora" and device.type == "cpu":
        speed_up_layers(model, plan.keeps_copies)
    return model


@torch.no_grad()
def reset_adapter(model: PeftModel, training: Training) -> None:
    """Start the adapter as PEFT does, with draws that depend on the seed alone, or else as the adapter of `start`."""
    recipe = training.recipe
    is_first = PartialState().is_main_process
    start = load_file(training.start.folder / WEIGHTS) if training.start and is_first else {}
    for name, parameter in adapter_parameters(model).items():
        values = torch.zeros(parameter.shape)
        corner = _corner(name, values, recipe.rank)
        if name in start:
            corner.copy_(start[name])
        elif "lora_A" in name:
            bound = corner.shape[1] ** -0.5
            corner.uniform_(-bound, bound, generator=torch.Generator().manual_seed(seed_from(training.seed, name)))
        if isinstance(parameter, DTensor):
            parameter.copy_(from_the_first_process(values, parameter))
        else:
            # TRL rounds a quantised model's adapter to bfloat16, in which small updates vanish.
            parameter.data = from_the_first_process(values, parameter)

    scaling = recipe.alpha / (recipe.rank**0.5 if recipe.peft.get("use_rslora") else recipe.rank)
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            layer.scaling = dict.fromkeys(layer.scaling, scaling)


def from_the_first_process(values: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """Give every process the first one's values, placed and sharded as `parameter` is."""
    values = values.to(parameter.device, copy=True)
    if isinstance(parameter, DTensor):
        return distribute_tensor(values, parameter.device_mesh, parameter.placements)
    # Before it is sharded, a model lies on the CPU, where the processes' own backend cannot reach.
    shared: torch.Tensor = broadcast(values.to(PartialState().device))
    return shared.to(parameter.device)


@torch.no_grad()
def adapter_weights(model: PeftModel, rank: int) -> dict[str, torch.Tensor]:
    """Gather the adapter alone; a full state dict would bring the whole base to one process."""
    weights = {}
    for name, parameter in adapter_parameters(model).items():
        weights[name] = _corner(name, whole(parameter), rank).to("cpu", copy=True).contiguous()
    return weights


def _corner(name: str, matrix: torch.Tensor, rank: int) -> torch.Tensor:
    return matrix[:rank] if "lora_A" in name else matrix[:, :rank]


def whole(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def adapter_parameters(model: PeftModel) -> dict[str, torch.Tensor]:
    """List the adapter's parameters under the names that PEFT saves them by."""
    # A validation pass can leave FSDP's blocks gathered, showing copies in place of the real parameters.
    for module in model.modules():
        if hasattr(module, "reshard"):
            module.reshard()
    parameters = {}
    for name, parameter in model.named_parameters():
        if ".lora_" in name and ".default." in name:
            parameters[name.replace(".default.", ".")] = parameter
    return parameters
