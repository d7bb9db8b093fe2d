"""Products with a fixed weight, as training, decoding and judging all need them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from selfdx.models import onednn
from selfdx.models.machine import host_memory

Product = Callable[[torch.Tensor], torch.Tensor]
# Reordered copies of a model's weights may take this share of the machine's memory.
MEMORY_SHARE = 0.3


def has_room_for(copies: int, model: Any) -> bool:
    return bool(copies * model.get_memory_footprint() < MEMORY_SHARE * host_memory())


def product_by(weight: torch.Tensor, bias: torch.Tensor | None, rows: int | None) -> Product:
    """Make a linear layer that has no gradient. With `rows`, it may keep a copy that is laid out for about so many."""
    if not onednn.takes(weight):
        return partial(torch.nn.functional.linear, weight=weight, bias=bias)
    return partial(onednn.linear, weight=onednn.reorder(weight.contiguous(), rows) if rows else weight, bias=bias)
