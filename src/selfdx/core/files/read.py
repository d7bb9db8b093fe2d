"""One reader for cases, replies, rating sheets and every other table."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.files.columns import Columns, RawRows
from selfdx.core.files.grids import is_blank, read_delimited, read_workbook
from selfdx.core.files.objects import HUB_PREFIX as HUB_PREFIX
from selfdx.core.files.objects import is_dataset, name_objects, read_dataset, read_json, read_parquet
from selfdx.core.files.text import check_file, open_text
from selfdx.core.records import explain

# People, R, pandas and databases write these where there is no value.
_PLACEHOLDERS = {"-", "–", "—", "n/a", "na", "<na>", "nan", "none", "null"}
# The binary formats are told apart by their first four bytes.
_XLSX_SIGNATURE = b"PK\x03\x04"
_PARQUET_SIGNATURE = b"PAR1"
_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"
# A table in JSON starts with an object or a list of objects, while a CSV's title may start with "[Draft]".
_JSON_START = re.compile(r"\{|\[\s*(\{|\]|$)")
RowModel = TypeVar("RowModel", bound=BaseModel)


class Row(NamedTuple):
    place: str
    # Blank cells are left out.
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
    """Yield a table's rows, with headers matched to `fields` whatever their case or spacing.

    Broken rows go to `problems`, so that the caller can add its own and refuse them all at once.
    A spreadsheet error such as #N/A breaks its row, except in the fields of `keep_faults_in`.
    """
    id_fields = [field for field in fields if field in ("id", "item") or field.endswith("_id")]
    is_empty = True
    for place, cells_or_fault in _find_rows(str(source), Columns(fields, aliases or {}, keep_faults_in)):
        if isinstance(cells_or_fault, str):
            problems.append(f"{place}: {cells_or_fault}")
            is_empty = False
            continue
        cells = {name: value for name, value in cells_or_fault.items() if keep_blank or not is_blank(value)}
        if not cells:
            continue
        for field in id_fields:
            if field in cells:
                cells[field] = _without_point_zero(cells[field])
        yield Row(place, cells)
        is_empty = False
    if is_empty:
        raise InputError(f"{source}: no rows found under a header with columns such as {', '.join(fields)}.")


def read_objects(path: Path, problems: list[str]) -> Iterator[Row]:
    """Yield the outermost objects of a JSON or JSON Lines file as they are written. Any other file has none."""
    if not path.is_file() or _signature(path) in (_XLSX_SIGNATURE, _PARQUET_SIGNATURE, _OLD_EXCEL_SIGNATURE):
        return
    opening = _opening_lines(path)
    if not opening or not _is_json(path, opening):
        return
    # With no fields to look for, no key is renamed and no inner list is taken for the table.
    no_columns = Columns((), {})
    for place, fields_or_fault in name_objects(read_json(path, opening, no_columns), no_columns):
        if isinstance(fields_or_fault, str):
            problems.append(f"{place}: {fields_or_fault}")
        else:
            yield Row(place, fields_or_fault)


def _without_point_zero(value: object) -> object:
    """Data frames write the id 7 as 7.0 once its column has a gap."""
    if not isinstance(value, str | float):
        return value
    match = re.fullmatch(r"\s*(?P<digits>\d+)\.0\s*", str(value))
    return match["digits"] if match else value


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


def read_records(
    source: str | Path, model: type[RowModel], aliases: Mapping[str, str] | None = None, *, unique: str | None = None
) -> list[RowModel]:
    """Read a table whose rows need no check beyond their own model's, and that no two share the field `unique`."""
    problems: list[str] = []
    rows = read_rows(source, model.model_fields, problems, aliases)
    placed = validate_rows(rows, model, problems)
    records = without_repeats(placed, unique, problems) if unique else [record for _, record in placed]
    refuse_if(problems, source)
    return records


def _find_rows(source: str, columns: Columns) -> RawRows:
    if is_dataset(source):
        return name_objects(read_dataset(source), columns)
    path = Path(source)
    check_file(path)
    signature = _signature(path)
    # The content decides, since exports often carry the wrong ending.
    if signature == _XLSX_SIGNATURE:
        return read_workbook(path, columns)
    if signature == _PARQUET_SIGNATURE:
        return name_objects(read_parquet(path), columns)
    if signature == _OLD_EXCEL_SIGNATURE:
        raise InputError(f"{path}: an old or password-protected Excel file. Save it as xlsx or CSV.")
    opening = _opening_lines(path)
    if not opening:
        raise InputError(f"{path}: no rows found; the file is empty.")
    if _is_json(path, opening):
        return name_objects(read_json(path, opening, columns), columns)
    return read_delimited(path, columns)


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _is_json(path: Path, opening: list[str]) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") or bool(_JSON_START.match(opening[0]))


def _opening_lines(path: Path) -> list[str]:
    """Return the first two lines that are not empty, without the space around them."""
    opening = []
    with open_text(path) as file:
        for line in file:
            if line.strip():
                opening.append(line.strip())
            if len(opening) == 2:
                break
    return opening
