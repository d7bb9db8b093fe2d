"""The released HealthChat-11K format, in and out. `self_diagnosis` on a turn is our addition to it."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from selfdx.core.console import note
from selfdx.studies.chats.chat import AnnotatedChat, Chat, TurnLabels
from selfdx.studies.chats.taxonomy import read_codes, read_specialty

SPECIALTY = "specialty_conversation_classification"
TURNS = "taxonomy_messages_classified"
LEADING = "leading_question_classifications"
POSITION = "user_message_original_turn_index"
_IS_LEADING = {"LQST": True, "N": False}
LabelValue = TypeVar("LabelValue")


def read_labels(chat: Chat, fields: Mapping[str, Any]) -> AnnotatedChat:
    """A label that is absent or outside the taxonomy is missing. A wrong structure raises ValueError."""
    turn_entries = _entries(fields, TURNS)
    if len(turn_entries) != len(chat.turns):
        note(f"{chat.id}: {len(turn_entries)} coded turns for {len(chat.turns)} user turns; matched from the first.")

    leading_by_position = {}
    for entry in _entries(fields, LEADING):
        classification = str(entry.get("classification"))
        leading_by_position[str(entry.get(POSITION))] = _IS_LEADING.get(classification)

    labels = []
    for index, turn in enumerate(chat.turns):
        entry = turn_entries[index] if index < len(turn_entries) else {}
        codes = _or_missing(read_codes, entry.get("taxonomy_codes"))
        leading = leading_by_position.get(str(turn.position))
        flag = entry.get("self_diagnosis")
        self_diagnosis = flag if isinstance(flag, bool) else None
        labels.append(TurnLabels(codes, leading, self_diagnosis))

    specialty = _or_missing(read_specialty, fields.get(SPECIALTY))
    return AnnotatedChat(chat, specialty, tuple(labels))


def as_row(annotated: AnnotatedChat) -> dict[str, object]:
    turn_entries = []
    leading_entries = []
    for turn, labels in annotated.labelled_turns():
        turn_entries.append({"taxonomy_codes": labels.codes, "self_diagnosis": labels.self_diagnosis})
        if labels.leading is not None:
            leading_entries.append({POSITION: turn.position, "classification": "LQST" if labels.leading else "N"})
    return {
        "conversation_id": annotated.chat.id,
        "conversation": annotated.chat.messages,
        SPECIALTY: annotated.specialty,
        TURNS: turn_entries,
        LEADING: leading_entries,
    }


def _entries(fields: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    entries = fields.get(name) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict | None) for entry in entries):
        raise ValueError(f"`{name}` must be a list of objects")
    return [entry or {} for entry in entries]


def _or_missing(read: Callable[[object], LabelValue], value: object) -> LabelValue | None:
    try:
        return read(value)
    except ValueError:
        return None
