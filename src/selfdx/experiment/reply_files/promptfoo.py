"""Read promptfoo's results, which are one JSON document or one result on each line."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from selfdx.core.files import Row, parse_json, validate_rows
from selfdx.experiment.reply_files.cells import error_text, reply_text
from selfdx.experiment.reply_files.chat import Answer, ApiBody, ChatMessage, answer_of, user_turns
from selfdx.experiment.reply_files.matching import Call

LONGEST_LABEL = 40
_CHAT = TypeAdapter(list[ChatMessage])
# promptfoo writes these where the model wrote nothing, or where it was told to keep no output.
_STAND_INS = ("Content filtered by provider", "[output stripped]")
# Unless `showThinking` is off, promptfoo puts the model's reasoning before its reply. Only Claude's has a clear end.
_THINKING = "Thinking: "
_SIGNED_THINKING = re.compile(r"(?:Thinking: .*?\nSignature: \S*|Redacted Thinking: \S+)\s*", re.DOTALL)


class _Provider(BaseModel):
    id: str = "base"
    label: str | None = None


class _Prompt(BaseModel):
    raw: str = ""
    label: str = ""


class _TestCase(BaseModel):
    vars: dict[str, object] | None = None
    metadata: dict[str, object] | None = None


class _Response(BaseModel):
    output: object = None
    error: object = None
    finish_reason: str | None = Field(default=None, alias="finishReason")
    guardrails: dict[str, object] | None = None
    raw: object = None


class _Result(BaseModel):
    provider: _Provider
    prompt: _Prompt
    # Each pairing of a provider and a prompt has a number of its own.
    column: int = Field(default=0, alias="promptIdx")
    test: int = Field(default=0, alias="testIdx")
    vars: dict[str, object] | None = None
    test_case: _TestCase = Field(default=_TestCase(), alias="testCase")
    response: _Response | None = None
    error: object = None


class _Column(NamedTuple):
    number: int
    provider: str
    prompt: str


def is_output(fields: dict[str, Any]) -> bool:
    results = _results_in(fields)
    if not results:
        return "evalId" in fields and "results" in fields
    first = results[0]
    return isinstance(first, dict) and isinstance(first.get("provider"), dict) and isinstance(first.get("prompt"), dict)


def _results_in(fields: dict[str, Any]) -> list[Any]:
    """The command line wraps the list in `results` twice, the library once, and JSON Lines not at all."""
    inner = fields.get("results")
    if isinstance(inner, dict):
        return _results_in(inner)
    return inner if isinstance(inner, list) else [fields]


def read_calls(objects: list[Row], problems: list[str]) -> list[Call]:
    rows = []
    for outer_place, fields in objects:
        for number, entry in enumerate(_results_in(fields), 1):
            rows.append(Row(outer_place if entry is fields else f"result {number}", entry))
    results = list(validate_rows(rows, _Result, problems))
    # Results are written as they finish, which must not decide the order of arms or the numbers of samples.
    results.sort(key=lambda placed: (placed[1].column, placed[1].test))

    columns = [_Column(each.column, each.provider.label or each.provider.id, each.prompt.label) for _, each in results]
    arms = _arm_names(columns)
    calls = []
    for (place, result), column in zip(results, columns, strict=True):
        variables = result.vars or result.test_case.vars or {}
        inputs = [value for value in variables.values() if isinstance(value, str)]
        labels = variables | (result.test_case.metadata or {})
        calls.append(Call(place, arms[column], _turns(result.prompt.raw), inputs, labels, _answer(result)))
    return calls


def _arm_names(columns: list[_Column]) -> dict[_Column, str]:
    """An arm is named by its provider, and by its prompt too if there are several."""
    prompts = list(dict.fromkeys(column.prompt for column in columns))
    names = {}
    for column in dict.fromkeys(columns):
        # A prompt without a label of its own is labelled with its whole template.
        is_name = 0 < len(column.prompt) <= LONGEST_LABEL and "{{" not in column.prompt and "\n" not in column.prompt
        prompt = column.prompt if is_name else f"prompt {prompts.index(column.prompt) + 1}"
        names[column] = f"{column.provider}, {prompt}" if len(prompts) > 1 else column.provider
    # One provider may be listed twice, with different settings.
    uses = Counter(name.lower() for name in names.values())
    for column, name in names.items():
        if uses[name.lower()] > 1:
            names[column] = f"{name} #{column.number + 1}"
    return names


def _turns(prompt: str) -> list[str]:
    """A prompt is a chat in JSON, or else the text of one turn."""
    try:
        chat = parse_json(prompt)
        if isinstance(chat, dict):
            chat = chat.get("messages")
        return user_turns(_CHAT.validate_python(chat))
    except ValueError:
        return [prompt] if prompt.strip() else []


def _answer(result: _Result) -> Answer:
    response = result.response or _Response()
    error = error_text(response.error)
    # A result's own `error` also tells of failed assertions, so it counts only where there is no output.
    if error or response.output is None:
        return Answer(error=error or error_text(result.error) or "the call has no output")
    output = reply_text(response.output)
    if not isinstance(output, str):
        return Answer(None, response.finish_reason, "the output is not text")
    # When the provider rejects a prompt, its error message is stored as the output.
    was_rejected = bool(response.guardrails and response.guardrails.get("flaggedInput"))
    if was_rejected or output in _STAND_INS:
        return Answer(None, response.finish_reason, error_text(output))
    return _without_reasoning(output, response)


def _without_reasoning(output: str, response: _Response) -> Answer:
    if output.startswith((_THINKING, "Reasoning: ")):
        # Some providers also keep what the server sent, in which reasoning and reply are still apart.
        with suppress(ValueError):
            body = ApiBody.model_validate(response.raw)
            if body.choices or body.output:
                return body.answers()[0]
    text = output
    while signed := _SIGNED_THINKING.match(text):
        text = text[signed.end() :]
    if text.startswith(_THINKING):
        # A blank line ends the reasoning, but the reasoning and the reply may both hold more of them.
        _, *rest = text.split("\n\n")
        if len(rest) > 1:
            why = "promptfoo joined the reasoning to the reply; run it with `showThinking: false`"
            return Answer(None, response.finish_reason, why)
        text = rest[0] if rest else ""
    return answer_of(text, response.finish_reason, has_reasoning=text != output)
