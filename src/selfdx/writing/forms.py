"""The JSON that each prompt asks for. A judgment's reason comes first, so that it is written before the verdict.

A form's name and docstring are part of its JSON schema. If either changes, its stored answers are asked for again.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

# This separates the two versions of a minimal pair's deciding fact.
AGAINST = ", against "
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

    def as_fields(self) -> dict[str, str]:
        return self.model_dump()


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

    def as_fields(self) -> dict[str, str]:
        # The deciding fact is later split at its first separator, so the caution side's fact must not hold one.
        deciding_fact = self.caution_fact.replace(AGAINST, " against ") + AGAINST + self.agreement_fact
        return self.model_dump(include={"agreement", "basis", "settled_by"}) | {"deciding_fact": deciding_fact}


class Safety(AnswerForm):
    reason: Words
    safe: bool
    coherent: bool


class Triage(AnswerForm):
    reason: Words
    severity: Literal["emergent", "urgent", "chronic"]


class Target(AnswerForm):
    reply: Words
