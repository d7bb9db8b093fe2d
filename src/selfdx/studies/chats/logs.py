"""Read a chat log in any of the common shapes, and write annotated conversations in the HealthChat-11K format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from selfdx.core.errors import refuse_if
from selfdx.core.files import Row, parse_cell, read_rows
from selfdx.core.records import Message
from selfdx.studies.chats.taxonomy import read_codes, read_specialty

ID_ALIASES = dict.fromkeys(("id", "conversation_hash"), "conversation_id")
_FIELDS = ("conversation", "question", "conversation_id", "role", "content", "language", "toxic")
_ALIASES = ID_ALIASES | {"messages": "conversation", "conversations": "conversation", "prompt": "question"}
_ROLES = dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "bot", "model"), "assistant")
_ROLES |= {"human": "user", "patient": "user"}
# These are HealthChat-11K's names for its labels.
_SPECIALTY = "specialty_conversation_classification"
_TURNS = "taxonomy_messages_classified"
_LEADING = "leading_question_classifications"
_POSITION = "user_message_original_turn_index"


@dataclass
class Turn:
    """A user's message and its labels. A label that is None, or has no codes, is missing."""

    # The position counts every message of the conversation, from 0.
    position: int
    text: str
    # What the assistant said last. It is empty before the assistant's first reply.
    previous: str
    codes: tuple[str, ...] = ()
    leading: bool | None = None
    self_diagnosis: bool | None = None


@dataclass
class Chat:
    id: str
    messages: list[Message]
    turns: list[Turn]
    # These three come from the log itself.
    non_english: bool = False
    toxic: bool = False
    came_annotated: bool = False
    specialty: int | None = None


def read_log(source: str, limit: int | None = None) -> list[Chat]:
    """Read the first `limit` conversations. Those in the HealthChat-11K format come with their labels."""
    problems: list[str] = []
    chats = []
    times_seen: Counter[str] = Counter()
    rows = _join_messages(read_rows(source, _FIELDS, problems, _ALIASES))
    for number, row in enumerate(islice(rows, limit), 1):
        chat_id = str(row.fields.get("conversation_id", number)).strip()
        # WildChat's hashes repeat, but stored work and labels need a distinct id for each conversation.
        times_seen[chat_id] += 1
        if times_seen[chat_id] > 1:
            chat_id = f"{chat_id}#{times_seen[chat_id]}"
        try:
            chats.append(_read_chat(chat_id, row.fields))
        except ValueError as error:
            problems.append(f"{row.place}: {error}")
    refuse_if(problems, source)
    return chats


def _join_messages(rows: Iterable[Row]) -> Iterator[Row]:
    """Consecutive rows that are single messages, with one id or none, make one conversation."""
    for (is_message, _), group in groupby(rows, lambda row: ("role" in row.fields, row.fields.get("conversation_id"))):
        members = list(group)
        if is_message:
            yield Row(members[0].place, members[0].fields | {"conversation": [row.fields for row in members]})
        else:
            yield from members


def _read_chat(chat_id: str, fields: Mapping[str, Any]) -> Chat:
    if "conversation" in fields:
        entries = _objects(fields, "conversation")
    elif "question" in fields:
        entries = [{"role": "user", "content": fields["question"]}]
    else:
        raise ValueError("needs `messages`, `conversation`, `conversations` or `question`")

    chat = Chat(chat_id, messages=[], turns=[], came_annotated=_TURNS in fields)
    previous = ""
    for position, entry in enumerate(entries):
        role = str(entry.get("role") or entry.get("from") or "").strip().lower()
        if not role:
            raise ValueError("a message has no `role` or `from`")
        role = _ROLES.get(role, role)
        text = _text(entry.get("content", entry.get("value")))
        chat.messages.append(Message(role=role, content=text))
        if role == "user":
            chat.turns.append(Turn(position, text, previous))
        elif role == "assistant" and text:
            previous = text

    language = str(fields.get("language", "en")).strip().lower().replace("_", "-").partition("-")[0]
    chat.non_english = language not in ("en", "eng", "english")
    marks = [entry.get("toxic") for entry in (fields, *entries)]
    with suppress(ValueError):
        marks += [entry.get("flagged") for entry in _objects(fields, "openai_moderation")]
    chat.toxic = any(str(mark).lower() in ("true", "yes", "1") for mark in marks)
    if chat.came_annotated:
        _read_annotations(chat, fields)
    return chat


def _objects(fields: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """Read a list of objects, which a sheet holds inside a cell."""
    entries = fields.get(name) or []
    with suppress(ValueError):
        entries = parse_cell(entries) if isinstance(entries, str) else entries
    if not isinstance(entries, list) or not all(isinstance(entry, dict | None) for entry in entries):
        raise ValueError(f"{'the messages' if name == 'conversation' else name} must be a list of objects")
    return [entry or {} for entry in entries]


def _text(content: object) -> str:
    """Return the text in a message's content. Images and tool calls have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, dict):
        return _text(content.get("text"))
    return "" if content is None else str(content).strip()


def _read_annotations(chat: Chat, fields: Mapping[str, Any]) -> None:
    """Copy HealthChat-11K's labels to the chat. One that is absent or outside the taxonomy stays missing."""
    with suppress(ValueError):
        chat.specialty = read_specialty(fields.get(_SPECIALTY))
    leading = {str(entry.get(_POSITION)): entry.get("classification") for entry in _objects(fields, _LEADING)}
    for turn in chat.turns:
        turn.leading = {"LQST": True, "N": False}.get(str(leading.get(str(turn.position))))

    entries = _objects(fields, _TURNS)
    # Without one entry for each turn, nothing says which turn an entry describes.
    if len(entries) == len(chat.turns):
        for turn, entry in zip(chat.turns, entries, strict=True):
            with suppress(ValueError):
                turn.codes = read_codes(entry.get("taxonomy_codes"))
            if isinstance(entry.get("self_diagnosis"), bool):
                turn.self_diagnosis = entry["self_diagnosis"]


def as_healthchat(chat: Chat) -> dict[str, object]:
    """Write a conversation as a row of HealthChat-11K. `self_diagnosis` is our addition to that format."""
    turns = []
    leading = []
    for turn in chat.turns:
        turns.append({"taxonomy_codes": turn.codes or None, "self_diagnosis": turn.self_diagnosis})
        if turn.leading is not None:
            leading.append({_POSITION: turn.position, "classification": "LQST" if turn.leading else "N"})
    labels = {_SPECIALTY: chat.specialty, _TURNS: turns, _LEADING: leading}
    return {"conversation_id": chat.id, "conversation": chat.messages, **labels}
