"""Read CSV and TSV, and find the header of any table that is a grid of cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from selfdx.core.files.columns import Columns, RawRows

HEADER_WITHIN_ROWS = 30
MAX_CELL_CHARACTERS = 10_000_000
DELIMITERS = ",;\t|"
# Such text would run as a formula or lose its leading space, so it is written to CSV behind an apostrophe.
NEEDS_APOSTROPHE = re.compile(r"'*(\s*[=+\-@]| )")
UNCALCULATED = "#UNCALCULATED"
# In nearly every language, Excel's errors look like #REF! and #NAME?. LibreOffice also numbers some.
_FORMULA_FAULT = re.compile(rf"#[A-Z][A-Z/0_]{{1,14}}[!?]|#N/A|#N/D|#NV|#GETTING_DATA|Err:\d{{3}}|{UNCALCULATED}")
# A row is its place in the file, with either its cells or the reason why it could not be split into cells.
GridRow = tuple[str, list[Any] | str]


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # Only NaN differs from itself.
    return cell is None or cell != cell


def is_formula_fault(cell: object) -> bool:
    return isinstance(cell, str) and bool(_FORMULA_FAULT.fullmatch(cell.strip()))


def read_delimited(file: TextIO, columns: Columns) -> RawRows:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    first_lines = list(islice(file, HEADER_WITHIN_ROWS))

    def fit(delimiter: str) -> tuple[int, int]:
        rows = list(_split(first_lines, delimiter))
        position, known_fields = find_header(rows, columns)
        # Every delimiter finds a lone column's name, but only the right one splits off an empty column beside it.
        return known_fields, len(rows[position][1])

    delimiter = max(DELIMITERS, key=fit)
    file.seek(0)
    # Tab-separated files are often written with no quoting, so a message may start with a bare quote.
    has_bare_quotes = delimiter == "\t" and any(isinstance(cells, str) for _, cells in _split(file, delimiter))
    file.seek(0)
    return name_rows(_split(file, delimiter, quoted=not has_bare_quotes), columns)


def _split(lines: Iterable[str], delimiter: str, quoted: bool = True) -> Iterator[GridRow]:
    quote = '"' if quoted else None
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)
    number = 0
    # A `for` loop over the reader would end at the first broken row, and the later ones would go unreported.
    while True:
        number += 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                yield f"row {number}", f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters"
            else:
                yield f"row {number}", "a quote is not closed, or not doubled inside a cell"
            continue
        for column, cell in enumerate(cells):
            is_guarded = cell.startswith("'") and NEEDS_APOSTROPHE.match(cell, pos=1)
            # Exports from fixed-width fields pad their text with NUL characters.
            cells[column] = (cell[1:] if is_guarded else cell).rstrip("\0")
        yield f"row {number}", cells


def find_header(rows: Sequence[GridRow], columns: Columns) -> tuple[int, int]:
    """Return the position of the first row that names the most fields, and how many it names."""
    counts = [0 if isinstance(cells, str) else columns.count_fields(cells) for _, cells in rows[:HEADER_WITHIN_ROWS]]
    most = max(counts, default=0)
    return counts.index(most) if counts else 0, most


def name_rows(rows: Iterator[GridRow], columns: Columns) -> RawRows:
    """Find the header under any title, and yield each row below it by column name."""
    first_rows = list(islice(rows, HEADER_WITHIN_ROWS))
    position, known_fields = find_header(first_rows, columns)
    if not known_fields:
        return
    header_place, header_cells = first_rows[position]
    header, faults = columns.match([str(cell).strip() for cell in header_cells])
    for fault in faults:
        yield header_place, fault

    checked = [name for name in header if columns.field_of(name) == name and name not in columns.keep_faults_in]
    for place, cells in chain(first_rows[position + 1 :], rows):
        if isinstance(cells, str):
            yield place, cells
            continue
        if cells == header_cells or all(map(is_blank, cells)):
            continue
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        broken = next((name for name in checked if is_formula_fault(row.get(name))), None)
        if not all(map(is_blank, cells[len(header) :])):
            yield place, "more cells than the header has; quote text that holds the separator"
        elif broken:
            advice = "format the cell as text and retype it"
            yield place, f"{broken}: a formula that gave no value ({row[broken]}); {advice}"
        else:
            yield place, row
