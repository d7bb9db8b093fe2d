"""What the cells of a table of replies mean: text, no value, an error or no error."""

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


def why_no_reply(cell: object) -> str:
    if is_blank(cell):
        return "the reply's cell is empty"
    if is_formula_fault(cell):
        return f"the reply's cell holds the spreadsheet error {cell}"
    return f"the reply's cell holds {str(cell).strip()[:40]!r}, which stands for no value"


def reply_text(cell: Any) -> Any:
    """Null and NaN stand for no reply. A reply of digits alone may arrive as a number."""
    if isinstance(cell, str):
        return cell
    if is_blank(cell):
        return None
    return str(cell) if type(cell) in (int, float) else cell


def error_text(cell: object) -> str | None:
    """Put an error into words, or give None if the cell says that there was none."""
    if isinstance(cell, dict | list):
        return _text_of_error_object(cell)
    text = str(cell).strip()
    if has_no_value(cell) or text.lower().removesuffix(".") in _NO_ERROR:
        return None
    if text.lower() in _TRUE:
        return "the file marks the request as failed"
    return text[:LONGEST_ERROR]


def _text_of_error_object(error: dict[str, object] | list[object]) -> str | None:
    # Parquet gives every row the object's keys, with no values where nothing went wrong.
    values = error.values() if isinstance(error, dict) else error
    if not any(error_text(value) for value in values):
        return None
    if isinstance(error, dict) and error.get("message"):
        code = error.get("code")
        text = f"{code}: {error['message']}" if code else str(error["message"])
    else:
        text = json.dumps(error, ensure_ascii=False, default=str)
    return text[:LONGEST_ERROR]
