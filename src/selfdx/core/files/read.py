"""One reader for cases, replies, rating sheets and every other table."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.files.columns import Columns, RawRows
from selfdx.core.files.grids import is_blank, read_delimited
from selfdx.core.files.objects import HUB_PREFIX as HUB_PREFIX
from selfdx.core.files.objects import is_dataset, is_json, name_objects, read_dataset, read_json, read_parquet
from selfdx.core.files.text import check_file, open_text
from selfdx.core.files.workbook import read_workbook
from selfdx.core.records import explain

# People, R, pandas and databases write these where there is no value.
_PLACEHOLDERS = {"-", "–", "—", "n/a", "na", "<na>", "nan", "none", "null"}
# The binary formats are told apart by their first four bytes, since exports often carry the wrong ending.
_SIGNATURES = {b"PK\x03\x04": "zip", b"PAR1": "parquet", b"\xd0\xcf\x11\xe0": "xls"}
# Data frames write the id 7 as 7.0 once its column has a gap.
_WHOLE_FLOAT = re.compile(r"\s*(\d+)\.0\s*")
RowModel = TypeVar("RowModel", bound=BaseModel)


class Row(NamedTuple):
    # Where the row is in its file, such as "line 7".
    place: str
    fields: dict[str, Any]


def read_rows(
    source: str | Path,
    fields: Collection[str],
    problems: list[str],
    aliases: Mapping[str, str] | None = None,
    *,
    keep_blank: bool = False,
    keep_faults_in: Collection[str] = (),
) -> Iterator[Row]:
    """Yield the rows of a table in any accepted format.

    Args:
        source: A file, or a Hugging Face dataset.
        fields: The columns to look for. A header matches whatever its letter case and spacing.
        problems: Each broken row is added here, so that the caller can add its own and refuse them all at once.
        aliases: Maps other accepted names of a column to its field.
        keep_blank: Keep blank cells, which are otherwise left out of the row.
        keep_faults_in: In these fields a spreadsheet error such as #N/A is passed on as text, and is no problem.
    """
    id_fields = [field for field in fields if field in ("id", "item") or field.endswith("_id")]
    is_empty = True
    for place, cells_or_fault in _raw_rows(str(source), Columns(fields, aliases or {}, keep_faults_in)):
        if isinstance(cells_or_fault, str):
            problems.append(f"{place}: {cells_or_fault}")
            is_empty = False
            continue
        cells = {name: value for name, value in cells_or_fault.items() if keep_blank or not is_blank(value)}
        if not cells:
            continue
        for field in id_fields:
            whole_number = _WHOLE_FLOAT.fullmatch(str(cells.get(field)))
            if whole_number:
                cells[field] = whole_number[1]
        yield Row(place, cells)
        is_empty = False
    if is_empty:
        raise InputError(f"{source}: no rows found under a header with columns such as {', '.join(fields)}.")


def _raw_rows(source: str, columns: Columns) -> RawRows:
    path = Path(source)
    kind = format_of(source)
    if kind == "dataset":
        yield from name_objects(read_dataset(source), columns)
    elif kind == "zip":
        yield from read_workbook(path, columns)
    elif kind == "parquet":
        yield from name_objects(read_parquet(path), columns)
    elif kind == "xls":
        raise InputError(f"{path}: an old or password-protected Excel file. Save it as xlsx or CSV.")
    else:
        with open_text(path) as file:
            if is_json(path, file):
                yield from name_objects(read_json(path, file, columns), columns)
            else:
                yield from read_delimited(file, columns)


def format_of(source: str | Path) -> str:
    """Return "dataset", "zip", "parquet", "xls" or "text"."""
    if is_dataset(source):
        return "dataset"
    check_file(Path(source))
    with Path(source).open("rb") as file:
        return _SIGNATURES.get(file.read(4), "text")


def read_objects(path: Path, problems: list[str]) -> Iterator[Row]:
    """Yield the outermost objects of a JSON or JSON Lines file as they are written. Other text files have none."""
    # With no fields to look for, no key is renamed and no inner list is taken for the table.
    no_columns = Columns((), {})
    with open_text(path) as file:
        if not is_json(path, file):
            return
        for place, fields_or_fault in name_objects(read_json(path, file, no_columns), no_columns):
            if isinstance(fields_or_fault, str):
                problems.append(f"{place}: {fields_or_fault}")
            else:
                yield Row(place, fields_or_fault)


def is_placeholder(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in _PLACEHOLDERS


def validate_rows(rows: Iterable[Row], model: type[RowModel], problems: list[str]) -> Iterator[tuple[str, RowModel]]:
    for row in rows:
        try:
            yield row.place, model.model_validate(row.fields)
        except ValidationError as error:
            problems += [f"{row.place}: {line}" for line in explain(error)]


def without_repeats(placed: Iterable[tuple[str, RowModel]], field: str, problems: list[str]) -> list[RowModel]:
    """Keep the first record with each value of `field`. Any later one goes to `problems`."""
    records: dict[object, RowModel] = {}
    for place, record in placed:
        name = getattr(record, field)
        if name in records:
            problems.append(f"{place}: the {field} '{name}' is used twice")
        else:
            records[name] = record
    return list(records.values())


def read_records(source: str | Path, model: type[RowModel], *, unique: str) -> list[RowModel]:
    """Read each row of a table as a `model`. No two rows may share a value of the field `unique`."""
    problems: list[str] = []
    rows = read_rows(source, model.model_fields, problems)
    records = without_repeats(validate_rows(rows, model, problems), unique, problems)
    refuse_if(problems, source)
    return records
