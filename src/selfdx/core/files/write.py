"""Writers that replace a file in one step, so that a crash leaves the old one whole."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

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
    """Write a table for people to edit. No cell in it can run as a formula.

    Args:
        path: Its ending chooses the format: .xlsx, .csv or .tsv.
        header: The names of the columns.
        rows: The cells of each row.
        guide: Instructions for the reader. A workbook holds them on a second sheet, and the other formats omit them.
    """
    ending = path.suffix.lower()
    if ending == ".xlsx":
        _write_workbook(path, [header, *rows], guide)
    elif ending in (".csv", ".tsv"):
        _write_delimited(path, [header, *rows], "\t" if ending == ".tsv" else ",")
    else:
        raise InputError(f"{path}: a sheet's name must end in .xlsx, .csv or .tsv.")


def _write_delimited(path: Path, table: Sequence[Sequence[object]], delimiter: str) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        for row in table:
            texts = [_UNSTORABLE.sub("", "" if cell is None else str(cell)) for cell in row]
            for column, cell in enumerate(row):
                if isinstance(cell, str) and NEEDS_APOSTROPHE.match(texts[column]):
                    texts[column] = f"'{texts[column]}"
            writer.writerow(texts)


def _write_workbook(path: Path, table: Sequence[Sequence[object]], guide: str) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    book = Workbook()
    book.active.title = "rows"
    book.active.freeze_panes = "A2"
    sheets = [(book.active, table)]
    if guide:
        sheets.append((book.create_sheet("guide"), [[line] for line in guide.splitlines()]))

    for sheet, rows in sheets:
        for row in rows:
            # openpyxl would cut a longer cell short, and say nothing.
            if any(len(str(cell)) > MAX_XLSX_CELL for cell in row):
                raise InputError(f"{path}: an xlsx cell holds at most {MAX_XLSX_CELL:,} characters. Write a .csv file.")
            sheet.append([_UNSTORABLE.sub("", cell) if isinstance(cell, str) else cell for cell in row])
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
    with replacing(path) as draft:
        book.save(draft)
