"""The one reader of users' tables, and writers that never leave half a file."""

from selfdx.core.files.read import Row, read_records, read_rows, validate_rows, without_repeats
from selfdx.core.files.text import file_hash, parse_cell, parse_json, read_text
from selfdx.core.files.write import write_json, write_jsonl, write_sheet, write_text

__all__ = [
    "Row",
    "file_hash",
    "parse_cell",
    "parse_json",
    "read_records",
    "read_rows",
    "read_text",
    "validate_rows",
    "without_repeats",
    "write_json",
    "write_jsonl",
    "write_sheet",
    "write_text",
]
