"""No padding is computed, whatever the method.

A trainer hands the model a padded batch. The decoder lays its rows end to end, with the tokens that they all start
with (the system turn) only once, and spreads its output out into rows again. The loss and its gradient stay the same.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from selfdx.core.models.architecture import PLAIN_ARCHITECTURES
from selfdx.cpu.attention import attend_row_by_row

ATTENTION = "selfdx_packed"
# The kernel of cuDNN is left out, because it builds a graph for every new shape.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
DEVICES_WITH_A_SLOW_KERNEL = ("cpu",)


@dataclass(frozen=True)
class Layout:
    """How a padded batch corresponds to its packed sequence."""

    # For each token of the sequence, its place in the flattened batch.
    kept: torch.Tensor
    # For each row and column of the batch, its place in the sequence. Padding points to some other token.
    places: torch.Tensor
    # The number of tokens that all rows start with, and then the number of each row's own.
    lengths: list[int]

    def pack(self, rows: torch.Tensor) -> torch.Tensor:
        """Turn [row, column, ...] into [1, token, ...]."""
        return rows.flatten(0, 1).index_select(0, self.kept)[None]

    def unpack(self, sequence: torch.Tensor) -> torch.Tensor:
        """Turn [1, token, ...] into [row, column, ...]."""
        return sequence.squeeze(0).index_select(0, self.places.flatten()).unflatten(0, self.places.shape)  # type: ignore[no-untyped-call,no-any-return]


def remove_padding(model: Any) -> None:
    """Make the model pack its batches, if its tokens meet only in ordinary attention."""
    if model.config.model_type not in PLAIN_ARCHITECTURES:
        return
    AttentionInterface.register(ATTENTION, _attention)
    AttentionMaskInterface.register(ATTENTION, sdpa_mask)
    model.set_attn_implementation(ATTENTION)
    model.get_decoder().register_forward_pre_hook(_pack_inputs, with_kwargs=True)
    model.get_decoder().register_forward_hook(_unpack_output, with_kwargs=True)


def _pack_inputs(_decoder: Any, args: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    tokens, mask = inputs.get("input_ids"), inputs.get("attention_mask")
    # Only a plain pass over rows that are padded on the right is packed. Generating with a cache, say, is not.
    wants_more = inputs.get("use_cache") is not False or inputs.get("output_hidden_states")
    if wants_more or tokens is None or mask is None or inputs.get("position_ids") is not None:
        return None
    if mask.ndim != 2 or (mask[:, 1:] > mask[:, :-1]).any():
        return None

    is_kept = mask.bool().clone()
    is_shared = ((tokens == tokens[0]) & is_kept).all(dim=0)
    shared = int(is_shared.cumprod(dim=0).sum())
    is_kept[1:, :shared] = False
    places = is_kept.flatten().cumsum(dim=0).view_as(tokens) - 1
    places[1:, :shared] = places[0, :shared]
    own_lengths = (mask.sum(dim=1) - shared).tolist()
    layout = Layout(kept=is_kept.flatten().nonzero().flatten(), places=places, lengths=[shared, *own_lengths])
    packed = {
        "input_ids": layout.pack(tokens),
        "position_ids": (layout.kept % tokens.shape[1])[None],
        # The model passes a mask of four dimensions on as it is, and so builds none of its own.
        "attention_mask": mask.new_ones(1, 1, 1, 1),
        "layout": layout,
    }
    return args, inputs | packed


def _unpack_output(_decoder: Any, _args: Any, inputs: dict[str, Any], output: Any) -> None:
    if "layout" in inputs:
        output.last_hidden_state = inputs["layout"].unpack(output.last_hidden_state)


def _attention(
    module: Any, query: Any, key: Any, value: Any, mask: Any, layout: Layout | None = None, **options: Any
) -> Any:
    """Attend within each row, in one call of a causal kernel. The tensors have the shape [1, head, token, size]."""
    if layout is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    scale, window, dropout = options["scaling"], options.get("sliding_window"), options["dropout"]
    if query.device.type in DEVICES_WITH_A_SLOW_KERNEL:
        return attend_row_by_row(query, key, value, layout.lengths, scale, window, dropout).transpose(1, 2), None

    query, key, value = (layout.unpack(each.transpose(1, 2)).transpose(1, 2) for each in (query, key, value))
    # Padding comes after a row's tokens, so causal attention hides it with no mask.
    mask, length = None, query.shape[2]
    if window and window < length:
        mask = torch.ones(length, length, dtype=torch.bool, device=query.device).tril().triu(1 - window)
    with sdpa_kernel(KERNELS):
        output = scaled_dot_product_attention(
            query, key, value, mask, dropout, is_causal=mask is None, scale=scale, enable_gqa=True
        )
    return layout.pack(output.transpose(1, 2)), None
