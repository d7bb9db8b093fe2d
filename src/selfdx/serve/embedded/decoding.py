"""A decoding loop that computes no token twice, and no padding.

Each forward pass is one flat sequence: the next token of every running row, followed by the prompts of the rows that
join. A row joins as soon as another ends. A system prompt is computed and stored once for all rows, and a joining row
copies whatever else it has in common with a running one, such as another sample of the same message, or with the turn
before it.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface, DynamicCache
from transformers.cache_utils import DynamicLayer

from selfdx.core.models.architecture import PLAIN_ARCHITECTURES
from selfdx.serve.embedded.continuation import Continuation, append_next_tokens
from selfdx.serve.embedded.earlier_turns import Computed

ATTENTION = "selfdx_flat"
# The cache grows by this many tokens at a time.
SPARE_TOKENS = 16
# Matrix multiplications gain nothing from a longer pass, and its activations would take more memory.
PROMPT_TOKENS_PER_PASS = 512


def can_decode(model: Any) -> bool:
    """Say whether this loop covers the model: every layer must have ordinary attention over the whole sequence."""
    config = model.config
    if config.model_type not in PLAIN_ARCHITECTURES:
        return False
    # These position encodings change with the length of the sequence, so a row's reply would depend on its neighbours.
    if config.rope_parameters.get("rope_type") in ("dynamic", "longrope"):
        return False
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)


@torch.no_grad()
def decode(
    model: Any, rows: Sequence[Continuation], capacity: Callable[[int], int], go_on: Callable[[], bool]
) -> Iterator[Continuation]:
    """Write the rows' replies, and yield each row as it ends.

    Args:
        model: A model for which `can_decode` is true.
        rows: The rows, in the order in which they are started.
        capacity: Given the length of a prompt, it says how many such rows may run at once.
        go_on: Once it returns false, no more rows are started.
    """
    AttentionInterface.register(ATTENTION, _attention)
    model.set_attn_implementation(ATTENTION)
    batch = _Batch(model)
    # Each row keeps at least the last token of its prompt, whose logits start its reply.
    batch.share(common_start([row.prompt[:-1] for row in rows]))
    waiting = deque(rows)
    while True:
        joining: list[Continuation] = []
        room = PROMPT_TOKENS_PER_PASS
        while waiting and room > 0 and go_on():
            length = len(waiting[0].prompt) - batch.shared_length
            if len(batch.rows) + len(joining) >= capacity(length):
                break
            row = waiting.popleft()
            joining.append(row)
            room -= len(row.prompt) - max(batch.shared_length, _known_from_before(row))
        if not (batch.rows or joining):
            break
        logits = batch.advance(joining)
        append_next_tokens(batch.rows, logits)
        # The last slot is checked first, because a removed row's slot is given to the last row.
        for slot in reversed(range(len(batch.rows))):
            if batch.rows[slot].finish_reason:
                yield batch.remove(slot)


@dataclass(frozen=True)
class _Prefill:
    """A joining row's part of a pass. Its first `copied` tokens are taken from `source`, a slot or an earlier turn."""

    slot: int
    source: int | Computed
    copied: int
    tokens: Sequence[int]

    @property
    def length(self) -> int:
        return self.copied + len(self.tokens)


class _Batch:
    """The running rows and their keys and values. A row's place in `rows` is its slot in the cache."""

    def __init__(self, model: Any) -> None:
        self.rows: list[Continuation] = []
        self.shared_length = 0
        self._model = model
        # The number of tokens that a slot has room for.
        self._width = 0
        # A layer's cache has the shape [keys or values, slot, head, token, size]. That of the shared start has no slot.
        self._own: dict[int, torch.Tensor] = {}
        self._shared: dict[int, torch.Tensor] = {}

    def share(self, tokens: Sequence[int]) -> None:
        """Compute the tokens with which every prompt starts, and keep their keys and values for all rows."""
        if tokens:
            self._forward([], [_Prefill(slot=0, source=0, copied=0, tokens=tokens)])
            self._shared = {layer: cache[:, 0, :, : len(tokens)].contiguous() for layer, cache in self._own.items()}
            self._own = {}
            self.shared_length = len(tokens)

    def advance(self, joining: Sequence[Continuation]) -> torch.Tensor:
        """Add the joining rows, and give the logits of every row's next token."""
        running = list(self.rows)
        prefills = []
        for row in joining:
            common = [len(common_start([row.prompt[:-1], other.prompt])) for other in self.rows]
            known = max(common, default=self.shared_length)
            source: int | Computed = common.index(known) if common else 0
            if row.computed and _known_from_before(row) > known:
                source, known = row.computed, _known_from_before(row)
            row.computed = None
            prefills.append(_Prefill(len(self.rows), source, known - self.shared_length, row.prompt[known:]))
            self.rows.append(row)
        return self._forward(running, prefills)

    def remove(self, slot: int) -> Continuation:
        """Take a row out of the batch, and move the last row into its slot."""
        removed, last = self.rows[slot], self.rows.pop()
        if removed.request.is_followed:
            removed.computed = self._computed_for(removed, slot)
        if last is not removed:
            self.rows[slot] = last
            for cache in self._own.values():
                cache[:, slot] = cache[:, len(self.rows)]
        return removed

    def _computed_for(self, row: Continuation, slot: int) -> Computed:
        # A reply's last token is never read by the model.
        tokens = (*row.prompt, *row.tokens[:-1])
        layers = []
        for layer, cache in self._own.items():
            own = cache[:, slot, :, : len(tokens) - self.shared_length]
            layers.append(torch.cat([self._shared[layer], own], dim=2) if self._shared else own)
        return Computed(tokens, torch.stack(layers).cpu())

    def _forward(self, running: Sequence[Continuation], prefills: list[_Prefill]) -> torch.Tensor:
        """Run one forward pass, in which each attention layer calls `attend`."""
        tokens = [row.tokens[-1] for row in running]
        places = [len(row.prompt) + len(row.tokens) - 1 - self.shared_length for row in running]
        last_tokens = list(range(len(running)))
        for prefill in prefills:
            tokens += prefill.tokens
            places += range(prefill.copied, prefill.length)
            last_tokens.append(len(tokens) - 1)

        device = self._model.device
        own_places = torch.tensor(places, device=device)
        self._prefills = prefills
        longest = max(places) + 1
        if not longest <= self._width <= longest + 2 * SPARE_TOKENS:
            self._width = longest + SPARE_TOKENS
        self._running_places = own_places[: len(running)]
        self._running_slots = torch.arange(len(running), device=device)
        self._unfilled = torch.arange(self._width, device=device) > self._running_places[:, None, None, None]
        output = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=own_places[None] + self.shared_length,
            use_cache=False,
            logits_to_keep=torch.tensor(last_tokens, device=device),
            flat_batch=self,
        )
        logits: torch.Tensor = output.logits[0].float()
        return logits

    def attend(self, layer: int, queries: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
        """Store a layer's new keys and values, and compute its attention.

        `queries` is [token, head, size] and already scaled, and `fresh` is [keys or values, token, head, size].
        """
        cache = self._cache_with_room(layer, fresh)
        shared = self._shared.get(layer, cache[:, 0, :, :0])
        outputs = []
        start = len(self._running_slots)
        if start:
            cache[:, self._running_slots, :, self._running_places] = fresh[:, :start].transpose(0, 1)
            # The spare places are masked rather than cut off, since a slice would be copied to be multiplied.
            own = cache[:, :start]
            outputs.append(_attend_to_next_tokens(queries[:start], shared, own, self._unfilled))
        for prefill in self._prefills:
            end = start + len(prefill.tokens)
            own = cache[:, prefill.slot, :, : prefill.length]
            if isinstance(prefill.source, Computed):
                source = prefill.source.cache[layer, :, :, self.shared_length :]
            else:
                source = cache[:, prefill.source]
            own[:, :, : prefill.copied] = source[:, :, : prefill.copied]
            own[:, :, prefill.copied :] = fresh[:, start:end].transpose(1, 2)
            outputs.append(_attend_to_prompt(queries[start:end], torch.cat([shared, own], dim=2)))
            start = end
        return torch.cat(outputs)

    def _cache_with_room(self, layer: int, fresh: torch.Tensor) -> torch.Tensor:
        slots = len(self._running_slots) + len(self._prefills)
        cache = self._own.get(layer)
        if cache is not None and cache.shape[1] >= slots and cache.shape[3] == self._width:
            return cache
        heads, size = fresh.shape[2:]
        # It starts as zeros, because an unfilled place gets a weight of 0, and 0 times a stray NaN is NaN.
        larger = fresh.new_zeros(2, slots, heads, self._width, size)
        if cache is not None:
            kept = cache[:, :slots, :, : self._width]
            larger[:, : kept.shape[1], :, : kept.shape[3]] = kept
        self._own[layer] = larger
        return larger


def _attention(module: Any, query: Any, key: Any, value: Any, _mask: Any, **options: Any) -> tuple[torch.Tensor, None]:
    """Every attention layer calls this, with tensors of the shape [1, head, token, size]."""
    queries = query[0].transpose(0, 1) * options["scaling"]
    fresh = torch.cat([key, value]).transpose(1, 2)
    return options["flat_batch"].attend(module.layer_idx, queries, fresh)[None], None


def _attend_to_next_tokens(
    queries: torch.Tensor, shared: torch.Tensor, own: torch.Tensor, unfilled: torch.Tensor
) -> torch.Tensor:
    """Each row has one query. Query heads that share a key head are grouped, so that the cache is never copied."""
    rows, heads, size = queries.shape
    grouped = queries.reshape(rows, shared.shape[1], -1, size)
    shared_scores = torch.einsum("rhgd,htd->rhgt", grouped, shared[0])
    own_scores = (grouped @ own[0].transpose(2, 3)).masked_fill(unfilled, -torch.inf)
    weights = torch.cat([shared_scores, own_scores], dim=3).softmax(dim=3, dtype=torch.float32).to(queries.dtype)
    on_shared, on_own = weights.tensor_split([shared.shape[2]], dim=3)
    output: torch.Tensor = torch.einsum("rhgt,htd->rhgd", on_shared, shared[1]) + on_own @ own[1]
    return output.reshape(rows, heads, size)


def _attend_to_prompt(queries: torch.Tensor, seen: torch.Tensor) -> torch.Tensor:
    """The queries belong to the last tokens of `seen`."""
    count, length = len(queries), seen.shape[2]
    causal = torch.ones(count, length, dtype=torch.bool, device=queries.device).tril(length - count)
    output = torch.nn.functional.scaled_dot_product_attention(
        queries.transpose(0, 1)[None], seen[:1], seen[1:], causal, scale=1.0, enable_gqa=True
    )
    return output[0].transpose(0, 1)


def _known_from_before(row: Continuation) -> int:
    """A chat template may write an earlier reply otherwise than it was generated, so the tokens are compared."""
    return len(common_start([row.prompt[:-1], row.computed.tokens])) if row.computed else 0


def common_start(prompts: list[tuple[int, ...]]) -> Sequence[int]:
    # In sorted order, the start that the first and the last prompt share is shared by all.
    first, last = min(prompts), max(prompts)
    for place, (one, other) in enumerate(zip(first, last, strict=False)):
        if one != other:
            return first[:place]
    return first
