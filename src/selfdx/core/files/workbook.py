"""Read xlsx workbooks, at a cost that depends on their filled cells alone."""

import re
import warnings
from bisect import bisect_right
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from selfdx.core.errors import InputError
from selfdx.core.files.columns import Columns, RawRows, check_shape
from selfdx.core.files.grids import HEADER_WITHIN_ROWS, UNCALCULATED, GridRow, find_header, name_rows
from selfdx.core.files.text import check_size, open_archive

# A filled cell takes two to four elements, and an empty cell with formatting takes one.
MAX_XML_ELEMENTS = 2_000_000
# The values of a sheet's filled cells, by row number and then by column number.
Cells = dict[int, dict[int, object]]


def read_workbook(path: Path, columns: Columns) -> RawRows:
    from openpyxl import load_workbook

    with open_archive(path, "not a readable xlsx workbook", "Save it again as xlsx.") as archive:
        _check_elements(path, archive)
        # openpyxl warns of every feature of Excel's that it does not know.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = load_workbook(file, read_only=True)
            sheets = {sheet.title: _rows_of(path, sheet) for sheet in book.worksheets}

    known_fields = {name: find_header(rows, columns)[1] for name, rows in sheets.items()}
    # A sheet with most of the best one's columns is more of the same table, and must not be passed over.
    tables = [name for name in sheets if known_fields[name] > max(known_fields.values()) / 2]
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tables)} all hold such a table. Keep one, or join them.")
    for name in tables:
        yield from name_rows(iter(sheets[name]), columns)


def _check_elements(path: Path, archive: ZipFile) -> None:
    """Counting the XML's elements is hundreds of times quicker than parsing them."""
    elements = 0
    for name in archive.namelist():
        with archive.open(name) as member:
            while name.endswith(".xml") and (chunk := member.read(2**20)):
                elements += chunk.count(b"<") - chunk.count(b"</")
                if elements > MAX_XML_ELEMENTS:
                    raise InputError(
                        f"{path}: over the limit of {MAX_XML_ELEMENTS:,} XML elements in a workbook, where "
                        "formatted empty cells count too. Save the table as CSV."
                    )


def _rows_of(path: Path, sheet: Any) -> list[GridRow]:
    cells, merged_ranges = _filled_cells(sheet)
    numbers = sorted(cells)
    # A column with nothing near the top has no header, so it holds only jottings beside the table.
    used_columns = sorted({column for number in numbers[:HEADER_WITHIN_ROWS] for column in cells[number]})
    check_shape(path, len(numbers), len(numbers) * len(used_columns))

    # Excel keeps a merged cell's value in its first row, and shows it beside them all.
    for merged in merged_ranges:
        value = cells.get(merged.min_row, {}).get(merged.min_col, "")
        if merged.min_col in used_columns:
            for number in numbers[bisect_right(numbers, merged.min_row) : bisect_right(numbers, merged.max_row)]:
                cells[number][merged.min_col] = value

    rows: list[GridRow] = []
    characters = 0
    for number in numbers:
        values = [cells[number].get(column, "") for column in used_columns]
        rows.append((f"sheet {sheet.title}, row {number}", values))
        # A workbook stores a repeated text only once.
        characters += sum(len(value) for value in values if isinstance(value, str))
    check_size(path, characters)
    return rows


def _filled_cells(sheet: Any) -> tuple[Cells, list[Any]]:
    """Return a sheet's values and merged ranges.

    openpyxl's public readers make an object for every empty cell in a row or a merged range, which can take gigabytes.
    The parser beneath them yields only the cells that the file stores.
    """
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> Any:
            cell = super().parse_cell(element)
            # Scripts store text that starts with = as a formula with no result, which would read as an empty cell.
            if cell["value"] is None and cell["data_type"] == "n" and element.find(FORMULA_TAG) is not None:
                cell["value"] = UNCALCULATED
            return cell

    cells: Cells = {}
    book = sheet.parent
    with sheet._get_source() as source:
        parser = Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        for number, row in parser.parse():
            for cell in row:
                value = cell["value"]
                if isinstance(value, str) and ("\r" in value or "_x000D_" in value):
                    # Excel spells a carriage return this way.
                    value = re.sub(r"(_x000D_|\r)\n?", "\n", value)
                if value not in (None, ""):
                    cells.setdefault(number, {})[cell["column"]] = value
    return cells, parser.merged_cells.mergeCell if parser.merged_cells else []
