"""The engine that runs a model in this process, on a CPU, CUDA or Apple silicon."""

import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Any

import torch
from peft import PeftModel

from selfdx.adapters import Adapter
from selfdx.config import EngineConfig
from selfdx.errors import InputError
from selfdx.models import (
    best_device,
    load_causal_model,
    load_tokenizer,
    prompt_ids,
    release_memory,
    resolve_precision,
    stop_id,
)
from selfdx.plan.machine import host_memory
from selfdx.records import CUT_OFF, STOPPED_AT_WINDOW, Usage
from selfdx.serve.decoding import Batch, pick_token, use_grouped_attention
from selfdx.serve.engine import Replies, Reply, Request
from selfdx.serve.packing import packed

# The share of the device's memory that one batch's cache may take, if replies run to a usual length.
CACHE_SHARE = 0.125
USUAL_REPLY_TOKENS = 512


@dataclass
class _Row:
    index: int
    request: Request
    prompt: tuple[int, ...]
    draws: random.Random
    choices: list[list[int]]
    tokens: list[int] = field(default_factory=list)
    text: str = ""


class EmbeddedEngine:
    def __init__(self, model: str, settings: EngineConfig) -> None:
        device = best_device() if settings.device == "auto" else settings.device
        precision = resolve_precision(settings.precision, device)
        self._most_rows = settings.batch
        self._tokenizer = load_tokenizer(model)
        self._model = load_causal_model(model, precision, device_map={"": device}).eval()
        use_grouped_attention(self._model)
        ends = self._model.generation_config.eos_token_id
        self._stop = stop_id(self._tokenizer)
        self._stops = {self._stop, *(ends if isinstance(ends, list) else [ends])}

    def complete(self, requests: Sequence[Request], go_on: Callable[[], bool]) -> Replies:
        def weights(index: int) -> str:
            adapter = requests[index].arm.adapter
            return adapter.hash if adapter else ""

        for group in _grouped(range(len(requests)), weights):
            with self._adapted(requests[group[0]].arm.adapter), packed(self._model, self._most_rows):
                for alike in _grouped(group, lambda index: str(requests[index].arm.preamble)):
                    yield from self._answer([self._row(index, requests[index]) for index in alike], go_on)
                    if not go_on():
                        return

    def _answer(self, rows: list[_Row], go_on: Callable[[], bool]) -> Replies:
        # Rows of like length pad each other least.
        rows.sort(key=lambda row: (len(row.prompt), row.prompt))
        while rows and len(rows[-1].prompt) >= self._model.config.max_position_embeddings:
            yield rows.pop().index, Reply(error="the message is longer than the model's context")
        for batch in takewhile(lambda _: go_on(), self._batches(rows)):
            release_memory()
            yield from self._decode(batch)

    def _row(self, index: int, request: Request) -> _Row:
        prompt = tuple(prompt_ids(self._tokenizer, request.messages))
        choices = [[*self._tokenizer.encode(text, add_special_tokens=False), self._stop] for text in request.choices]
        return _Row(index, request, prompt, random.Random(request.seed), choices)

    def _batches(self, rows: list[_Row]) -> Iterator[list[_Row]]:
        if not rows:
            return
        config, device = self._model.config, self._model.device
        memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else host_memory()
        width = config.hidden_size * config.num_key_value_heads // config.num_attention_heads
        tokens = len(rows[-1].prompt) + min(rows[-1].request.sampling.max_tokens, USUAL_REPLY_TOKENS)
        row_bytes = tokens * 2 * config.num_hidden_layers * width * self._model.dtype.itemsize
        count = -(-len(rows) // max(1, min(self._most_rows, int(CACHE_SHARE * memory / row_bytes))))
        for part in range(count):
            yield rows[part * len(rows) // count : (part + 1) * len(rows) // count]

    @torch.no_grad()
    def _decode(self, rows: list[_Row]) -> Replies:
        batch = Batch(self._model, [row.prompt for row in rows])
        while True:
            going = {}
            for number, logits in zip(batch.rows, batch.logits, strict=True):
                row = rows[number]
                if reason := self._extend(row, logits):
                    usage = Usage(input_tokens=len(row.prompt), output_tokens=len(row.tokens))
                    yield row.index, Reply(self._text(row), reason, usage)
                else:
                    going[number] = row.tokens[-1]
            if not going:
                return
            batch.advance(going)

    def _extend(self, row: _Row, logits: torch.Tensor) -> str | None:
        """Add a token to the row. If that ends it, say why."""
        sampling = row.request.sampling
        done = len(row.tokens)
        allowed = sorted({choice[done] for choice in row.choices if choice[:done] == row.tokens})
        token = pick_token(
            logits[allowed] if allowed else logits, sampling.temperature, sampling.top_p, row.draws.random()
        )
        row.tokens.append(allowed[token] if allowed else token)
        if row.tokens[-1] in self._stops:
            return "stop"
        if sampling.stop_at_window:
            before, row.text = row.text, self._text(row)
            if row.request.has_enough(row.text, len(row.text) - len(before)):
                return STOPPED_AT_WINDOW
        room = self._model.config.max_position_embeddings - len(row.prompt)
        return CUT_OFF if len(row.tokens) >= min(sampling.max_tokens, room) else None

    def _text(self, row: _Row) -> str:
        return str(self._tokenizer.decode(row.tokens, skip_special_tokens=True))

    @contextmanager
    def _adapted(self, adapter: Adapter | None) -> Iterator[None]:
        if adapter is None:
            yield
            return
        wrapped = _attach(self._model, adapter)
        try:
            yield
        finally:
            wrapped.unload()


def _grouped(indices: Iterable[int], key: Callable[[int], str]) -> list[list[int]]:
    return [list(group) for _, group in groupby(sorted(indices, key=key), key=key)]


def _attach(model: Any, adapter: Adapter) -> Any:
    """PEFT only warns of an adapter whose keys match nothing, and then answers as the base."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*missing adapter keys")
        try:
            return PeftModel.from_pretrained(model, adapter.folder, autocast_adapter_dtype=False)
        except (UserWarning, RuntimeError, ValueError) as error:
            raise InputError(f"{adapter.folder}: the adapter does not fit this model: {str(error)[:200]}") from None
