"""Read text and JSON from users' files, within stated limits."""

import ast
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO
from zipfile import ZipFile

import chardet

from selfdx.core.console import note_once
from selfdx.core.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_NESTING = 32
# Given every encoding that it knows, chardet often mistakes a short Windows-1252 sheet for a rarer encoding.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "gb18030", "cp949", "cp950", *(f"cp{page}" for page in range(1250, 1259))),
    "mac-roman",
)
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def check_file(path: Path, limit: int = MAX_FILE_BYTES) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if not path.is_file():
        kind = "folder" if path.is_dir() else "pipe or device"
        raise InputError(f"{path}: is a {kind}, not a file.")
    check_size(path, path.stat().st_size, limit)


def check_size(source: object, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{source}: its content is larger than the limit of {limit // 2**20:,} MiB.")


@contextmanager
def open_archive(path: Path, fault: str, advice: str) -> Iterator[ZipFile]:
    """Open a zip file that unpacks within the limit. Any error inside the block is reported as damage to the file."""
    try:
        with ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
            yield archive
    except InputError:
        raise
    # A damaged archive raises anything from KeyError to zlib.error.
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: {fault} ({cause}). {advice}") from None


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_text(path: Path, limit: int = MAX_FILE_BYTES) -> Iterator[TextIO]:
    """Open a file in the encoding that it was saved in. Every kind of line ending is read as a newline."""
    check_file(path, limit)
    encoding = chardet.detect(path.read_bytes(), max_bytes=limit, include_encodings=ENCODINGS)["encoding"]
    not_text = InputError(f"{path}: the file is damaged, or is not text. Save it again as UTF-8.")
    if encoding is None:
        raise not_text
    if not encoding.lower().startswith(("ascii", "utf")):
        note_once(f"{path} is not in UTF-8, so it was read as {encoding}.")
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeDecodeError:
        raise not_text from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    with open_text(path, limit) as file:
        return file.read()


def parse_json(text: str, *, unique_keys: bool = False) -> Any:
    """Parse JSON that comes from outside. Any fault raises a ValueError, and so does nesting that is too deep."""
    try:
        parsed = json.loads(text, object_pairs_hook=_refuse_repeated_keys if unique_keys else None)
        return _cleaned(parsed, depth=0)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_NESTING} levels deep") from None


def parse_cell(text: str) -> Any:
    """Parse a list or an object in one cell. It may be JSON, or the Python notation that pandas writes."""
    with suppress(ValueError):
        return parse_json(text)
    try:
        return _cleaned(ast.literal_eval(text.strip()), depth=0)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("the cell is not valid JSON; mend it, or save the table as JSON Lines") from None


def _refuse_repeated_keys(entries: list[tuple[str, object]]) -> dict[str, object]:
    by_key = {}
    for key, value in entries:
        if key in by_key:
            raise ValueError(f"the key {key[:40]!r} is given twice")
        by_key[key] = value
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
