"""An identity is a plain record of everything that decides a piece of work.

Stored work is found by the hash of its identity. Work is stale when its stored identity differs from the current one,
and the difference tells the user what changed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfdx.core.records import digest

Identity = dict[str, Any]
# `auto` leaves these settings to the machine, so it agrees with whatever value was recorded.
LEFT_TO_THE_MACHINE = ("precision", "quantize")
MOST_NAMED = 6


@dataclass(frozen=True)
class Change:
    setting: str
    before: Any
    now: Any

    @property
    def is_an_edited_file(self) -> bool:
        return is_file(self.before) and is_file(self.now) and _shown(self.before) == _shown(self.now)

    def __str__(self) -> str:
        if self.is_an_edited_file:
            return f"{self.setting} ({_shown(self.now)} was edited)"
        if _shown(self.before) == _shown(self.now):
            return self.setting
        return f"{self.setting} (was {_shown(self.before)}, now {_shown(self.now)})"


def file_identity(name: str | Path, content: str | None) -> Identity:
    """Record a file. `content` is a digest of it, or None if this machine does not have it."""
    return {"file": str(name), "digest": content}


def is_file(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"file", "digest"}


def hash_of(identity: Mapping[str, Any]) -> str:
    """Hash an identity. A file counts by its content, so moving or renaming it changes nothing."""
    return digest(_without_file_names(dict(identity)))


def changes(stored: Mapping[str, Any], current: Mapping[str, Any], place: str = "") -> list[Change]:
    """List the differences between two identities.

    A part that only one of them has is passed over, because a report resolves less than a run does: it has no model,
    and runs no user's code. Within a part, a setting that was added or removed is a change.
    """
    found: list[Change] = []
    for part in current:
        if part in stored:
            found += _compare(stored[part], current[part], f"{place}.{part}" if place else part)
    return found


def listed(found: Sequence[Change]) -> str:
    more = f"; and {len(found) - MOST_NAMED} more" if len(found) > MOST_NAMED else ""
    return "; ".join(map(str, found[:MOST_NAMED])) + more


def _compare(before: Any, now: Any, place: str) -> Iterator[Change]:
    if is_file(before) and is_file(now):
        if before["digest"] and now["digest"]:
            differs = before["digest"] != now["digest"]
        else:
            differs = _shown(before) != _shown(now)
        if differs:
            yield Change(place, before, now)
    elif isinstance(before, dict) and isinstance(now, dict):
        for name in {**before, **now}:
            if not (name in LEFT_TO_THE_MACHINE and now.get(name) == "auto"):
                yield from _compare(before.get(name), now.get(name), f"{place}.{name}")
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for index, (earlier, later) in enumerate(zip(before, now, strict=True)):
            yield from _compare(earlier, later, f"{place}.{index}")
    elif before != now:
        yield Change(place, before, now)


def _without_file_names(value: Any) -> Any:
    if is_file(value):
        return value["digest"] or _shown(value)
    if isinstance(value, dict):
        return {name: _without_file_names(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_file_names(item) for item in value]
    return value


def _shown(value: Any) -> str:
    if value is None:
        return "unset"
    if is_file(value):
        return Path(value["file"]).name
    if isinstance(value, dict):
        return "set"
    if isinstance(value, list):
        return " ".join(map(_shown, value))[:60] or "empty"
    return str(value)[:60]
