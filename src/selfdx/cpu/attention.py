"""Attention over packed rows, for training on a CPU.

There, torch's attention kernel is slower than two plain matrix multiplications, and in bfloat16 several times slower.
"""

from collections.abc import Sequence

import torch
from torch.nn.functional import dropout


def attend_row_by_row(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    lengths: Sequence[int],
    scale: float,
    window: int | None,
    dropout_rate: float,
) -> torch.Tensor:
    """Let each row attend causally to the shared tokens and to its own.

    Args:
        query: It has the shape [1, head, token, size], as do `key`, `value` and the result.
        lengths: The number of tokens that all rows start with, and then the number of each row's own.
        scale: What the scores are multiplied by.
        window: The most tokens that one can see, if there is a limit.
        dropout_rate: The share of attention weights to drop.
    """
    shared_keys, *own_keys = key.split(list(lengths), dim=2)  # type: ignore[no-untyped-call]
    shared_values, *own_values = value.split(list(lengths), dim=2)  # type: ignore[no-untyped-call]
    # The first row asks for the shared tokens too.
    row_queries = query.split([lengths[0] + lengths[1], *lengths[2:]], dim=2)  # type: ignore[no-untyped-call]
    _, heads, _, size = query.shape
    key_heads = key.shape[1]
    group = heads // key_heads

    outputs = []
    for queries, keys, values in zip(row_queries, own_keys, own_values, strict=True):
        keys, values = torch.cat([shared_keys, keys], dim=2), torch.cat([shared_values, values], dim=2)
        # The queries belong to the last `count` of the keys' tokens.
        count, length = queries.shape[2], keys.shape[2]
        is_seen = torch.ones(count, length, dtype=torch.bool).tril(length - count)
        if window:
            is_seen = is_seen.triu(length - count - window + 1)
        mask = torch.where(is_seen, 0, -torch.inf).to(values.dtype).repeat(group, 1)
        # The heads that share a key head ask as one, so that the keys are never copied.
        scores = (queries.reshape(1, key_heads, group * count, size) * scale) @ keys.mT + mask
        outputs.append((dropout(scores.softmax(dim=3), dropout_rate) @ values).reshape(queries.shape))
    return torch.cat(outputs, dim=2)
