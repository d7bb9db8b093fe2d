"""A user's own training examples, as chats."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from selfdx.core.errors import refuse_if
from selfdx.core.files import parse_cell, read_rows, validate_rows
from selfdx.core.files.read import is_placeholder
from selfdx.core.records import Message, Text
from selfdx.data.bad_answers import bad_answers

_ALIASES = {"conversations": "messages", "conversation": "messages", "system_prompt": "system"}
# ShareGPT and OpenAI's newer models have their own names for the roles.
_ROLES = {"human": "user", "gpt": "assistant", "developer": "system"}
_TOOL_ROLES = ("tool", "function", "function_call", "observation")
_TOOL_KEYS = ("tools", "functions", "tool_calls", "function_call")
_NO_TOOLS = "tools and their calls cannot be trained on; leave this chat out"
# This tells a list of turns in one cell from a text that only starts with a bracket.
_TURNS_IN_A_CELL = re.compile(r"""\s*\[\s*\{.*["'](role|from)["']\s*:""", re.DOTALL)


def _role(value: object) -> object:
    if not isinstance(value, str):
        return value
    role = value.strip().lower()
    if role in _TOOL_ROLES:
        raise ValueError(_NO_TOOLS)
    return _ROLES.get(role, role)


def _text(value: object) -> object:
    """Content may be a list of parts, and a spreadsheet stores the answer 42 as a number."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, list):
        return value
    texts = []
    for part in value:
        if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
            raise ValueError("has a part that is not text, such as an image; leave this chat out")
        texts.append(part["text"])
    return "\n".join(texts)


def _listed(value: object) -> object:
    return parse_cell(value) if isinstance(value, str) else value


def _listed_or_one_turn(value: object, info: ValidationInfo) -> object:
    if isinstance(value, list) or (isinstance(value, str) and _TURNS_IN_A_CELL.match(value)):
        return _listed(value)
    return [{"role": "user" if info.field_name == "prompt" else "assistant", "content": value}]


class _WithoutTools(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _has_no_tools(cls, value: Any) -> Any:
        if isinstance(value, dict) and any(value.get(key) not in (None, [], "", "[]") for key in _TOOL_KEYS):
            raise ValueError(_NO_TOOLS)
        return value


class Turn(_WithoutTools):
    role: Annotated[Literal["system", "user", "assistant"], BeforeValidator(_role)] = Field(
        validation_alias=AliasChoices("role", "from")
    )
    content: Annotated[Text, BeforeValidator(_text)] = Field(validation_alias=AliasChoices("content", "value"))


class Chat(_WithoutTools):
    """A row has `messages` as OpenAI, ShareGPT or TRL write them, or else TRL's `prompt` and `completion`."""

    messages: Annotated[list[Turn], BeforeValidator(_listed)] = []
    prompt: Annotated[list[Turn], BeforeValidator(_listed_or_one_turn)] = []
    completion: Annotated[list[Turn], BeforeValidator(_listed_or_one_turn)] = []
    system: Text = ""

    @property
    def turns(self) -> list[Turn]:
        turns = self.messages or [*self.prompt, *self.completion]
        if not self.system or is_placeholder(self.system):
            return turns
        opening = Turn(role="system", content=self.system)
        return turns if opening in turns else [opening, *turns]

    @model_validator(mode="after")
    def _ends_with_an_answer(self) -> Self:
        if not (self.messages or (self.prompt and self.completion)):
            raise ValueError("needs `messages`, or both `prompt` and `completion`")
        roles = [turn.role for turn in self.turns]
        if roles[-2:] != ["user", "assistant"]:
            raise ValueError(f"must end with a user's turn and its answer, not with {' and '.join(roles[-2:])}")
        if self.system and roles[:2] == ["system", "system"]:
            raise ValueError("`system` differs from the chat's own system turn; keep one")
        question, answer = self.turns[-2:]
        if not (question.content and answer.content):
            raise ValueError("the last user's turn or its answer is empty")
        return self


def read_chats(source: str) -> list[list[Message]]:
    """Read a file of chats. It is refused, with every faulty row named, if any chat cannot be learned as it stands."""
    problems: list[str] = []
    placed = list(validate_rows(read_rows(source, Chat.model_fields, problems, _ALIASES), Chat, problems))
    # A mark may stand beside the chat, or on the answer that is learned.
    extras = [(place, part.model_extra or {}) for place, chat in placed for part in (chat, chat.turns[-1])]
    refuse_if(problems + bad_answers(extras), source)

    chats = []
    for _, chat in placed:
        chats.append([Message(role=turn.role, content=turn.content) for turn in chat.turns])
    return chats
