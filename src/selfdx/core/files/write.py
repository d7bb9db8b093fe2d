"""Writers that replace a file in one step, so that a crash leaves the old one whole."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from selfdx.core.errors import InputError
from selfdx.core.files.grids import NEEDS_APOSTROPHE

NARROWEST_COLUMN = 12
WIDEST_COLUMN = 60
MAX_XLSX_CELL = 32_767
# A workbook cannot hold these control characters.
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_jsonl(path: Path, rows: Iterable[BaseModel | Mapping[str, object]]) -> None:
    """Write one row a line. A model's fields that hold their default are left out."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        for row in rows:
            fields = row.model_dump(mode="json", exclude_defaults=True) if isinstance(row, BaseModel) else row
            file.write(json.dumps(fields, ensure_ascii=False) + "\n")


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], guide: str = "") -> None:
    """Write xlsx, CSV or TSV in which no cell can run as a formula. In xlsx, `guide` gets its own sheet."""
    ending = path.suffix.lower()
    if ending not in (".xlsx", ".csv", ".tsv"):
        raise InputError(f"{path}: a sheet's name must end in .xlsx, .csv or .tsv.")
    table = [_storable(row) for row in [header, *rows]]
    if ending == ".xlsx":
        _check_cell_lengths(path, table)
    with replacing(path) as draft:
        if ending == ".xlsx":
            _write_workbook(draft, table, guide)
        else:
            _write_delimited(draft, table, delimiter="\t" if ending == ".tsv" else ",")


def _storable(row: Sequence[object]) -> list[object]:
    cells: list[object] = []
    for cell in row:
        cells.append(_UNSTORABLE.sub("", cell) if isinstance(cell, str) else cell)
    return cells


def _check_cell_lengths(path: Path, table: Sequence[Sequence[object]]) -> None:
    """The workbook library would cut a cell that is too long short, and say nothing."""
    for row in table:
        if any(len(str(cell)) > MAX_XLSX_CELL for cell in row):
            raise InputError(f"{path}: an xlsx cell holds at most {MAX_XLSX_CELL:,} characters. Write a .csv instead.")


def _write_delimited(path: Path, table: Sequence[Sequence[object]], delimiter: str) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        for row in table:
            writer.writerow([_kept_as_text(cell) for cell in row])


def _kept_as_text(cell: object) -> object:
    if isinstance(cell, str) and NEEDS_APOSTROPHE.match(cell):
        return f"'{cell}"
    return cell


def _write_workbook(path: Path, table: Sequence[Sequence[object]], guide: str) -> None:
    from openpyxl import Workbook

    book = Workbook()
    book.active.title = "rows"
    book.active.freeze_panes = "A2"
    _fill_sheet(book.active, table)
    if guide:
        guide_rows = [_storable([line]) for line in guide.splitlines()]
        _fill_sheet(book.create_sheet("guide"), guide_rows)
    book.save(path)


def _fill_sheet(sheet: Any, table: Sequence[Sequence[object]]) -> None:
    from openpyxl.styles import Alignment, Font

    for row in table:
        sheet.append(row)
    for column in sheet.columns:
        heading = column[0]
        heading.font = Font(bold=True)
        longest = max(len(str(cell.value or "")) for cell in column)
        width = min(max(longest + 2, NARROWEST_COLUMN), WIDEST_COLUMN)
        sheet.column_dimensions[heading.column_letter].width = width
        for cell in column:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if cell.value and isinstance(cell.value, str):
                cell.data_type = "s"
                # The prefix keeps it text even after someone edits the cell.
                cell.quotePrefix = True
