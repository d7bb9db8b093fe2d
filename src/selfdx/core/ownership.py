"""Protects the user's files, since `--out` may name any folder."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from selfdx.core.errors import InputError
from selfdx.core.files import file_hash
from selfdx.core.files.write import replacing
from selfdx.core.store import lock

SUPERSEDED = "superseded"
# Seeds that train side by side each take the lock for a moment.
_WAIT_SECONDS = 1
_MARKER = ".selfdx"
# A run folder may lack the marker, as a copy often does. A file with these keys also shows that selfdx wrote it.
_INDEXES = {"manifest.json": {"format", "versions"}, "summary.json": {"format"}, "counts.json": {"format", "steps"}}
# The keys of a stored reply, and of a training example.
_ROW_KEYS = ({"arm", "pair_id", "hash"}, {"pair_id", "split", "completion"})


def claim(folder: Path, patterns: Sequence[str]) -> None:
    """Take the folder for a run, unless it holds someone else's file under a name that the run would write."""
    if (folder / _MARKER).exists():
        return
    if not _has_an_index(folder):
        taken = []
        for pattern in patterns:
            taken += [path.name for path in sorted(folder.glob(pattern)) if not _holds_our_rows(path)]
        if taken:
            raise InputError(f"{folder}: its {', '.join(taken)} would be overwritten. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()


@contextmanager
def working_in(folder: Path, patterns: Sequence[str]) -> Iterator[None]:
    """Claim the folder, and keep other processes out of it."""
    claim(folder, patterns)
    with lock(folder / "run", shown_as=folder, wait_seconds=_WAIT_SECONDS):
        yield


@contextmanager
def superseding(path: Path) -> Iterator[Path]:
    """Yield a temporary file that will replace `path`. If the two differ, a copy of the old one is kept."""
    with replacing(path) as draft:
        yield draft
        if path.exists() and path.read_bytes() != draft.read_bytes():
            keep_a_copy(path, path.parent)


def keep_a_copy(path: Path, run_folder: Path) -> Path:
    """Save a file that is about to be replaced, since someone may have edited it."""
    copy = run_folder / SUPERSEDED / f"{path.stem}-{file_hash(path)[:8]}{path.suffix}"
    copy.parent.mkdir(exist_ok=True)
    shutil.copyfile(path, copy)
    return copy


def _has_an_index(folder: Path) -> bool:
    for name, keys in _INDEXES.items():
        if (folder / name).is_file() and keys <= _keys_of((folder / name).read_bytes()):
            return True
    return False


def _holds_our_rows(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        keys = _keys_of(file.readline())
    return any(ours <= keys for ours in _ROW_KEYS)


def _keys_of(text: bytes) -> set[str]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return set()
    return set(content) if isinstance(content, dict) else set()
