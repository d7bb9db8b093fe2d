"""The body of a chat request, without the parameters that its model refuses."""

from typing import Any

from selfdx.serve.endpoint.faults import LENGTH_CAPS
from selfdx.serve.engine import Request

_SAMPLING_PARAMETERS = (*LENGTH_CAPS, "temperature", "top_p", "seed")
# Each parameter that a model refuses maps to the name to send instead, or to None if it is left out.
RefusedParameters = dict[str, str | None]


def build_body(request: Request, extra: dict[str, Any], refused: RefusedParameters) -> dict[str, Any]:
    body = {"model": request.arm.served_name, "messages": request.messages, **_sampling_asked(request)}
    if request.arm.chat_template_kwargs:
        body["chat_template_kwargs"] = dict(request.arm.chat_template_kwargs)
    if request.schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.schema}}
    if request.sampling.stop_at_window:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return _without_refused(body | dict(request.template_options) | extra, refused)


def substitute_for(parameter: str) -> str | None:
    return "max_completion_tokens" if parameter == "max_tokens" else None


def sampling_if_changed(body: dict[str, Any], request: Request) -> dict[str, Any] | None:
    """Return the sampling values in a body, or None if they are just those that the request asked for."""
    sent = {name: body[name] for name in _SAMPLING_PARAMETERS if name in body}
    return None if sent == _sampling_asked(request) else sent


def _sampling_asked(request: Request) -> dict[str, Any]:
    # Every value is sent: a server fills unsent ones from the model's own defaults.
    return {"seed": request.seed, **request.sampling.model_dump(include={"temperature", "top_p", "max_tokens"})}


def _without_refused(body: dict[str, Any], refused: RefusedParameters) -> dict[str, Any]:
    if "stream" in refused:
        refused = refused | {"stream_options": None}
    accepted = {}
    for name, value in body.items():
        name_to_send = refused.get(name, name)
        # The substitute may have been refused as well.
        if name_to_send and name_to_send not in refused:
            accepted[name_to_send] = value
    return accepted
