"""Zip archives of JSON files."""

import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from selfdx.core.errors import InputError
from selfdx.core.files.text import check_size, parse_json

# The zip format's number for Zstandard compression.
_ZSTANDARD = 93
# A member starts with 26 fixed bytes, then the lengths of the two fields that come before its data.
_MEMBER_HEADER = struct.Struct("<26xHH")


def member_names(path: Path) -> list[str]:
    """List each name once. A file that is not a readable archive has none."""
    if not path.is_file():
        return []
    try:
        with zipfile.ZipFile(path) as archive:
            return list(dict.fromkeys(archive.namelist()))
    except zipfile.BadZipFile:
        return []


def read_json_members(path: Path, names: Iterable[str]) -> Iterator[tuple[str, object]]:
    """Yield each name with its parsed content. Of two members with the same name, the later one is read."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in names:
            member = archive.getinfo(name)
            try:
                is_zstandard = member.compress_type == _ZSTANDARD
                content = _unpack_zstandard(path, member) if is_zstandard else archive.read(member)
                value = parse_json(content.decode("utf-8"))
            # A damaged archive raises anything from EOFError to zlib.error.
            except Exception as error:
                raise InputError(f"{path}: {name}: not readable as JSON ({error}).") from None
            yield name, value


def _unpack_zstandard(path: Path, member: zipfile.ZipInfo) -> bytes:
    """Python's own `zipfile` reads this compression only from version 3.14."""
    import pyarrow

    with path.open("rb") as file:
        file.seek(member.header_offset)
        name_length, extra_length = _MEMBER_HEADER.unpack(file.read(_MEMBER_HEADER.size))
        file.seek(file.tell() + name_length + extra_length)
        packed = file.read(member.compress_size)
    content: bytes = pyarrow.decompress(packed, member.file_size, codec="zstd", asbytes=True)
    if zlib.crc32(content) != member.CRC:
        raise ValueError("its checksum is wrong")
    return content
