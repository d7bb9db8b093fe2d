"""Match the names that people give their columns to the fields of a record."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

LONGEST_NAME = 100
# Two names of about the same length must be this alike for one to count as a misspelling of the other.
LIKENESS = 0.8
# A reader yields each row's place in the file, with either its cells by column name or what is wrong with it.
RawRows = Iterator[tuple[str, dict[str, Any] | str]]


class Columns:
    def __init__(
        self, fields: Collection[str], aliases: Mapping[str, str], keep_faults_in: Collection[str] = ()
    ) -> None:
        # In these fields a spreadsheet error is handed on as text, and does not spoil its row.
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
        """Return what to call each column, and the faults among them."""
        under_own_name = {self._by_own_name.get(_normalise(name)) for name in names}
        matched = []
        for name in names:
            field = self.field_of(name)
            is_alias = _normalise(name) not in self._by_own_name
            # A field under its own name wins over one under an alias, which is then the user's own column.
            if not field or (is_alias and field in under_own_name):
                matched.append(name)
            else:
                matched.append(field)
        faults = [*self._clashes(names, matched), *self._misspellings(matched)]
        return matched, faults

    def _clashes(self, names: Sequence[str], matched: Sequence[str]) -> Iterator[str]:
        for field in self._by_own_name.values():
            if matched.count(field) > 1:
                rivals = [f"'{name}'" for name, match in zip(names, matched, strict=True) if match == field]
                yield f"more than one column stands for '{field}' ({', '.join(rivals)}); keep one"

    def _misspellings(self, matched: Sequence[str]) -> Iterator[str]:
        absent = {spelling: field for spelling, field in self._by_own_name.items() if field not in matched}
        for name in matched:
            if self.field_of(name):
                continue
            written = _normalise(name)
            # A longer name, such as `reviewer` beside `review`, is more likely a column of its own.
            candidates = [spelling for spelling in absent if abs(len(spelling) - len(written)) <= 1]
            for closest in get_close_matches(written, candidates, n=1, cutoff=LIKENESS):
                yield f"unknown column '{name}'. Did you mean '{absent[closest]}'? If not, rename it."


def _normalise(name: object) -> str:
    """Drop case, spacing and punctuation. A cell that cannot be a column's name becomes empty."""
    if not isinstance(name, str) or len(name) > LONGEST_NAME:
        return ""
    return re.sub(r"[\W_]+", "", name).lower()
