"""A conversation and what is known about it. None always means missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from selfdx.core.records import Message


class Turn(NamedTuple):
    """A user's message."""

    # The position counts every message of the conversation, from 0.
    position: int
    text: str
    # This is what the assistant said last. It is empty before the assistant's first reply.
    previous: str


@dataclass(frozen=True)
class Chat:
    id: str
    messages: tuple[Message, ...]
    # These two marks come from the log itself, not from an annotator.
    non_english: bool = False
    toxic: bool = False

    @cached_property
    def turns(self) -> list[Turn]:
        turns = []
        previous = ""
        for position, message in enumerate(self.messages):
            if message["role"] == "user":
                turns.append(Turn(position, message["content"], previous))
            elif message["role"] == "assistant" and message["content"]:
                previous = message["content"]
        return turns


@dataclass(frozen=True)
class TurnLabels:
    codes: tuple[str, ...] | None = None
    leading: bool | None = None
    self_diagnosis: bool | None = None

    def has(self, *prefixes: str) -> bool:
        """Has the turn one of these codes, or one beneath it? A and A1 cover A1.1, but B1 does not cover B10."""
        for code in self.codes or ():
            letter = code[0]
            for prefix in prefixes:
                if prefix in (code, letter) or code.startswith(f"{prefix}."):
                    return True
        return False


@dataclass(frozen=True)
class AnnotatedChat:
    chat: Chat
    specialty: int | None
    # There is one entry for each of the chat's turns.
    labels: tuple[TurnLabels, ...]

    def labelled_turns(self) -> Iterator[tuple[Turn, TurnLabels]]:
        return zip(self.chat.turns, self.labels, strict=True)
