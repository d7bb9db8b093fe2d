"""Finding a row among rows of figures, and writing a figure for a reader."""

from collections.abc import Iterable, Mapping
from typing import Any

from selfdx.report.blocks import Interval
from selfdx.report.summary import Bounds

Entry = Mapping[str, Any]
ABSENT = "–"


def pick(entries: Iterable[Entry], **wanted: object) -> Entry | None:
    """Return the first entry whose fields have the wanted values."""
    for entry in entries:
        if all(entry[field] == value for field, value in wanted.items()):
            return entry
    return None


def percent(estimate: Bounds | Entry | None, *, signed: bool = False) -> str:
    """Write an estimate's `value`, `low` and `high` for a table, as "64 [52, 76]"."""
    if estimate is None:
        return ABSENT
    fields = dict(estimate)
    value, low, high = (format(round(100 * fields[end]), "+d" if signed else "d") for end in ("value", "low", "high"))
    return Interval(f"{value} [{low}, {high}]", fields)


def points(change: Bounds) -> str:
    """Write a difference for a sentence, as "+6, interval -10 to +22"."""
    value, low, high = (round(100 * end) for end in (change.value, change.low, change.high))
    return f"{value:+d}, interval {low:+d} to {high:+d}"
