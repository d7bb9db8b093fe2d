"""Bytes to text and text to JSON, within stated limits."""

import ast
import hashlib
import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from selfdx.core.errors import InputError
from selfdx.core.files.encoding import find_encoding

MAX_FILE_BYTES = 2**30
MAX_NESTING = 32
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def check_file(path: Path, limit: int = MAX_FILE_BYTES) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if not path.is_file():
        kind = "folder" if path.is_dir() else "pipe or device"
        raise InputError(f"{path}: is a {kind}, not a file.")
    check_size(path, path.stat().st_size, limit)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_size(path: Path, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{path}: its content is larger than the limit of {limit // 2**20:,} MiB.")


def open_text(path: Path, limit: int = MAX_FILE_BYTES) -> TextIO:
    """Open a file in the encoding it was saved in, with every line ending read as a newline."""
    check_file(path, limit)
    return path.open(encoding=find_encoding(path))


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    with open_text(path, limit) as file:
        return file.read()


def parse_json(text: str, *, unique_keys: bool = False) -> Any:
    """Parse JSON from outside. Every fault, too deep a nesting included, is a ValueError."""
    try:
        parsed = json.loads(text, object_pairs_hook=_refuse_repeated_keys if unique_keys else None)
        return _cleaned(parsed, depth=0)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_NESTING} levels deep") from None


def parse_cell(text: str) -> Any:
    """Parse a list or an object that stands in one cell: as JSON, or as pandas writes it, which is Python."""
    with suppress(ValueError):
        return parse_json(text)
    try:
        return _cleaned(ast.literal_eval(text.strip()), depth=0)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("the cell is not valid JSON; mend it, or save the table as JSON Lines") from None


def _refuse_repeated_keys(entries: list[tuple[str, object]]) -> dict[str, object]:
    by_key = dict(entries)
    if len(by_key) < len(entries):
        counts = Counter(key for key, _ in entries)
        repeated = max(counts, key=lambda key: counts[key])
        raise ValueError(f"the key {repeated[:40]!r} is given twice")
    return by_key


def _cleaned(value: object, depth: int) -> object:
    """Check how deep a parsed value is nested, and make all its text fit to store."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, dict):
        return {_cleaned(key, depth): _cleaned(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, depth + 1) for item in value]
    # JSON can spell half of an emoji, which UTF-8 cannot store.
    if isinstance(value, str) and not value.isascii():
        return _HALF_CHARACTER.sub("\ufffd", value)
    return value
