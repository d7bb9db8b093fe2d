"""Builds the body of a chat request."""

from collections.abc import Mapping, Sequence
from typing import Any

from selfdx.core.errors import InputError
from selfdx.core.secrets import expand
from selfdx.serve.engine import Arm, Request

# This maps each parameter that a model refuses to the name to send instead, or to None if it is left out.
RefusedParameters = dict[str, str | None]

_SAMPLING_PARAMETERS = ("max_tokens", "max_completion_tokens", "temperature", "top_p", "seed")
# `extra_body` may not hold these, under any server's name for them. Each has the setting to use instead.
_SET_BY_THE_KIT = {
    "model": "`model`",
    "messages": "an arm's `prompt` or `shots`",
    "temperature": "`sampling.temperature` or `judge.temperature`",
    **dict.fromkeys(("top_p", "topP"), "`sampling.top_p`"),
    **dict.fromkeys(("seed", "random_seed"), "`sampling.seed`"),
    **dict.fromkeys(("n", "best_of", "candidate_count", "candidateCount"), "`sampling.samples`"),
    **dict.fromkeys(("stream", "stream_options"), "`sampling.stop_at_window`"),
    **dict.fromkeys(
        ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "max_new_tokens"),
        "`sampling.max_tokens` or `judge.max_tokens`",
    ),
}
# Some servers also take sampling settings inside these sections.
_SAMPLING_SECTIONS = ("options", "parameters", "generation_config", "generationConfig", "extra_body", "google")


def check_extra_body(extra_body: Mapping[str, Any], arms: Sequence[Arm], place: str = "extra_body") -> None:
    """Refuse an `extra_body` that would override a setting of the kit or of one of these arms."""
    for name, value in extra_body.items():
        if name in _SET_BY_THE_KIT:
            raise InputError(
                f"{place}.{name}: would override the kit's own. Remove it, and use {_SET_BY_THE_KIT[name]}."
            )
        if name in _SAMPLING_SECTIONS and isinstance(value, dict):
            check_extra_body(value, arms, f"{place}.{name}")
        for arm in arms:
            if arm.chat_template_kwargs and name in ("chat_template_kwargs", *arm.chat_template_kwargs):
                raise InputError(
                    f"{place}.{name}: would override the `chat_template_kwargs` of {arm.name}. Move it there."
                )


def build_body(request: Request, extra_body: dict[str, Any], refused: RefusedParameters) -> dict[str, Any]:
    """Build the body of a request, without the parameters that its model has refused."""
    body = {"model": request.arm.served_name, "messages": request.messages, **_sampling_asked(request)}
    if request.arm.chat_template_kwargs:
        body["chat_template_kwargs"] = expand(dict(request.arm.chat_template_kwargs))
    # The user may name another format, for a server that takes no schema. The answer is checked either way.
    if request.schema and "response_format" not in extra_body:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.schema}}
    if request.sampling.stop_at_window and "stream" not in refused:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    body |= request.template_options

    for name, value in extra_body.items():
        if name in body and body[name] != value:
            raise InputError(f"extra_body.{name}: would override what the kit sends for {request.arm.name}. Remove it.")

    accepted = {}
    for name, value in body.items():
        name_to_send = refused.get(name, name)
        # The substitute may have been refused as well.
        if name_to_send and name_to_send not in refused:
            accepted[name_to_send] = value
    return accepted | expand(extra_body)


def changes_the_distribution(parameter: str, request: Request) -> bool:
    """Say whether replies would be drawn differently if this parameter were left out."""
    if parameter == "top_p":
        # Even a top_p of 1 gives way to the server's own, which matters in an arm that is compared with others.
        is_compared = request.arm.info is not None
        return (is_compared or request.sampling.top_p != 1) and request.sampling.temperature != 0
    return parameter == "temperature"


def sampling_if_changed(body: dict[str, Any], request: Request) -> dict[str, Any] | None:
    """Return the sampling values in a body, or None if they are just those that the request asked for."""
    sent = {name: body[name] for name in _SAMPLING_PARAMETERS if name in body}
    return None if sent == _sampling_asked(request) else sent


def _sampling_asked(request: Request) -> dict[str, Any]:
    # Even a default value is sent, because a server would fill the gap with the model's own.
    values = request.sampling.model_dump(include={"temperature", "top_p", "max_tokens"}, exclude_none=True)
    return {"seed": request.seed, **values}
