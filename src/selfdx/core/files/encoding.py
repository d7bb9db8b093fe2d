"""Find which of the accepted encodings a file was saved in."""

import codecs
import io
import math
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from selfdx.core.console import note_once
from selfdx.core.errors import InputError

UTF_16_WITHOUT_MARK = ["utf_16_le", "utf_16_be"]
ENCODINGS = ["utf_8", "utf_16", "utf_32", *UTF_16_WITHOUT_MARK, "cp1252"]
OPENING_CHARACTERS = 2048


def find_encoding(path: Path) -> str:
    """Return the encoding to open a file in. A damaged or binary file is refused."""
    content = path.read_bytes()
    for reading in _readings(content):
        if _is_garbled(reading):
            continue
        if reading.encoding == "cp1252":
            note_once(f"{path}: not UTF-8, so read as Windows-1252.")
        # Python drops a UTF-8 byte order mark only under this name.
        return "utf-8-sig" if reading.encoding == "utf_8" else reading.encoding
    line = _damaged_line(content)
    raise InputError(f"{path}: line {line}: not text in UTF-8, UTF-16 or Windows-1252. Save it again as UTF-8.")


def _readings(content: bytes) -> Iterator[CharsetMatch]:
    """Yield each way in which the bytes can be decoded, the likeliest first."""
    # By default the library rejects text that looks untidy, as a short table full of punctuation does.
    for match in from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False):
        yield match
        # The library groups readings by their hash, which Windows-1252 and UTF-16 can share with different text.
        yield from match.submatch


def _is_garbled(reading: CharsetMatch) -> bool:
    """Nearly any bytes decode as Windows-1252 or UTF-16, so the library offers those for a damaged file too."""
    text = str(reading)
    if "\0" in text:
        return True
    if reading.encoding == "cp1252":
        if reading.raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return True
        # A file that is all ASCII, or has even one accent in UTF-8, was saved as UTF-8.
        as_utf8 = reading.raw.decode("utf-8", errors="ignore")
        return text.isascii() or not as_utf8.isascii()
    if reading.encoding in UTF_16_WITHOUT_MARK:
        # Other bytes, when read as UTF-16, come out as Chinese characters and symbols.
        opening = text[:OPENING_CHARACTERS]
        latin = opening.encode("latin-1", errors="ignore")
        return len(latin) <= len(opening) / 2
    return False


def _damaged_line(content: bytes) -> int:
    """The encoding that a file was meant to have is the one that reads furthest into it."""
    unicode_encodings = ["utf_8", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
    return max(_first_bad_line(content, encoding) for encoding in unicode_encodings)


def _first_bad_line(content: bytes, encoding: str) -> int:
    lines = io.TextIOWrapper(io.BytesIO(content), encoding=encoding, errors="replace")
    for number, line in enumerate(lines, 1):
        if "\0" in line or "\N{REPLACEMENT CHARACTER}" in line:
            return number
    return 1
