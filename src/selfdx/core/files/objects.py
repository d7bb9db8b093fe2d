"""JSON, JSON Lines, Parquet and Hugging Face datasets: tables whose rows carry their own names."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from selfdx.core.errors import InputError
from selfdx.core.files.columns import Columns, RawRows
from selfdx.core.files.text import check_size, open_text, parse_json, read_text

HUB_PREFIX = "hf:"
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


def read_json(path: Path, opening: list[str], columns: Columns) -> PlacedValues:
    """Read one document, or one object a line; `opening` is the first two lines that are not empty."""
    first_line, *later_lines = opening
    if first_line.startswith("[") or first_line == "{":
        return _read_document(path, columns)
    if path.suffix.lower() == ".jsonl" or (later_lines and _is_whole_object(first_line)):
        return _read_lines(path)
    return _read_document(path, columns)


def _is_whole_object(line: str) -> bool:
    try:
        return isinstance(parse_json(line), dict)
    except ValueError:
        return False


def _read_lines(path: Path) -> PlacedValues:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            # Joined files carry a byte order mark in the middle.
            text = line.lstrip("\ufeff").strip()
            if not text:
                continue
            try:
                yield f"line {number}", parse_json(text, unique_keys=True)
            except ValueError as error:
                yield f"line {number}", error


def _read_document(path: Path, columns: Columns) -> PlacedValues:
    try:
        document = parse_json(read_text(path), unique_keys=True)
    except ValueError as error:
        line = f"line {error.lineno}: " if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{path}: {line}{_describe(error)}.") from None
    if isinstance(document, list):
        return _numbered(document)
    tables = _keys_of_tables(document, columns) if isinstance(document, dict) else []
    if len(tables) > 1:
        raise InputError(f"{path}: the lists {', '.join(tables)} all hold such rows. Keep one, or join them.")
    rows = document[tables[0]] if tables else [document]
    return _numbered(rows)


def _keys_of_tables(document: dict[str, object], columns: Columns) -> list[str]:
    """An object is one row, unless it wraps a list whose items look more like rows than it does."""
    own_fields = columns.count_fields(document)
    keys = []
    for key, value in document.items():
        if not (isinstance(value, list) and value):
            continue
        first_row = value[0]
        if isinstance(first_row, dict) and columns.count_fields(first_row) > own_fields:
            keys.append(key)
    return keys


def read_parquet(path: Path) -> PlacedValues:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            unpacked_size = 0
            for group in range(file.num_row_groups):
                unpacked_size += file.metadata.row_group(group).total_byte_size
            check_size(path, unpacked_size)
            return _numbered(file.read().to_pylist())
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None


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
        loaded = datasets.load_from_disk(name) if _is_saved_dataset(name) else datasets.load_dataset(name)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"{source}: the dataset cannot be loaded ({error}).") from None
    if isinstance(loaded, dict):
        splits = list(loaded)
        if not split and len(splits) == 1:
            split = splits[0]
        if split not in splits:
            raise InputError(f"{source}: name a split, as in {HUB_PREFIX}{name}#SPLIT. It has: {', '.join(splits)}.")
        loaded = loaded[split]
    return _numbered(_with_label_names(loaded))


def _with_label_names(dataset: Any) -> Iterator[dict[str, object]]:
    """A dataset stores each class label as a position in a list of names."""
    label_names = {}
    for column, feature in dataset.features.items():
        if hasattr(feature, "int2str"):
            label_names[column] = dict(enumerate(feature.names))
    for row in dataset:
        for column, names in label_names.items():
            row[column] = names.get(row[column])
        yield row
