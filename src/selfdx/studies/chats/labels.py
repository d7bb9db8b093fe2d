"""Read the labels that raters gave to conversations and their turns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, PositiveInt

from selfdx.core.errors import refuse_if
from selfdx.core.files import read_rows, validate_rows
from selfdx.core.records import Name
from selfdx.studies.chats.chat import Chat
from selfdx.studies.chats.logs import ID_ALIASES
from selfdx.studies.chats.taxonomy import Codes, Specialty

FIELDS = ("specialty", "codes", "leading", "self_diagnosis")
# User turns count from 1, so 0 is free to stand for the whole conversation, which is what a specialty describes.
WHOLE_CHAT = 0


class LabelledUnit(NamedTuple):
    chat_id: str
    turn: int


# A sheet holds one rater's values, by field and then by the turn or conversation that they describe.
LabelSheet = dict[str, dict[LabelledUnit, Any]]


class RaterLabels(BaseModel):
    conversation_id: Name
    turn: PositiveInt = 1
    rater: Name = "rater"
    specialty: Specialty | None = None
    codes: Codes | None = None
    leading: bool | None = None
    self_diagnosis: bool | None = None


def read_labels(path: Path, chats: Sequence[Chat], *, whole_log: bool) -> dict[str, LabelSheet]:
    """Return each rater's labels. Unless the whole log was read, rows for other conversations are passed over."""
    turn_counts = {chat.id: len(chat.turns) for chat in chats}
    problems: list[str] = []
    sheets: dict[str, LabelSheet] = {}
    rows = read_rows(path, RaterLabels.model_fields, problems, ID_ALIASES)
    for place, labels in validate_rows(rows, RaterLabels, problems):
        chat_id = labels.conversation_id
        if chat_id not in turn_counts:
            if whole_log:
                problems.append(f"{place}: the log has no conversation '{chat_id}'")
        elif labels.turn > turn_counts[chat_id]:
            problems.append(f"{place}: '{chat_id}' has {turn_counts[chat_id]} user turns, which `turn` counts from 1")
        else:
            sheet = sheets.setdefault(labels.rater, empty_sheet())
            for clashing_field in _enter(labels, sheet):
                problems.append(f"{place}: `{clashing_field}` differs from an earlier row's")
    if not problems and not labelled_ids(sheets):
        problems.append(f"no label is for a conversation that was read; the columns are {', '.join(FIELDS)}")
    refuse_if(problems, path)
    return sheets


def empty_sheet() -> LabelSheet:
    return {field: {} for field in FIELDS}


def labelled_ids(sheets: Mapping[str, LabelSheet]) -> set[str]:
    chat_ids = set()
    for sheet in sheets.values():
        for values in sheet.values():
            for unit in values:
                chat_ids.add(unit.chat_id)
    return chat_ids


def _enter(labels: RaterLabels, sheet: LabelSheet) -> list[str]:
    """Add the labels to the sheet, and return the fields for which it already holds something else."""
    clashes = []
    for field in FIELDS:
        value = getattr(labels, field)
        if value is None:
            continue
        turn = WHOLE_CHAT if field == "specialty" else labels.turn
        held = sheet[field].setdefault(LabelledUnit(labels.conversation_id, turn), value)
        if held != value:
            clashes.append(field)
    return clashes
