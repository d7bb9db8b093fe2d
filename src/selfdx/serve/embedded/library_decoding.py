"""Decoding with transformers' `generate`, for the architectures that our own loop does not cover."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from transformers import GenerationConfig

from selfdx.serve.embedded.continuation import Continuation, append_next_tokens


def decode_with_generate(
    model: Any, rows: Sequence[Continuation], capacity: Callable[[int], int], go_on: Callable[[], bool]
) -> Iterator[Continuation]:
    """Write the rows' replies in padded batches, and yield each batch's rows. The arguments are those of `decode`."""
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
    """The tokens are sampled exactly as in our own loop, and `generate` is left no other choice."""

    def force_sampled_tokens(_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        running = [place for place, row in enumerate(rows) if not row.finish_reason]
        if running:
            append_next_tokens([rows[place] for place in running], logits[running])
        tokens = torch.tensor([row.tokens[-1:] for row in rows], device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter_(1, tokens, 0)

    def have_ended(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return torch.tensor([row.finish_reason is not None for row in rows], device=ids.device)

    width = max(len(row.prompt) for row in rows)
    padded = torch.tensor([(-1,) * (width - len(row.prompt)) + row.prompt for row in rows], device=model.device)
    model.generate(
        input_ids=padded.clamp(min=0),
        attention_mask=(padded >= 0).long(),
        do_sample=False,
        max_new_tokens=max(row.max_tokens for row in rows),
        logits_processor=[force_sampled_tokens],
        stopping_criteria=[have_ended],
    )
