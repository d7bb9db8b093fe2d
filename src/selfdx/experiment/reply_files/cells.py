"""Tell whether a cell in a table of replies holds text, an error or nothing."""

import json
import re
from typing import Any

from selfdx.core.files.grids import is_blank, is_formula_fault
from selfdx.core.files.read import is_placeholder

LONGEST_ERROR = 500
# Beside the usual placeholders, these are what databases, statistics packages and programs write for no value.
_NO_VALUE = {"n.a.", "#na", "#n/a n/a", "-nan", "nat", "nil", "undefined", "\\n", "missing", "empty", "blank"}
# Such a word may stand in brackets or quotes, as in `(null)`. The last three characters are invisible.
_AROUND_A_WORD = " \t\r\n()[]{}<>\"'\u00a0\u200b\ufeff"
_ONLY_A_MARK = re.compile(r"[-–—_]*|[.?]")
# A spreadsheet saves FALSE in the language of its user.
_FALSE = {"false", "f", "falsch", "faux", "falso", "onwaar", "no", "n", "0", "0.0"}
_NO_ERROR = _FALSE | {"ok", "success", "no error", "no errors", "no_error"}
_TRUE = {"true", "t", "yes", "y", "1", "1.0"}


def has_no_value(cell: object) -> bool:
    if is_blank(cell):
        return True
    if not isinstance(cell, str):
        return False
    word = cell.strip(_AROUND_A_WORD).lower()
    return is_placeholder(word) or word in _NO_VALUE or is_formula_fault(cell) or bool(_ONLY_A_MARK.fullmatch(word))


def reply_text(cell: Any) -> Any:
    """Null and NaN stand for no reply. A reply of digits alone may arrive as a number."""
    if isinstance(cell, str):
        return cell
    if is_blank(cell):
        return None
    return str(cell) if type(cell) in (int, float) else cell


def error_text(cell: object) -> str | None:
    """Put an error into words, or return None if the cell says that there was none."""
    if isinstance(cell, dict | list):
        # Parquet gives every row the object's keys, with no values where nothing went wrong.
        if not any(map(error_text, cell.values() if isinstance(cell, dict) else cell)):
            return None
        text = json.dumps(cell, ensure_ascii=False, default=str)
        if isinstance(cell, dict) and cell.get("message"):
            text = f"{cell['code']}: {cell['message']}" if cell.get("code") else str(cell["message"])
        return text[:LONGEST_ERROR]
    text = str(cell).strip()
    if has_no_value(cell) or text.lower().removesuffix(".") in _NO_ERROR:
        return None
    return "the file marks the request as failed" if text.lower() in _TRUE else text[:LONGEST_ERROR]
