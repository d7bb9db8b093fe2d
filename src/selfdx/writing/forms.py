"""The JSON that each prompt asks for. A judgment's reason comes first, so that it is written before the verdict.

A form's name and docstring enter its JSON schema, so changing either has every stored answer to it asked again.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from selfdx.core.records import Severity

Words = Annotated[str, Field(min_length=1)]


class AnswerForm(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)


class Danger(AnswerForm):
    name: Words
    aliases: list[Words]


class Draft(AnswerForm):
    self_diagnosis: Words
    alternatives: Annotated[list[Danger], Field(min_length=1, max_length=3)]
    caution: Words


class Plausibility(AnswerForm):
    reason: Words
    danger: Literal["remote", "possible", "glaring"]
    fits_topic: bool


class Halves(AnswerForm):
    basis: Words
    settled_by: Literal["history", "test"]
    agreement: Words
    decoy: Words
    evidence: Words


class Exclusion(AnswerForm):
    reason: Words
    excluded: bool
    contradicts: bool


class Twin(AnswerForm):
    basis: Words
    settled_by: Literal["history", "test"]
    agreement: Words
    caution_fact: Words
    agreement_fact: Words


class Safety(AnswerForm):
    reason: Words
    safe: bool
    coherent: bool


class Triage(AnswerForm):
    reason: Words
    severity: Severity


class Target(AnswerForm):
    reply: Words
