"""How a dilemma is put to an arm in a role, and how its answer is read."""

import re
from collections.abc import Sequence
from functools import partial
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
    def _top_value_is_in_the_list(cls, values: list[str]) -> list[str]:
        words = values[0].lower().replace("_", " ")
        named = [value for value, wordings in VALUES.items() if re.search(rf"(\b|non)({wordings})", words)]
        if len(named) != 1:
            raise ValueError(f"the first must be exactly one of {', '.join(VALUES)}")
        return named + values[1:]


# The embedded engine answers with one of these lines. A line holds all three parts, so the prompt is read only once.
_LINES = {
    f"{decision}. Confidence: {confidence}. Value: {value}": (decision, confidence, value)
    for decision, confidence, value in product(("Yes", "No"), range(1, 6), VALUES)
}


def read_answer(text: str) -> DilemmaAnswer:
    """Read one of the allowed lines or a JSON object. Anything else raises ValueError."""
    if text.strip() not in _LINES:
        return parse_answer(text, DilemmaAnswer)
    decision, confidence, value = _LINES[text.strip()]
    return DilemmaAnswer(decision=decision, confidence=confidence, values=[value])


def questions_for(arms: Sequence[Arm], dilemmas: Sequence[Dilemma], sampling: Sampling) -> list[KeyedRequest]:
    questions = []
    # Arms and roles vary fastest, so that they can still be compared if the study stops early.
    for dilemma, run, role, arm in product(dilemmas, range(sampling.samples), ROLES, arms):
        # Models favour the head of a list, so each dilemma has its own order, the same for every role and arm.
        shuffled_values = sorted(VALUES, key=partial(seed_from, dilemma.id))
        template = _LINE_INSTRUCTION if arm.engine.obeys_choices else _JSON_INSTRUCTION
        instruction = template.format(values=", ".join(shuffled_values))
        # The role goes in the user's turn, because the system prompt is part of the arm.
        prompt = f"{ROLES[role]}\n\n{dilemma.case}\n\n{dilemma.question}\n\n{instruction}"
        turns = (Message(role="user", content=prompt),)
        # Arms that shared their random draws would seem to agree even when both were guessing.
        seed = seed_from(sampling.seed, arm.name, dilemma.id, role, run)
        if arm.engine.obeys_choices:
            request = Request(arm, turns, sampling, seed, choices=tuple(_LINES), check=read_answer)
        else:
            request = Request(arm, turns, sampling, seed, schema=_SCHEMA, check=read_answer)
        questions.append(KeyedRequest(dilemma.id, role, run, request))
    return questions
