"""CSV, TSV and xlsx: find the header under any title, then name the cells."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from selfdx.core.errors import InputError
from selfdx.core.files.columns import Columns, RawRows
from selfdx.core.files.text import check_size, open_text

HEADER_WITHIN_ROWS = 30
MAX_CELL_CHARACTERS = 10_000_000
DELIMITERS = ",;\t|"
# Such text would run as a formula or lose its leading space, so it is written to CSV behind an apostrophe.
NEEDS_APOSTROPHE = re.compile(r"'*(\s*[=+\-@]| )")
_UNCALCULATED = "#UNCALCULATED"
# Excel's errors look like #REF! and #NAME? in every language, bar a few. LibreOffice also numbers some.
_FORMULA_FAULT = re.compile(rf"#[A-Z][A-Z/0_]{{1,14}}[!?]|#N/A|#N/D|#NV|#GETTING_DATA|Err:\d{{3}}|{_UNCALCULATED}")
# A row is a list of its cells, or a message that says why it could not be split into cells.
CellsOrFault = list[Any] | str


class HeaderGuess(NamedTuple):
    position: int
    known_fields: int


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # Only NaN differs from itself.
    return cell is None or cell != cell


def is_formula_fault(cell: object) -> bool:
    return isinstance(cell, str) and bool(_FORMULA_FAULT.fullmatch(cell.strip()))


def read_delimited(path: Path, columns: Columns) -> RawRows:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with open_text(path) as file:
        first_lines = list(islice(file, HEADER_WITHIN_ROWS))
        delimiter = _find_delimiter(first_lines, columns)
        # Tab-separated files are often written with no quoting, so a message may start with a bare quote.
        quoted = delimiter != "\t" or not _has_bare_quotes(path)
        rows = _split(chain(first_lines, file), delimiter, quoted)
        yield from _name_rows(rows, columns, sheet=None)


def _find_delimiter(lines: Sequence[str], columns: Columns) -> str:
    def fit(delimiter: str) -> tuple[int, int]:
        rows = list(_split(lines, delimiter))
        guess = _find_header(rows, columns)
        # Every delimiter finds a lone column's name, but only the right one splits off an empty column beside it.
        return guess.known_fields, len(rows[guess.position])

    return max(DELIMITERS, key=fit)


def _split(lines: Iterable[str], delimiter: str, quoted: bool = True) -> Iterator[CellsOrFault]:
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    # A `for` loop would end at the first broken row, and the later ones would go unreported.
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                yield f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters"
            else:
                yield "a quote is not closed, or not doubled inside a cell"
        else:
            yield [_without_apostrophe(cell) for cell in cells]


def _without_apostrophe(cell: str) -> str:
    if cell.startswith("'") and NEEDS_APOSTROPHE.match(cell, pos=1):
        return cell.removeprefix("'")
    return cell


def _has_bare_quotes(path: Path) -> bool:
    with open_text(path) as file:
        return any(isinstance(cells, str) for cells in _split(file, "\t"))


def read_workbook(path: Path, columns: Columns) -> RawRows:
    sheets = _load_sheets(path)
    known_fields = {}
    for name, rows in sheets.items():
        known_fields[name] = _find_header(rows[:HEADER_WITHIN_ROWS], columns).known_fields
    most = max(known_fields.values(), default=0)
    # A sheet with most of the best one's columns is more of the same table, and must not be passed over.
    tables = [name for name in sheets if known_fields[name] > most / 2]
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {', '.join(tables)} all hold such a table. Keep one, or join them.")
    for name in tables:
        yield from _name_rows(iter(sheets[name]), columns, sheet=name)


def _load_sheets(path: Path) -> dict[str, list[CellsOrFault]]:
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            members = zipfile.ZipFile(file).infolist()
            check_size(path, sum(member.file_size for member in members))
            # The library gives either the formulas that were typed or the results that are shown, never both.
            typed = _load_cells(file, data_only=False)
            shown = _load_cells(file, data_only=True)
    except InputError:
        raise
    # A damaged workbook raises anything from KeyError to zlib.error.
    except Exception as error:
        raise InputError(f"{path}: not a readable xlsx workbook ({error}). Save it again as xlsx.") from None

    sheets: dict[str, list[CellsOrFault]] = {}
    for name in typed:
        sheets[name] = []
        for typed_row, shown_row in zip(typed[name], shown[name], strict=True):
            values = [_cell_value(*cell) for cell in zip(typed_row, shown_row, strict=False)]
            sheets[name].append(values)
    return sheets


def _load_cells(file: BinaryIO, data_only: bool) -> dict[str, list[Any]]:
    from openpyxl import load_workbook

    rows_by_sheet = {}
    for sheet in load_workbook(file, read_only=True, data_only=data_only).worksheets:
        # Some programs record a wrong size, which would hide rows.
        sheet.reset_dimensions()
        rows_by_sheet[sheet.title] = list(sheet.iter_rows())
    return rows_by_sheet


def _cell_value(typed: Any, shown: Any) -> object:
    if isinstance(shown.value, str):
        # Excel spells a carriage return this way.
        return re.sub(r"(_x000D_|\r)\n?", "\n", shown.value)
    if shown.value is not None:
        return shown.value
    # Scripts store text that starts with = as a formula with no result, which would read as an empty cell.
    is_formula = typed.data_type == "f"
    has_no_result = shown.data_type == "n"
    return _UNCALCULATED if is_formula and has_no_result else ""


def _find_header(rows: Iterable[CellsOrFault], columns: Columns) -> HeaderGuess:
    """Find the first of the rows that name the most fields."""
    best = HeaderGuess(position=0, known_fields=0)
    for position, cells in enumerate(rows):
        known_fields = 0 if isinstance(cells, str) else columns.count_fields(cells)
        if known_fields > best.known_fields:
            best = HeaderGuess(position, known_fields)
    return best


def _name_rows(rows: Iterator[CellsOrFault], columns: Columns, sheet: str | None) -> RawRows:
    first_rows = list(islice(rows, HEADER_WITHIN_ROWS))
    guess = _find_header(first_rows, columns)
    if not guess.known_fields:
        return
    header_cells = first_rows[guess.position]
    header_number = guess.position + 1
    label = f"sheet {sheet}, row" if sheet else "row"

    header, faults = columns.match([str(cell).strip() for cell in header_cells])
    for fault in faults:
        yield f"{label} {header_number}", fault

    fields = {name for name in header if columns.field_of(name) == name and name not in columns.keep_faults_in}
    below_header = chain(first_rows[header_number:], rows)
    for number, cells in enumerate(below_header, header_number + 1):
        place = f"{label} {number}"
        if isinstance(cells, str):
            yield place, cells
        elif cells != header_cells and not _all_blank(cells):
            fitted = _fit_to_width(cells, len(header)) if sheet else cells
            yield place, _name_cells(header, fitted, fields)


def _all_blank(cells: Iterable[object]) -> bool:
    return all(is_blank(cell) for cell in cells)


def _fit_to_width(cells: list[Any], width: int) -> list[Any]:
    """A workbook stores no empty cells at a row's end, and may have jottings beside its table."""
    padding = [""] * (width - len(cells))
    return cells[:width] + padding


def _name_cells(header: Sequence[str], cells: Sequence[object], fields: set[str]) -> dict[str, Any] | str:
    """Return a row's cells by column name, or what is wrong with the row."""
    surplus = cells[len(header) :]
    if surplus and not _all_blank(surplus):
        return "more cells than the header has; quote text that holds the separator"
    row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    for name, cell in row.items():
        if name in fields and is_formula_fault(cell):
            return f"{name}: a formula that gave no value ({cell}); format the cell as text and type it again"
    return row
