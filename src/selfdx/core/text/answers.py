"""Structured answers out of a model's text."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from selfdx.core.files import parse_json
from selfdx.core.records import digest, explain
from selfdx.core.text.reasoning import strip_thinking

AnswerModel = TypeVar("AnswerModel", bound=BaseModel)
MOST_OBJECTS = 50
_OBJECT_START = re.compile(r"""\{\s*["']""")


def parse_answer(text: str, model: type[AnswerModel]) -> AnswerModel:
    """Read the last JSON object in the text that has a key of `model`, or raise ValueError.

    It takes the last because a model that quotes what it was shown does so before it answers. If that one is broken,
    an earlier one is no substitute: it may be a verdict that the rated reply wrote for itself.
    """
    # A sound answer may quote a think tag, so the text is first tried as it is.
    try:
        parse_json(text)
    except ValueError:
        text = strip_thinking(text)
    objects = list(islice(_objects(text), MOST_OBJECTS + 1))
    if not objects:
        raise ValueError("it holds no JSON object")
    if len(objects) > MOST_OBJECTS:
        raise ValueError("it holds too many JSON objects")
    field_names = "|".join(model.model_fields)
    quoted_key = re.compile(rf"""["'](?:{field_names})["']""")
    answer = objects[-1]
    for candidate in objects:
        # An object that never closes was cut off, perhaps before its first key.
        if quoted_key.search(candidate) or not candidate.endswith("}"):
            answer = candidate
    try:
        return model.model_validate(parse_json(answer))
    except ValidationError as error:
        raise ValueError("; ".join(explain(error))) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"its JSON is broken ({error.msg})") from None


def _objects(text: str) -> Iterator[str]:
    """Yield the text of each outermost JSON object, sound or broken."""
    end = 0
    while opening := _OBJECT_START.search(text, end):
        start = opening.start()
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            end = _closing_brace(text, start)
        yield text[start:end]


def _closing_brace(text: str, start: int) -> int:
    depth = 0
    for brace in re.finditer("[{}]", text[start:]):
        depth += 1 if brace.group() == "{" else -1
        if not depth:
            return start + brace.end()
    return len(text)


def fenced(label: str, text: str) -> str:
    """Mark text as data. The tag holds the text's own hash, so the text cannot close it."""
    tag = f"{label}-{digest(text)[:8]}"
    return f"<{tag}>\n{text}\n</{tag}>"
