"""A model's weights, laid out for decoding on a CPU.

Torch's linear layer rearranges its weight at every call, which for a few dozen rows is much of the work. In float32 it
also uses MKL, which ignores AVX-512 on AMD's processors. Torch's compiler avoids both through two private oneDNN
operators, and so does this file. tests/serve/test_embedded.py fails if they change.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from peft.tuners.lora import LoraLayer
from transformers import PreTrainedModel

from selfdx.core.models.loading import release_memory
from selfdx.core.models.machine import host_memory

# The laid-out weights are a second copy, which is made only if it fits in this share of the memory.
SHARE_FOR_COPIES = 0.3
# Without AVX-512, oneDNN beats MKL only for batches of up to this many rows.
FEW_ROWS = 128


@contextmanager
def laid_out_for_decoding(model: PreTrainedModel, rows: int) -> Iterator[None]:
    """Make the model's linear layers quicker until the block ends. Its own weights are left as they are.

    Args:
        model: A model on the CPU. It may have plain LoRA layers, which must be unloaded afterwards.
        rows: The usual number of rows in a batch. Any other number works too.
    """
    release_memory()
    makes_copies = model.get_memory_footprint() < SHARE_FOR_COPIES * host_memory()
    for_float32 = "avx2" if rows <= FEW_ROWS else "avx512_f"
    instructions = "avx512_bf16" if model.dtype == torch.bfloat16 else for_float32
    uses_onednn = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get(instructions)  # type: ignore[no-untyped-call]

    weights = {layer: layer.weight.data for layer in model.modules() if type(layer) is torch.nn.Linear}
    adapters = {}
    # In bfloat16, merging would round a small adapter away.
    if makes_copies and model.dtype == torch.float32:
        adapters = {layer.get_base_layer(): layer for layer in model.modules() if isinstance(layer, LoraLayer)}
    try:
        for linear, own_weight in weights.items():
            weight = own_weight
            if linear in adapters:
                # PEFT merges in place and unmerges by subtraction, so only a copy keeps the base the same bit for bit.
                linear.weight.data = own_weight.clone()
                adapters[linear].merge()
                weight, linear.weight.data = linear.weight.data, own_weight
            if uses_onednn and makes_copies:
                weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), rows)
            multiply = _onednn_linear if uses_onednn else torch.nn.functional.linear
            vars(linear)["forward"] = partial(multiply, weight=weight, bias=linear.bias)
        yield
    finally:
        for linear in weights:
            vars(linear).pop("forward", None)


def _onednn_linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    # The last three arguments ask for no fused activation.
    outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs
