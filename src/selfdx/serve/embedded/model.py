"""A model in this process's memory, which answers for each arm in turn."""

import gc
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from selfdx.core.errors import InputError
from selfdx.core.models.adapter_fit import is_plain_lora
from selfdx.core.models.adapters import Adapter
from selfdx.core.models.loading import best_device, load_causal_model, resolve_precision
from selfdx.core.models.machine import host_memory
from selfdx.core.models.templates import ChatTemplate
from selfdx.core.records import Usage
from selfdx.cpu.weights import laid_out_for_decoding
from selfdx.serve.embedded.activations import steered
from selfdx.serve.embedded.continuation import Continuation
from selfdx.serve.embedded.decoding import can_decode, decode
from selfdx.serve.embedded.earlier_turns import EarlierTurns
from selfdx.serve.embedded.library_decoding import decode_with_generate
from selfdx.serve.engine import Replies, Reply, Request
from selfdx.serve.logprobs import token_ids

# A batch's KV cache may take this share of the device's memory, if its replies run to a usual length.
CACHE_SHARE = 0.125
USUAL_REPLY_TOKENS = 512
# Conversations that wait for their next turn may take this share of the RAM that the model and its cache leave.
WAITING_SHARE = 0.25


class LoadedModel:
    """A loaded model that answers requests, each with the adapter and the steering of its arm.

    Args:
        name: A Hub model or a local folder.
        device: A torch device, or `auto`.
        precision: `bfloat16`, `float32` or `auto`.
        batch: The most replies that are written at once.
    """

    def __init__(self, name: str, device: str, precision: str, batch: int) -> None:
        self._name = name
        self._device = best_device() if device == "auto" else device
        self._precision = resolve_precision(precision, self._device)
        self._batch = batch
        self._config = self.model.config.get_text_config()
        self._decode = decode if can_decode(self.model) else decode_with_generate
        ends = self.model.generation_config.eos_token_id
        self._stop_tokens = set(ends if isinstance(ends, list) else [ends])
        in_use = self.model.get_memory_footprint() + CACHE_SHARE * host_memory() if self._device == "cpu" else 0
        self._earlier_turns = EarlierTurns(WAITING_SHARE * (host_memory() - in_use))

    @cached_property
    def model(self) -> PreTrainedModel:
        return load_causal_model(self._name, self._precision, device_map={"": self._device}).eval()

    def complete(self, requests: Sequence[Request], go_on: Callable[[], bool]) -> Replies:
        """Yield each request's index with its reply. Once `go_on` returns false, no new reply is started."""
        # Requests are batched together if they share an arm and are sampled alike. Each adapter is attached once.
        groups: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, request in enumerate(requests):
            arm, sampling = request.arm, request.sampling
            adapter_hash = arm.adapter.hash if arm.adapter else ""
            groups[adapter_hash][arm.name, sampling.temperature, sampling.top_p].append(index)

        for adapter_hash in sorted(groups):
            same_adapter = list(groups[adapter_hash].values())
            first_request = requests[same_adapter[0][0]]
            with self._adapted(first_request.arm.adapter):
                for indices in same_adapter:
                    # Cached keys and values last for one group, so a steered arm shares none with another arm.
                    with steered(self.model, requests[indices[0]].arm.steering):
                        yield from self._answer({index: requests[index] for index in indices}, go_on)
                    if not go_on():
                        return

    def _answer(self, requests: dict[int, Request], go_on: Callable[[], bool]) -> Replies:
        arm = next(iter(requests.values())).arm
        template = ChatTemplate(self._name, arm.chat_template_kwargs, arm.own_template)
        stop = template.stop_id()
        rows = []
        for index, request in requests.items():
            prompt = template.prompt_ids(request.messages)
            choices = [[*template.encode(text), stop] for text in request.choices]
            if choices:
                # A reply that must be one of a few leaves no room for reasoning.
                prompt += template.encode(template.lead_in)
            else:
                request = replace(request, open_reasoning=template.open_reasoning)
            max_tokens = min(request.sampling.max_tokens, self._config.max_position_embeddings - len(prompt))
            if max_tokens < 1:
                yield index, Reply(error="the message is longer than the model's context")
                continue
            stop_tokens = self._stop_tokens | {stop}
            words = token_ids(self._name, request.words) if request.words else {}
            rows.append(Continuation(index, request, tuple(prompt), template, stop_tokens, max_tokens, choices, words))
            rows[-1].computed = self._earlier_turns.take(request)
        if not rows:
            return

        # Rows of like length waste the least cache, and samples of one message can share their prompt's work.
        rows.sort(key=lambda row: (len(row.prompt), row.prompt))
        reply_tokens = min(rows[-1].max_tokens, USUAL_REPLY_TOKENS)
        cache_tokens = self._cache_tokens()

        def capacity(prompt_tokens: int) -> int:
            return max(1, min(self._batch, cache_tokens // (prompt_tokens + reply_tokens)))

        for row in self._decode(self.model, rows, capacity, go_on):
            text = row.request.open_reasoning + template.decode(row.tokens)
            if row.computed:
                self._earlier_turns.keep(row.request, text, row.computed)
                row.computed = None
            usage = Usage(input_tokens=len(row.prompt), output_tokens=len(row.tokens))
            yield row.index, Reply(text, row.finish_reason, usage, logprobs=row.logprobs if row.word_tokens else None)

    def _cache_tokens(self) -> int:
        """Count the tokens whose keys and values fit in the KV cache's share of the memory."""
        config, device = self._config, self.model.device
        memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else host_memory()
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        kv_heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        token_bytes = 2 * config.num_hidden_layers * kv_heads * head_size * self.model.dtype.itemsize
        return int(CACHE_SHARE * memory / token_bytes)

    @contextmanager
    def _adapted(self, adapter: Adapter | None) -> Iterator[None]:
        """Attach an adapter until the block ends."""
        with ExitStack() as cleanup:
            if adapter and not is_plain_lora(adapter.folder):
                # Such an adapter may change the base's own weights, so the next arm loads them again.
                cleanup.callback(self._forget_model)
                _attach(self.model, adapter)
            else:
                if adapter:
                    cleanup.callback(_attach(self.model, adapter).unload)
                if self.model.device.type == "cpu":
                    cleanup.enter_context(laid_out_for_decoding(self.model, self._batch))
            yield

    def _forget_model(self) -> None:
        del self.model
        gc.collect()


def _attach(model: PreTrainedModel, adapter: Adapter) -> PeftModel:
    # PEFT only warns of an adapter whose keys match nothing, and then answers as the base does.
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*missing adapter keys")
        try:
            return PeftModel.from_pretrained(model, adapter.folder, autocast_adapter_dtype=False)
        except (UserWarning, RuntimeError, ValueError) as error:
            raise InputError(f"{adapter.folder}: the adapter does not fit this model: {str(error)[:200]}") from None
