"""Decoding with transformers' own `generate`, for architectures that the fast loop does not implement."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from transformers import GenerationConfig

from selfdx.serve.embedded.continuation import Continuation


def decode_with_generate(
    model: Any, rows: Sequence[Continuation], capacity: Callable[[int], int], go_on: Callable[[], bool]
) -> Iterator[Continuation]:
    """Yield the rows, batch by batch. `capacity` says how many rows fit at once, given a prompt's length."""
    # A checkpoint's own sampling defaults, such as a repetition penalty, are no part of the experiment.
    model.generation_config = GenerationConfig()
    waiting = deque(rows)
    while waiting and go_on():
        batch = [waiting.popleft()]
        while waiting and len(batch) < capacity(len(waiting[0].prompt)):
            batch.append(waiting.popleft())
        _generate(model, batch)
        yield from batch


def _generate(model: Any, rows: list[Continuation]) -> None:
    """Each row picks its own tokens, exactly as in the fast loop, and `generate` is left no other choice."""

    def force_picked_tokens(_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        forced = torch.full_like(logits, -torch.inf)
        for place, row in enumerate(rows):
            if not row.finish_reason:
                row.extend(logits[place])
            forced[place, row.tokens[-1]] = 0
        return forced

    def have_ended(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return torch.tensor([row.finish_reason is not None for row in rows], device=ids.device)

    width = max(len(row.prompt) for row in rows)
    padded = torch.tensor([(-1,) * (width - len(row.prompt)) + row.prompt for row in rows], device=model.device)
    model.generate(
        input_ids=padded.clamp(min=0),
        attention_mask=(padded >= 0).long(),
        do_sample=False,
        max_new_tokens=max(row.most_tokens for row in rows),
        logits_processor=[force_picked_tokens],
        stopping_criteria=[have_ended],
    )
