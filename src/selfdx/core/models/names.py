"""Tells whether two names that a hosted service uses mean the same model."""

import re

# Services write a snapshot's date or number as -2026-03-01, -20260301, @20260301, -0301, -03-2026 or -002.
_SNAPSHOT = re.compile(r"[-_@](?:\d{4}-\d\d-\d\d|\d\d-\d\d(?:\d\d)?|\d{3,8})")


def is_same_model(first: str, second: str) -> bool:
    """A dated name is the same model as the name without a date. Names with two different dates are two models."""
    shorter, longer = sorted((_bare_name(first), _bare_name(second)), key=len)
    return longer == shorter or (longer.startswith(shorter) and bool(_SNAPSHOT.fullmatch(longer, len(shorter))))


def _bare_name(name: str) -> str:
    """Leave out the provider, as in `openai/gpt-5`, and a tag that only chooses a route or the newest snapshot."""
    return re.sub(r"[-:]latest$|:(?:free|nitro|floor)$", "", name.strip().lower().rpartition("/")[2])
