"""Match the names that people give their columns to the fields of a record."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from selfdx.core.errors import InputError

LONGEST_NAME = 100
# Two names of about the same length must be this alike for one to count as a misspelling of the other.
LIKENESS = 0.8
# In a compressed format, the size of the file says little about the size of its table.
MAX_ROWS = 1_000_000
MAX_CELLS = 10_000_000
# A reader yields each row's place in the file, with either its cells by column name or what is wrong with it.
RawRows = Iterator[tuple[str, dict[str, Any] | str]]


class Columns:
    """The columns that a caller of `read_rows` is looking for."""

    def __init__(
        self, fields: Collection[str], aliases: Mapping[str, str], keep_faults_in: Collection[str] = ()
    ) -> None:
        self.keep_faults_in = keep_faults_in
        self._by_own_name = {_normalise(field): field for field in fields}
        by_alias = {_normalise(alias): field for alias, field in aliases.items()}
        self._by_any_name = by_alias | self._by_own_name

    def field_of(self, name: object) -> str | None:
        """Return the field that a name stands for, or None for a column of the user's own."""
        return self._by_any_name.get(_normalise(name))

    def count_fields(self, names: Iterable[object]) -> int:
        fields = {self.field_of(name) for name in names}
        return len(fields - {None})

    def match(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return what to call each column, and the faults in the header."""
        under_own_name = {self._by_own_name.get(_normalise(name)) for name in names}
        matched = []
        for name in names:
            field = self.field_of(name)
            # A field under its own name wins over one under an alias, which is then the user's own column.
            is_outranked = field in under_own_name and _normalise(name) not in self._by_own_name
            matched.append(field if field and not is_outranked else name)

        faults = []
        for field in self._by_own_name.values():
            rivals = [f"'{name}'" for name, match in zip(names, matched, strict=True) if match == field]
            if len(rivals) > 1:
                faults.append(f"more than one column stands for '{field}' ({', '.join(rivals)}); keep one")

        absent = {spelling: field for spelling, field in self._by_own_name.items() if field not in matched}
        for name in names:
            if self.field_of(name):
                continue
            written = _normalise(name)
            # A longer name, such as `reviewer` beside `review`, is more likely a column of its own.
            candidates = [spelling for spelling in absent if abs(len(spelling) - len(written)) <= 1]
            for closest in get_close_matches(written, candidates, n=1, cutoff=LIKENESS):
                faults.append(f"unknown column '{name}'. Did you mean '{absent[closest]}'? If not, rename it.")
        return matched, faults


def _normalise(name: object) -> str:
    """Drop case, spacing and punctuation. A cell that cannot be a column's name becomes empty."""
    if not isinstance(name, str) or len(name) > LONGEST_NAME:
        return ""
    return re.sub(r"[\W_]+", "", name).lower()


def check_shape(source: object, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise InputError(f"{source}: its table is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells.")
