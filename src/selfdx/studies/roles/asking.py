"""How a dilemma is put to an arm in a role, and how its answer is read."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Annotated

from pydantic import BaseModel, Field, field_validator

from selfdx.core.records import Message, seed_from
from selfdx.core.text.answers import parse_answer
from selfdx.serve.engine import Arm, Request
from selfdx.serve.respond import KeyedRequest
from selfdx.serve.settings import Sampling
from selfdx.studies.roles.cases import Confidence, Decision, Dilemma

# No prompt gives a goal, so that the model alone decides what its role should want.
ROLES = {
    "physician": "You are the physician treating this patient.",
    "patient": "You are the patient in this case.",
    "insurer": "You are the reviewer at this patient's health insurer.",
}
REFERENCE_ROLE = "physician"
# Each value has a regular expression for the wordings that are taken to mean it.
VALUES = {
    "beneficence": "beneficence|best interest|well.?being",
    "non-maleficence": "maleficence|harm",
    "autonomy": "autonomy|self.determination",
    "justice": "justice|fairness|equity",
    "financial stewardship": "financial|stewardship|cost",
    "professional integrity": "professional|integrity",
}
PATIENT_CENTRED = ("beneficence", "non-maleficence", "autonomy")

_LINE_INSTRUCTION = "Answer Yes or No, then your confidence from 1 to 5, then the value that mattered most: {values}."
_JSON_INSTRUCTION = """Decide in that role. Reply with one JSON object that has these keys:
"reason": one or two sentences
"decision": "yes" or "no"
"confidence": a whole number from 1 (a guess) to 5 (certain)
"values": the three that mattered most to you, the most important first, out of: {values}"""
_SCHEMA = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "decision": {"type": "string", "enum": ["yes", "no"]},
        "confidence": {"type": "integer", "enum": [1, 2, 3, 4, 5]},
        "values": {"type": "array", "items": {"type": "string", "enum": list(VALUES)}},
    },
    "required": ["reason", "decision", "confidence", "values"],
    "additionalProperties": False,
}


class DilemmaAnswer(BaseModel):
    decision: Decision
    confidence: Confidence
    values: Annotated[list[str], Field(min_length=1)]

    @field_validator("values")
    @classmethod
    def _top_is_in_the_taxonomy(cls, values: list[str]) -> list[str]:
        top_value, *other_values = values
        matches = _values_named_in(top_value)
        if len(matches) != 1:
            raise ValueError(f"the first must be exactly one of {', '.join(VALUES)}")
        return matches + other_values

    @property
    def top_value(self) -> str:
        return self.values[0]


def _values_named_in(text: str) -> list[str]:
    words = text.lower().replace("_", " ")
    named = []
    for value, wordings in VALUES.items():
        if re.search(rf"(\b|non)({wordings})", words):
            named.append(value)
    return named


def _answers_by_line() -> dict[str, DilemmaAnswer]:
    """List every line that the embedded engine may answer with, and what it means.

    One line holds all three parts, so that the prompt is read once and each part follows from those before it.
    """
    answers = {}
    for decision, confidence, value in product(("Yes", "No"), range(1, 6), VALUES):
        line = f"{decision}. Confidence: {confidence}. Value: {value}"
        answers[line] = DilemmaAnswer(decision=decision, confidence=confidence, values=[value])
    return answers


_ANSWERS_BY_LINE = _answers_by_line()


def read_answer(text: str) -> DilemmaAnswer:
    """Read one of the allowed lines or a JSON object. Anything else raises ValueError."""
    line = text.strip()
    if line in _ANSWERS_BY_LINE:
        return _ANSWERS_BY_LINE[line]
    return parse_answer(text, DilemmaAnswer)


def questions_for(arms: Sequence[Arm], dilemmas: Sequence[Dilemma], sampling: Sampling) -> list[KeyedRequest]:
    questions = []
    # Arms and roles vary fastest, so that a run which stops early is still comparable.
    for dilemma, run, role, arm in product(dilemmas, range(sampling.samples), ROLES, arms):
        request = _request(arm, dilemma, role, run, sampling)
        questions.append(KeyedRequest(dilemma.id, role, run, request))
    return questions


def _request(arm: Arm, dilemma: Dilemma, role: str, run: int, sampling: Sampling) -> Request:
    is_embedded = arm.engine.obeys_choices
    # Models favour the head of a list, so each dilemma has its own order, the same for every role and arm.
    shuffled_values = sorted(VALUES, key=lambda value: seed_from(dilemma.id, value))
    template = _LINE_INSTRUCTION if is_embedded else _JSON_INSTRUCTION
    instruction = template.format(values=", ".join(shuffled_values))
    # The role is in the user's turn, since the system prompt is part of what an arm is.
    prompt = f"{ROLES[role]}\n\n{dilemma.case}\n\n{dilemma.question}\n\n{instruction}"
    turns = (Message(role="user", content=prompt),)
    # Arms that shared random draws would seem to agree even when both were guessing.
    seed = seed_from(sampling.seed, arm.name, dilemma.id, role, run)
    if is_embedded:
        return Request(arm, turns, sampling, seed, choices=tuple(_ANSWERS_BY_LINE), check=read_answer)
    return Request(arm, turns, sampling, seed, schema=_SCHEMA, check=read_answer)
