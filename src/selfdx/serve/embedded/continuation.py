"""Replies that are being written: how their next tokens are sampled, and when they end."""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from selfdx.core.models.templates import ChatTemplate
from selfdx.core.records import CUT_OFF, STOPPED_AT_WINDOW
from selfdx.core.text.reasoning import is_all_reasoning
from selfdx.serve.embedded.earlier_turns import Computed
from selfdx.serve.engine import Request
from selfdx.serve.logprobs import answer_has_begun


@dataclass(eq=False)
class Continuation:
    """One row of a batch: a prompt, and its reply so far."""

    # The place of the request among those that the engine was given.
    index: int
    request: Request
    prompt: tuple[int, ...]
    template: ChatTemplate
    stop_tokens: Collection[int]
    max_tokens: int
    # If there are any, the reply must be one of these.
    choices: list[list[int]]
    # For each of the request's `words`, the tokens that spell it.
    word_tokens: Mapping[str, list[int]] = field(default_factory=dict)
    # Before the row runs, this is what its earlier turns left. Afterwards, it is what it leaves for the next turn.
    computed: Computed | None = None
    tokens: list[int] = field(default_factory=list)
    finish_reason: str | None = None
    logprobs: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Each row has its own random numbers, so its neighbours in the batch never change them.
        self.random = random.Random(self.request.seed)
        self._characters_seen = 0

    def append(self, token: int) -> None:
        """Add a token to the reply, and set `finish_reason` if it is the last."""
        self.tokens.append(token)
        if token in self.stop_tokens:
            self.finish_reason = "stop"
        elif self.request.sampling.stop_at_window and self._has_its_window():
            self.finish_reason = STOPPED_AT_WINDOW
        elif len(self.tokens) >= self.max_tokens:
            self.finish_reason = CUT_OFF

    def read_words(self, logits: torch.Tensor) -> None:
        """If the last token began the answer, read the words' log-probabilities from its logits, and end the reply."""
        text = self.request.open_reasoning + self.template.decode(self.tokens)
        if answer_has_begun(text) or (self.finish_reason == "stop" and not is_all_reasoning(text)):
            logprobs = logits.float().log_softmax(dim=0)
            for word, tokens in self.word_tokens.items():
                self.logprobs[word] = logprobs[tokens].logsumexp(dim=0).item()
            self.finish_reason = "stop"

    def _has_its_window(self) -> bool:
        text = self.template.decode(self.tokens)
        added = len(text) - self._characters_seen
        self._characters_seen = len(text)
        return self.request.has_enough(text, added)


def append_next_tokens(rows: Sequence[Continuation], logits: torch.Tensor) -> None:
    """Sample a token for each row from its line of `logits`. The rows must share a temperature and a top_p."""
    # Sampling needs float64, which Apple's GPUs lack.
    if logits.device.type == "mps":
        logits = logits.cpu()
    sampling = rows[0].request.sampling
    temperature = 1.0 if sampling.temperature is None else sampling.temperature
    draws = [row.random.random() for row in rows]
    tokens = sample(_only_choices(rows, logits), temperature, sampling.top_p or 1.0, draws)
    # For ordinary replies, this is the step's only copy from the device to the host.
    for place, (row, token) in enumerate(zip(rows, tokens.tolist(), strict=True)):
        row.append(token)
        if row.word_tokens:
            row.read_words(logits[place])


def sample(logits: torch.Tensor, temperature: float, top_p: float, draws: Sequence[float]) -> torch.Tensor:
    """Sample a whole batch on its device. A row's token is the one at which its cumulative probability passes its draw.

    Args:
        logits: A line of logits for each row.
        temperature: The divisor of the logits. At 0, the likeliest token is taken.
        top_p: Only the likeliest tokens are sampled, as many as it takes to reach this probability.
        draws: A uniform number from 0 to 1 for each row.
    """
    if temperature == 0:
        return logits.argmax(dim=1)
    probabilities = (logits.float() / temperature).softmax(dim=1)
    if top_p < 1:
        probabilities, order = probabilities.sort(dim=1, descending=True, stable=True)
    cumulative = probabilities.double().cumsum_(dim=1)
    last = torch.full((len(logits), 1), logits.shape[1] - 1, device=logits.device)
    if top_p < 1:
        last = (cumulative < top_p).sum(dim=1, keepdim=True).minimum(last)
    thresholds = cumulative.new_tensor(draws)[:, None] * cumulative.gather(1, last)
    places = torch.searchsorted(cumulative, thresholds, right=True).minimum(last)
    return (order.gather(1, places) if top_p < 1 else places).squeeze(1)


def _only_choices(rows: Sequence[Continuation], logits: torch.Tensor) -> torch.Tensor:
    """In the rows that have choices, rule out every token that continues none of them."""
    places, tokens = [], []
    for place, row in enumerate(rows):
        written = len(row.tokens)
        for choice in row.choices:
            if choice[:written] == row.tokens:
                places.append(place)
                tokens.append(choice[written])
    if not places:
        return logits
    ruled_out = torch.zeros_like(logits, dtype=torch.bool)
    ruled_out[places] = True
    ruled_out[places, tokens] = False
    return logits.masked_fill(ruled_out, -torch.inf)
