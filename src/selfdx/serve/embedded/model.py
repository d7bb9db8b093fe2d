"""A model in this process's memory, answering for each arm in turn."""

import gc
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from selfdx.core.errors import InputError
from selfdx.core.models.adapter_fit import is_plain_lora
from selfdx.core.models.adapters import Adapter
from selfdx.core.models.loading import best_device, load_causal_model, release_memory, resolve_precision
from selfdx.core.models.machine import host_memory
from selfdx.core.models.templates import ChatTemplate
from selfdx.core.records import Usage
from selfdx.serve.embedded.continuation import Continuation
from selfdx.serve.embedded.decoding import can_decode, decode
from selfdx.serve.embedded.library_decoding import decode_with_generate
from selfdx.serve.embedded.packing import packed
from selfdx.serve.engine import Replies, Reply, Request

# One batch's KV cache may take this share of the device's memory, if replies run to a usual length.
CACHE_SHARE = 0.125
USUAL_REPLY_TOKENS = 512


class LoadedModel:
    def __init__(self, model: str, device: str, precision: str, most_rows: int) -> None:
        device = best_device() if device == "auto" else device
        precision = resolve_precision(precision, device)
        self._most_rows = most_rows
        self._name = model
        self._load = partial(load_causal_model, model, precision, device_map={"": device})
        self._config = self._model.config.get_text_config()
        self._decode = decode if can_decode(self._model) else decode_with_generate
        on_cuda = self._model.device.type == "cuda"
        self._memory = torch.cuda.get_device_properties(self._model.device).total_memory if on_cuda else host_memory()
        ends = self._model.generation_config.eos_token_id
        self._stops = set(ends if isinstance(ends, list) else [ends])

    @cached_property
    def _model(self) -> PreTrainedModel:
        return self._load().eval()

    def complete(self, requests: Sequence[Request], go_on: Callable[[], bool]) -> Replies:
        def adapter_hash(index: int) -> str:
            adapter = requests[index].arm.adapter
            return adapter.hash if adapter else ""

        def arm_name(index: int) -> str:
            return requests[index].arm.name

        for same_weights in _grouped(range(len(requests)), adapter_hash):
            first_request = requests[same_weights[0]]
            with self._adapted(first_request.arm.adapter):
                for same_arm in _grouped(same_weights, arm_name):
                    rows = self._rows({index: requests[index] for index in same_arm})
                    yield from self._answer(rows, go_on)
                    if not go_on():
                        return

    def _answer(self, rows: list[Continuation], go_on: Callable[[], bool]) -> Replies:
        # Rows of like length waste the least cache, and samples of one message stand together.
        rows.sort(key=lambda row: (len(row.prompt), row.prompt))
        while rows and rows[-1].most_tokens < 1:
            yield rows.pop().index, Reply(error="the message is longer than the model's context")
        if not rows:
            return
        reply_tokens = min(rows[-1].most_tokens, USUAL_REPLY_TOKENS)

        def capacity(prompt_tokens: int) -> int:
            return self._capacity(prompt_tokens + reply_tokens)

        release_memory()
        for row in self._decode(self._model, rows, capacity, go_on):
            usage = Usage(input_tokens=len(row.prompt), output_tokens=len(row.tokens))
            yield row.index, Reply(row.request.open_reasoning + row.text, row.finish_reason, usage)

    def _rows(self, requests: dict[int, Request]) -> list[Continuation]:
        """Tokenise requests that all belong to one arm."""
        arm = next(iter(requests.values())).arm
        template = ChatTemplate(self._name, arm.chat_template_kwargs, arm.own_template)
        stop = template.stop_id()
        rows = []
        for index, request in requests.items():
            prompt = tuple(template.prompt_ids(request.messages))
            choices = [[*template.encode(text), stop] for text in request.choices]
            if choices:
                # A reply that must be one of a few leaves no room for reasoning.
                prompt += tuple(template.encode(template.lead_in))
            else:
                request = replace(request, open_reasoning=template.open_reasoning)
            most_tokens = min(request.sampling.max_tokens, self._config.max_position_embeddings - len(prompt))
            stops = self._stops | {stop}
            rows.append(Continuation(index, request, prompt, template, stops, most_tokens, choices))
        return rows

    def _capacity(self, tokens: int) -> int:
        """Say how many rows of this many tokens may run at once."""
        config = self._config
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        width = getattr(config, "num_key_value_heads", config.num_attention_heads) * head_size
        row_bytes = tokens * 2 * config.num_hidden_layers * width * self._model.dtype.itemsize
        rows_that_fit = int(CACHE_SHARE * self._memory / row_bytes)
        return max(1, min(self._most_rows, rows_that_fit))

    @contextmanager
    def _adapted(self, adapter: Adapter | None) -> Iterator[None]:
        if adapter and not is_plain_lora(adapter.folder):
            # It may leave its mark on the base's own weights, so whoever is next loads them again.
            try:
                _attach(self._model, adapter)
                yield
            finally:
                del self._model
                gc.collect()
            return
        wrapped = _attach(self._model, adapter) if adapter else None
        try:
            with packed(self._model, self._most_rows):
                yield
        finally:
            if wrapped:
                wrapped.unload()


def _grouped(indices: Iterable[int], key: Callable[[int], str]) -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for index in indices:
        groups.setdefault(key(index), []).append(index)
    return [groups[name] for name in sorted(groups)]


def _attach(model: PreTrainedModel, adapter: Adapter) -> PeftModel:
    """PEFT only warns of an adapter whose keys match nothing, and then answers as the base."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*missing adapter keys")
        try:
            return PeftModel.from_pretrained(model, adapter.folder, autocast_adapter_dtype=False)
        except (UserWarning, RuntimeError, ValueError) as error:
            raise InputError(f"{adapter.folder}: the adapter does not fit this model: {str(error)[:200]}") from None
