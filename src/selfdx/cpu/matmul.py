"""Products with a fixed weight, as training, decoding and judging all need them."""

from collections.abc import Callable
from functools import partial

import torch

from selfdx.cpu import onednn

Product = Callable[[torch.Tensor], torch.Tensor]


def product_by(weight: torch.Tensor, bias: torch.Tensor | None, rows: int | None) -> Product:
    """Make a linear layer that has no gradient. With `rows`, it may keep a copy that is laid out for about so many."""
    if not onednn.is_quicker(weight, rows):
        return partial(torch.nn.functional.linear, weight=weight, bias=bias)
    return partial(onednn.linear, weight=onednn.reorder(weight.contiguous(), rows) if rows else weight, bias=bias)
