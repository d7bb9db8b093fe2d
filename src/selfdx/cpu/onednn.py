"""The two private torch operators that multiply by a fixed weight on a CPU.

Torch's own product puts a bfloat16 weight into oneDNN's order at every call, and gives a float32 one to MKL, which uses
no AVX-512 on AMD's processors. Only torch's compiler avoids both, through these operators.
tests/models/test_products.py fails if they change.
"""

import torch

FEW_ROWS = 128


def is_quicker(weight: torch.Tensor, rows: int | None) -> bool:
    """Without AVX-512, MKL keeps up in float32, except where laying the weight out is much of a product's work."""
    for_float32 = "avx2" if rows and rows <= FEW_ROWS else "avx512_f"
    feature = {torch.float32: for_float32, torch.bfloat16: "avx512_bf16"}.get(weight.dtype)
    if weight.device.type != "cpu" or not feature:
        return False
    return bool(torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get(feature))  # type: ignore[no-untyped-call]


def reorder(weight: torch.Tensor, rows: int) -> torch.Tensor:
    """Copy a weight into the layout that oneDNN reads fastest for inputs of this many rows."""
    ordered: torch.Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return ordered


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Do what `torch.nn.functional.linear` does, with a plain weight or a reordered one."""
    # The last three arguments ask for no fused activation.
    outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs
