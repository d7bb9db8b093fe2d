"""A micro-batch as one sequence, in which no padding is computed and the system turn is computed once."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import dropout, scaled_dot_product_attention
from transformers import AttentionInterface

from selfdx.core.models.architecture import PLAIN_ARCHITECTURES
from selfdx.train.rows import IGNORED

ATTENTION = "selfdx_packed"
# There, torch's attention kernel is slower than two plain products, and in bfloat16 several times so.
DEVICES_WITH_A_SLOW_KERNEL = ("cpu",)


@dataclass(frozen=True)
class PackedRows:
    """The sequence holds the tokens with which all rows start, and then the rest of each row."""

    shared: int
    own: list[int]


def pack(batch: dict[str, torch.Tensor], model: Any) -> dict[str, Any]:
    """Lay right-padded rows end to end, where the architecture allows it. The loss and its gradient stay the same.

    From then on, the model takes packed batches only.
    """
    if model.config.model_type not in PLAIN_ARCHITECTURES:
        return {name: batch[name] for name in ("input_ids", "labels", "attention_mask")}
    if model.config._attn_implementation != ATTENTION:
        AttentionInterface.register(ATTENTION, _attention)
        model.set_attn_implementation(ATTENTION)
    shared = _shared_length(batch)
    is_kept = batch["attention_mask"].bool().clone()
    lengths = is_kept.sum(dim=1).tolist()
    is_kept[1:, :shared] = False
    return {
        "input_ids": batch["input_ids"][is_kept][None],
        "labels": batch["labels"][is_kept][None],
        "position_ids": is_kept.nonzero()[:, 1][None],
        "packed_rows": PackedRows(shared, [length - shared for length in lengths]),
    }


def _shared_length(batch: dict[str, torch.Tensor]) -> int:
    """Count the tokens with which all rows start. Each row keeps the token that predicts its first label."""
    tokens = batch["input_ids"]
    differs = (tokens != tokens[0]).any(dim=0)
    is_labelled = (batch["labels"] != IGNORED).any(dim=0)
    must_be_own = differs[:-1] | is_labelled[1:]
    return int(must_be_own.nonzero()[0])


def _attention(module: Any, query: Any, key: Any, value: Any, _mask: Any, **options: Any) -> tuple[torch.Tensor, None]:
    """Attend row by row, so that the cost does not grow with the square of the whole sequence.

    Every attention layer calls it, with tensors of the shape [1, head, token, size].
    """
    rows: PackedRows = options["packed_rows"]
    lengths = [rows.shared, *rows.own]
    shared_keys, *keys = key.split(lengths, dim=2)
    shared_values, *values = value.split(lengths, dim=2)
    # The first row asks for the shared tokens too.
    queries = query.split([rows.shared + rows.own[0], *rows.own[1:]], dim=2)
    outputs = []
    for own_queries, own_keys, own_values in zip(queries, keys, values, strict=True):
        seen_keys = torch.cat([shared_keys, own_keys], dim=2)
        seen_values = torch.cat([shared_values, own_values], dim=2)
        outputs.append(_attend(own_queries, seen_keys, seen_values, options).transpose(1, 2))
    return torch.cat(outputs, dim=1), None


def _attend(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, options: dict[str, Any]) -> torch.Tensor:
    """The queries belong to the last of the keys' tokens."""
    _, heads, count, size = queries.shape
    _, key_heads, length, _ = keys.shape
    is_seen = torch.ones(count, length, dtype=torch.bool, device=queries.device).tril(length - count)
    if window := options.get("sliding_window"):
        is_seen = is_seen.triu(length - count - window + 1)
    # The heads that share a key head ask as one, so that the keys are never copied.
    grouped = queries.reshape(1, key_heads, -1, size)
    mask = torch.where(is_seen, 0, -torch.inf).to(values.dtype).repeat(heads // key_heads, 1)
    if queries.device.type in DEVICES_WITH_A_SLOW_KERNEL:
        scores = (grouped * options["scaling"]) @ keys.mT + mask
        output = dropout(scores.softmax(dim=3), options["dropout"]) @ values
    else:
        output = scaled_dot_product_attention(grouped, keys, values, mask, options["dropout"], scale=options["scaling"])
    return output.reshape(queries.shape)
