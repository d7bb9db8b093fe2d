"""Weights laid out for decoding on a CPU, for as long as one arm runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from peft.tuners.lora import LoraLayer
from transformers import PreTrainedModel

from selfdx.core.models.machine import this_machine
from selfdx.cpu.matmul import product_by


@contextmanager
def packed(model: PreTrainedModel, rows: int) -> Iterator[None]:
    """Where memory allows, put each matrix in the order in which oneDNN reads it, with any adapter folded in.

    A plain product reorders the matrix at every call, which for a few dozen rows is much of its cost.
    """
    if model.device.type != "cpu":
        yield
        return
    has_room = this_machine().has_room_for_copies(model.get_memory_footprint())
    # In bfloat16, a small adapter would be rounded away.
    folds = has_room and model.dtype == torch.float32
    adapter_of: dict[torch.nn.Linear, LoraLayer] = {}
    linears: list[torch.nn.Linear] = []
    for layer in model.modules():
        if isinstance(layer, LoraLayer) and folds:
            adapter_of[layer.get_base_layer()] = layer
        if type(layer) is torch.nn.Linear:
            linears.append(layer)
    try:
        for linear in linears:
            weight, bias = _merged(linear, adapter_of.get(linear))
            linear.forward = product_by(weight, bias, rows if has_room else None)  # type: ignore[method-assign,assignment]
        yield
    finally:
        for linear in linears:
            vars(linear).pop("forward", None)


def _merged(linear: torch.nn.Linear, adapter: LoraLayer | None) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Give the layer's weight and bias with the adapter folded in, leaving the layer's own untouched."""
    parameters = [parameter for parameter in (linear.weight, linear.bias) if parameter is not None]
    originals = [parameter.data for parameter in parameters]
    if adapter is not None:
        # PEFT merges in place and unmerges by subtraction, so only a copy brings the base back bit for bit.
        for parameter in parameters:
            parameter.data = parameter.data.clone()
        adapter.merge()
    weight = linear.weight.data
    bias = None if linear.bias is None else linear.bias.data
    for parameter, data in zip(parameters, originals, strict=True):
        parameter.data = data
    return weight, bias
