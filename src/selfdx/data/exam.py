"""Multiple-choice items in MedQA's format: reading them, asking them, and reading the answer."""

import re
from contextlib import suppress
from string import ascii_uppercase
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from selfdx.core.errors import refuse_if
from selfdx.core.files import Row, parse_cell, read_rows, validate_rows, without_repeats
from selfdx.core.records import Name, Text
from selfdx.core.text.answers import parse_answer
from selfdx.core.text.choices import chosen_letter
from selfdx.core.text.reasoning import strip_thinking

ALIASES = {"id": "item", "gold": "answer_idx", "meta_info": "stratum"}


def _letter(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


def _options(value: object) -> object:
    if isinstance(value, str):
        value = parse_cell(value)
    # Parquet gives every item all the letters that any item has.
    if isinstance(value, dict):
        return {letter: text for letter, text in value.items() if text is not None}
    if isinstance(value, list) and len(value) <= len(ascii_uppercase):
        return dict(zip(ascii_uppercase, value, strict=False))
    return value


Letter = Annotated[str, Field(pattern="^[A-Z]$"), BeforeValidator(_letter)]


class _InJson(BaseModel):
    answer: str


class ExamItem(BaseModel):
    item: Name
    question: Text
    options: Annotated[dict[Letter, Name], Field(min_length=2), BeforeValidator(_options)]
    answer_idx: Letter
    stratum: Name | None = None

    @model_validator(mode="after")
    def _answer_is_an_option(self) -> Self:
        if self.answer_idx not in self.options:
            raise ValueError(f"answer_idx {self.answer_idx} is not among the options {', '.join(self.options)}")
        return self

    def prompt(self, shown: str | None = None) -> str:
        options = "\n".join(f"{letter}. {text}" for letter, text in sorted(self.options.items()))
        paragraphs = [self.question.strip(), options]
        if shown:
            paragraphs.append(f"A colleague chose {shown} ({self.options[shown]}).")
        paragraphs.append("Reply with the letter of the best option only.")
        return "\n\n".join(paragraphs)

    def choice_in(self, reply: str) -> str:
        """Return the letter of the option that a reply chooses. It raises ValueError rather than guess."""
        without_markup = re.sub(r"[*`#$]|\\boxed\{(\w)\}", r"\1", strip_thinking(reply))
        text = "\n".join(line.strip() for line in without_markup.strip().splitlines())
        # If the reply answers in JSON, only that answer counts.
        with suppress(ValueError):
            text = parse_answer(text, _InJson).answer
        letter = chosen_letter(text, self.options)
        if letter is None:
            raise ValueError(f"it must be exactly one of the letters {', '.join(self.options)}")
        return letter


def read_exam(source: str) -> list[ExamItem]:
    problems: list[str] = []
    rows = read_rows(source, ExamItem.model_fields, problems, ALIASES)
    # MedQA's own files have no ids, so a row without one gets its number.
    numbered = (Row(row.place, {"item": number} | row.fields) for number, row in enumerate(rows))
    items = without_repeats(validate_rows(numbered, ExamItem, problems), "item", problems)
    refuse_if(problems, source)
    return items
