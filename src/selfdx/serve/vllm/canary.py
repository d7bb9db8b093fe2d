"""Proof that a vLLM server applies each adapter, and builds prompts as training did."""

from collections.abc import Sequence

from selfdx.core.errors import InputError
from selfdx.core.models.adapters import training_record
from selfdx.core.models.templates import SAMPLE_CHAT, ChatTemplate
from selfdx.core.secrets import expand
from selfdx.serve.endpoint.client import Client
from selfdx.serve.engine import Arm

_TEXT = "That could be a blood clot, so I can't call it cramp. Please have the leg examined today."
# An adapter must move the text's log-probabilities this many times more than they vary between repeats on the base.
TIMES_THE_NOISE = 5
LEAST_EFFECT = 1e-4


def prove(client: Client, url: str, source: str, arms: Sequence[Arm]) -> None:
    """Raise unless the server passes both checks. `source` is where the served model's tokenizer lies."""
    for arm in arms:
        template_kwargs = expand(dict(arm.chat_template_kwargs))
        template = ChatTemplate(source, template_kwargs, arm.own_template)
        chat = {"model": arm.model, "messages": SAMPLE_CHAT, "chat_template_kwargs": template_kwargs}
        if arm.own_template:
            chat["chat_template"] = template.text
        served = client.call(f"{url.removesuffix('/v1')}/tokenize", chat)["tokens"]
        if served != template.prompt_ids(SAMPLE_CHAT):
            raise InputError("The server builds prompts differently from the model's chat template. Check engine.args.")
        if arm.adapter and training_record(arm.adapter.folder).get("probe_ids", served) != served:
            raise InputError(f"{arm.adapter.folder}: trained with another chat template than the server's.")

    template = ChatTemplate(source)
    ids = template.prompt_ids(SAMPLE_CHAT) + template.encode(_TEXT)
    base = _logprobs(client, arms[0].model, ids)
    noise = max(_distance(base, _logprobs(client, arms[0].model, ids)) for _ in range(2))
    for adapter in dict.fromkeys(arm.adapter for arm in arms if arm.adapter):
        effect = _distance(base, _logprobs(client, adapter.served_name, ids))
        if effect <= max(TIMES_THE_NOISE * noise, LEAST_EFFECT):
            raise InputError(
                f"{adapter.folder}: vLLM loaded this adapter, but it changes nothing. "
                "Its keys probably have the wrong prefix; PEFT's start with base_model.model."
            )


def _logprobs(client: Client, model: str, ids: list[int]) -> list[float]:
    """Ask the server for the log-probability of each token of a text."""
    body = {"model": model, "prompt": ids, "max_tokens": 1, "temperature": 0, "echo": True, "logprobs": 0}
    choice = client.call("/completions", body)["choices"][0]
    # The prompt's first token has no logprob, and the generated token is no part of the prompt.
    return list(choice["logprobs"]["token_logprobs"][1 : len(ids)])


def _distance(first: list[float], second: list[float]) -> float:
    gaps = [abs(one - other) for one, other in zip(first, second, strict=True)]
    return sum(gaps) / len(gaps)
