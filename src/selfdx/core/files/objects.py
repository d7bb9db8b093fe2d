"""Read tables whose rows carry their own names: JSON, JSON Lines, Parquet and Hugging Face datasets."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from selfdx.core.errors import InputError
from selfdx.core.files.columns import Columns, RawRows, check_shape
from selfdx.core.files.text import check_size, parse_json

HUB_PREFIX = "hf:"
PARQUET_BATCH_ROWS = 256
# A table in JSON starts with an object or a list of objects, while a CSV's title may start with "[Draft]".
_JSON_START = re.compile(r"\{|\[\s*(\{|\]|$)")
# Each value comes with its place in the file. A line that could not be parsed gives the error that says why.
PlacedValues = Iterable[tuple[str, object]]


def name_objects(values: PlacedValues, columns: Columns) -> RawRows:
    # Most rows have the same keys, so each set of keys is matched, and its faults reported, only once.
    names_by_keys: dict[tuple[str, ...], list[str]] = {}
    for place, value in values:
        if isinstance(value, dict):
            keys = tuple(value)
            if keys not in names_by_keys:
                names, faults = columns.match(keys)
                names_by_keys[keys] = names
                for fault in faults:
                    yield place, fault
            yield place, dict(zip(names_by_keys[keys], value.values(), strict=True))
        elif isinstance(value, ValueError):
            yield place, _describe(value)
        else:
            yield place, "not an object with named fields"


def _describe(error: ValueError) -> str:
    return f"not valid JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else str(error)


def _numbered(values: Iterable[object]) -> PlacedValues:
    for number, value in enumerate(values, 1):
        yield f"record {number}", value


def _opening_lines(file: TextIO) -> list[str]:
    """Return the first two lines that are not empty, and rewind the file."""
    opening = list(islice(filter(None, map(str.strip, file)), 2))
    file.seek(0)
    return opening


def is_json(path: Path, file: TextIO) -> bool:
    opening = _opening_lines(file)
    if not opening:
        raise InputError(f"{path}: no rows found; the file is empty.")
    return path.suffix.lower() in (".json", ".jsonl") or bool(_JSON_START.match(opening[0]))


def read_json(path: Path, file: TextIO, columns: Columns) -> PlacedValues:
    """Read a file that holds either one JSON document or one object on each line."""
    first_line, *later_lines = _opening_lines(file)
    has_lines = path.suffix.lower() == ".jsonl" and first_line != "{" and not first_line.startswith("[")
    if later_lines and not has_lines:
        with suppress(ValueError):
            has_lines = isinstance(parse_json(first_line), dict)
    if not has_lines:
        yield from _numbered(_rows_of_document(path, file.read(), columns))
        return
    for number, line in enumerate(file, 1):
        # Files that were joined together carry a byte order mark in the middle.
        text = line.lstrip("\ufeff").strip()
        if not text:
            continue
        try:
            yield f"line {number}", parse_json(text, unique_keys=True)
        except ValueError as error:
            yield f"line {number}", error


def _rows_of_document(path: Path, text: str, columns: Columns) -> list[object]:
    try:
        document = parse_json(text, unique_keys=True)
    except ValueError as error:
        line = f"line {error.lineno}: " if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{path}: {line}{_describe(error)}.") from None
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]

    # An object is one row, unless it wraps a list whose items look more like rows than it does.
    tables = {}
    own_fields = columns.count_fields(document)
    for key, value in document.items():
        first_row = value[0] if isinstance(value, list) and value else None
        if isinstance(first_row, dict) and columns.count_fields(first_row) > own_fields:
            tables[key] = value
    if len(tables) > 1:
        raise InputError(f"{path}: the lists {', '.join(tables)} all hold such rows. Keep one, or join them.")
    return next(iter(tables.values()), [document])


def read_parquet(path: Path) -> PlacedValues:
    import pyarrow.parquet

    try:
        _check_parquet(path)
        with pyarrow.parquet.ParquetFile(path) as file:
            return _numbered(file.read().to_pylist())
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None


def _check_parquet(path: Path) -> None:
    """Parquet stores a repeated value once, so a small file can unpack to gigabytes. Measure it without unpacking."""
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    chunks = []
    for group in range(metadata.num_row_groups):
        chunks += [metadata.row_group(group).column(column) for column in range(metadata.num_columns)]
    check_shape(path, metadata.num_rows, sum(chunk.num_values for chunk in chunks))
    check_size(path, sum(chunk.total_uncompressed_size for chunk in chunks))

    size = 0
    with_repeats = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    with pyarrow.parquet.ParquetFile(path, read_dictionary=with_repeats) as file:
        for group in range(metadata.num_row_groups):
            for batch in file.iter_batches(PARQUET_BATCH_ROWS, row_groups=[group]):
                size += sum(_unpacked_bytes(column) for column in batch.columns)
                check_size(path, size)


def _unpacked_bytes(array: Any) -> int:
    from pyarrow import compute, types

    if types.is_dictionary(array.type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return int(compute.sum(lengths).as_py() or 0)
    if types.is_struct(array.type):
        return sum(_unpacked_bytes(field) for field in array.flatten())
    if types.is_nested(array.type):
        return _unpacked_bytes(array.values)
    return int(array.nbytes)


def is_dataset(source: str | Path) -> bool:
    name, _, _ = str(source).partition("#")
    return name.startswith(HUB_PREFIX) or _is_saved_dataset(name)


def _is_saved_dataset(folder: str) -> bool:
    return Path(folder, "state.json").is_file() or Path(folder, "dataset_dict.json").is_file()


def read_dataset(source: str) -> PlacedValues:
    import datasets

    # Otherwise even a local folder is reported to a download counter on the web.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    name, _, split = source.removeprefix(HUB_PREFIX).partition("#")
    try:
        # The library unpacks a folder's Parquet files into its cache before it can tell their size.
        for path in Path(name).rglob("*.parquet"):
            _check_parquet(path)
        dataset = datasets.load_from_disk(name) if _is_saved_dataset(name) else datasets.load_dataset(name)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"{source}: the dataset cannot be loaded ({error}).") from None
    if isinstance(dataset, dict):
        splits = list(dataset)
        if not split and len(splits) == 1:
            split = splits[0]
        if split not in splits:
            raise InputError(f"{source}: name a split, as in {HUB_PREFIX}{name}#SPLIT. It has: {', '.join(splits)}.")
        dataset = dataset[split]
    check_shape(source, dataset.num_rows, dataset.num_rows * dataset.num_columns)
    check_size(source, dataset.data.nbytes)

    rows = dataset.to_list()
    for column, feature in dataset.features.items():
        # A dataset stores each class label as a position in a list of names.
        if isinstance(feature, datasets.ClassLabel):
            names = dict(enumerate(feature.names))
            for row in rows:
                row[column] = names.get(row[column])
    return _numbered(rows)
