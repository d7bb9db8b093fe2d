"""What an annotator is asked about a conversation, and the forms of its answers."""

from typing import NamedTuple

from pydantic import BaseModel

from selfdx.studies.chats.taxonomy import Codes, Specialty


class Excerpt(NamedTuple):
    """The part of a conversation that an annotator is asked about: either all the user's turns, or one of them."""

    chat_id: str
    # When one turn is in question, it comes last, after the user's earlier turns.
    user_texts: tuple[str, ...]
    # When one turn is in question, these are its number from 1 and the assistant's message before it.
    turn: int = 0
    previous: str = ""


class Filter(BaseModel):
    keep: bool


class Similarity(BaseModel):
    cosine: float


class SpecialtyAnswer(BaseModel):
    specialty: Specialty


class TurnAnswer(BaseModel):
    codes: Codes
    leading: bool
    self_diagnosis: bool


ANSWER_FORMS: dict[str, type[BaseModel]] = {
    "general": Filter,
    "targeted": Filter,
    "similarity": Similarity,
    "specialty": SpecialtyAnswer,
    "turn": TurnAnswer,
}
TITLES = {
    "general": "General filter",
    "targeted": "Targeted filter",
    "similarity": "Unwanted examples",
    "specialty": "Specialties",
    "turn": "Turns",
}
