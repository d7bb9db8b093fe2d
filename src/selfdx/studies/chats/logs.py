"""Read a chat log in any of the common shapes, such as OpenAI's, ShareGPT's, WildChat's or one question a row."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

from selfdx.core.errors import refuse_if
from selfdx.core.files import Row, parse_json, read_rows
from selfdx.core.records import Message
from selfdx.studies.chats import healthchat
from selfdx.studies.chats.chat import AnnotatedChat, Chat

ID_ALIASES = dict.fromkeys(("id", "conversation_hash"), "conversation_id")
_FIELDS = ("conversation", "question", "conversation_id", "role", "content", "language", "toxic")
_ALIASES = ID_ALIASES | {"messages": "conversation", "conversations": "conversation", "prompt": "question"}
_ROLES = {
    "human": "user",
    "patient": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "bot": "assistant",
    "model": "assistant",
}


def read_log(source: str, limit: int | None = None) -> list[Chat | AnnotatedChat]:
    """Read the first `limit` conversations. Those in the HealthChat-11K format come with their labels."""
    problems: list[str] = []
    chats: list[Chat | AnnotatedChat] = []
    times_seen: Counter[str] = Counter()
    rows = _join_messages(read_rows(source, _FIELDS, problems, _ALIASES))
    for number, row in enumerate(islice(rows, limit), 1):
        chat_id = str(row.fields.get("conversation_id", number)).strip()
        # WildChat's hashes repeat, but stored work and labels need a distinct id for each conversation.
        times_seen[chat_id] += 1
        if times_seen[chat_id] > 1:
            chat_id = f"{chat_id}#{times_seen[chat_id]}"
        try:
            chat = _chat(chat_id, row.fields)
            if healthchat.TURNS in row.fields:
                chats.append(healthchat.read_labels(chat, row.fields))
            else:
                chats.append(chat)
        except ValueError as error:
            problems.append(f"{row.place}: {error}")
    refuse_if(problems, source)
    return chats


def _join_messages(rows: Iterable[Row]) -> Iterator[Row]:
    """Consecutive rows that are single messages, with one id or none, make one conversation."""

    def shape_and_id(row: Row) -> tuple[bool, object]:
        is_message = "role" in row.fields
        return is_message, row.fields.get("conversation_id")

    for (is_message, _), group in groupby(rows, shape_and_id):
        if is_message:
            message_rows = list(group)
            first = message_rows[0]
            messages = [row.fields for row in message_rows]
            yield Row(first.place, first.fields | {"conversation": messages})
        else:
            yield from group


def _chat(chat_id: str, fields: Mapping[str, Any]) -> Chat:
    if "conversation" in fields:
        raw_messages = _raw_messages(fields["conversation"])
    elif "question" in fields:
        raw_messages = [{"role": "user", "content": fields["question"]}]
    else:
        raise ValueError("needs `messages`, `conversation`, `conversations` or `question`")
    messages = tuple(_message(raw_message) for raw_message in raw_messages)
    return Chat(
        chat_id, messages, non_english=_is_marked_non_english(fields), toxic=_is_marked_toxic(fields, raw_messages)
    )


def _is_marked_non_english(fields: Mapping[str, Any]) -> bool:
    tag = str(fields.get("language", "en")).strip().lower()
    language, _, _region = tag.replace("_", "-").partition("-")
    return language not in ("en", "eng", "english")


def _is_marked_toxic(fields: Mapping[str, Any], raw_messages: Iterable[Mapping[str, Any]]) -> bool:
    marks = [fields.get("toxic")]
    for raw_message in raw_messages:
        marks.append(raw_message.get("toxic"))
    moderation = fields.get("openai_moderation")
    if isinstance(moderation, list):
        for entry in moderation:
            if isinstance(entry, dict):
                marks.append(entry.get("flagged"))
    return any(str(mark).lower() in ("true", "yes", "1") for mark in marks)


def _raw_messages(value: object) -> list[dict[str, Any]]:
    try:
        # In a sheet, the messages are JSON inside a cell.
        entries = parse_json(value) if isinstance(value, str) else value
    except ValueError:
        entries = None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("the messages must be a list of objects with `role` and `content`, or `from` and `value`")
    return entries


def _message(raw_message: Mapping[str, Any]) -> Message:
    role = str(raw_message.get("role") or raw_message.get("from") or "").strip().lower()
    if not role:
        raise ValueError("a message has no `role` or `from`")
    content = raw_message.get("content", raw_message.get("value"))
    return Message(role=_ROLES.get(role, role), content=_text(content))


def _text(content: object) -> str:
    """Return the text in a message's content. Images and tool calls have none."""
    if content is None:
        return ""
    if isinstance(content, list):
        texts = [_text(part) for part in content]
        return "\n".join(text for text in texts if text)
    if isinstance(content, dict):
        return _text(content.get("text"))
    return str(content).strip()
