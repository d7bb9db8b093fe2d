"""A frozen layer and its adapter as one step of autograd, for training on a CPU.

In a small model, PEFT's separate products, casts and sums take as long as the base's own products.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from peft.tuners import lora

from selfdx.cpu.matmul import Product, product_by

USUAL_ROWS = 256


@dataclass(frozen=True)
class _Frozen:
    forward: Product
    backward: Product


def speed_up_layers(model: Any, keeps_copies: bool) -> None:
    rows = USUAL_ROWS if keeps_copies else None
    for layer in model.modules():
        if type(layer) is lora.Linear:
            frozen = _Frozen(product_by(layer.weight, layer.bias, rows), product_by(layer.weight.T, None, rows))
            layer.forward = partial(_forward, layer, frozen)


def _forward(layer: lora.Linear, frozen: _Frozen, inputs: torch.Tensor) -> Any:
    (name,) = layer.active_adapters
    if layer.disable_adapters or isinstance(layer.lora_dropout[name], torch.nn.Dropout):
        return lora.Linear.forward(layer, inputs)
    down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
    rows = inputs.flatten(0, -2).to(layer.weight.dtype)
    return _Adapted.apply(rows, down, up, layer.scaling[name], frozen).unflatten(0, inputs.shape[:-1])  # type: ignore[no-untyped-call]


class _Adapted(torch.autograd.Function):
    """Computes `frozen(inputs) + scaling * inputs @ down.T @ up.T`, in the precision of the inputs."""

    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, down: torch.Tensor, up: torch.Tensor, scaling: float, frozen: _Frozen
    ) -> torch.Tensor:
        down, up = down.to(inputs.dtype), up.to(inputs.dtype)
        narrow = (inputs @ down.T).mul_(scaling)
        context.save_for_backward(inputs, narrow, down, up)
        context.scaling, context.frozen = scaling, frozen
        return frozen.forward(inputs).addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, of_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        """Each `of_x` is the gradient of the loss with respect to x."""
        inputs, narrow, down, up = context.saved_tensors
        of_up = of_outputs.T @ narrow
        of_narrow = (of_outputs @ up).mul_(context.scaling)
        of_down = of_narrow.T @ inputs
        of_inputs = context.frozen.backward(of_outputs).addmm_(of_narrow, down) if context.needs_input_grad[0] else None
        return of_inputs, of_down, of_up, None, None
