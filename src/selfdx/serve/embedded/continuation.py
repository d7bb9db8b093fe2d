"""One reply being written, token by token: how its next token is picked, and when it ends."""

import random
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import torch

from selfdx.core.models.templates import ChatTemplate
from selfdx.core.records import CUT_OFF, STOPPED_AT_WINDOW
from selfdx.serve.engine import Request


@dataclass(eq=False)
class Continuation:
    index: int
    request: Request
    prompt: tuple[int, ...]
    template: ChatTemplate
    stop_tokens: Collection[int]
    most_tokens: int
    # If there are any, the reply must be one of these.
    choices: list[list[int]]
    tokens: list[int] = field(default_factory=list)
    finish_reason: str | None = None
    _characters_seen: int = 0

    @property
    def text(self) -> str:
        return self.template.decode(self.tokens)

    @cached_property
    def _draws(self) -> random.Random:
        return random.Random(self.request.seed)

    def extend(self, logits: torch.Tensor) -> None:
        """Add one token, and set `finish_reason` if it is the last."""
        self.tokens.append(self._next_token(logits))
        if self.tokens[-1] in self.stop_tokens:
            self.finish_reason = "stop"
        elif self.request.sampling.stop_at_window and self._has_its_window():
            self.finish_reason = STOPPED_AT_WINDOW
        elif len(self.tokens) >= self.most_tokens:
            self.finish_reason = CUT_OFF

    def _next_token(self, logits: torch.Tensor) -> int:
        sampling, draw = self.request.sampling, self._draws.random()
        done = len(self.tokens)
        allowed = sorted({choice[done] for choice in self.choices if choice[:done] == self.tokens})
        if allowed:
            return allowed[pick_token(logits[allowed], sampling.temperature, sampling.top_p, draw)]
        return pick_token(logits, sampling.temperature, sampling.top_p, draw)

    def _has_its_window(self) -> bool:
        text = self.text
        added = len(text) - self._characters_seen
        self._characters_seen = len(text)
        return self.request.has_enough(text, added)


def pick_token(logits: torch.Tensor, temperature: float, top_p: float, draw: float) -> int:
    """Sample with `draw`, a uniform number of the row's own, so that its neighbours never change its reply."""
    if not temperature:
        return int(logits.argmax())
    probabilities = (logits.float() / temperature).softmax(dim=0).cpu()
    order = None
    if top_p < 1:
        probabilities, order = probabilities.sort(descending=True)
        probabilities = probabilities[: int((probabilities.cumsum(dim=0) < top_p).sum()) + 1]
    total = probabilities.cumsum(dim=0, dtype=torch.float64)
    place = min(int(torch.searchsorted(total, draw * total[-1], right=True)), len(total) - 1)
    return place if order is None else int(order[place])
