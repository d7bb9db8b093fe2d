"""The one store: a JSON Lines file that gains a row as each piece of work ends."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Generic, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from selfdx.core.console import note
from selfdx.core.errors import InputError
from selfdx.core.files.write import replacing
from selfdx.core.records import Record

LineModel = TypeVar("LineModel", bound=BaseModel)
Stored = TypeVar("Stored", bound=Record)


@contextmanager
def lock(path: Path, shown_as: Path | None = None, wait_seconds: float = 0) -> Iterator[None]:
    """Refuse a second writer of `path`. The system frees the lock when its process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    held = FileLock(path.with_name(f".{path.name}.lock"), timeout=wait_seconds, thread_local=False)
    try:
        held.acquire()
    except Timeout:
        busy = shown_as or path
        raise InputError(f"{busy}: another process is working on this. Wait, or use another --out.") from None
    try:
        yield
    finally:
        held.release()


def scan(path: Path, kind: type[LineModel]) -> Iterator[LineModel]:
    """Yield the stored rows, oldest first. A line torn by a crash or a full disk is passed over."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield kind.model_validate_json(line)
            except ValidationError:
                if line.strip():
                    note(f"{path}: line {number} is damaged and was passed over.")


class Appender:
    """Adds rows to a file, which it opens at the first and keeps open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None

    def add(self, row: BaseModel) -> None:
        self._file = self._file or _open_to_append(self._path)
        self._file.write(_line(row))
        # The row is handed to the system at once, so that it outlives a kill.
        self._file.flush()

    def close(self) -> None:
        file = self._file
        self._file = None
        if file:
            file.close()


def current(path: Path, kind: type[Stored]) -> list[Stored]:
    """Read the newest row for each key."""
    newest = {row.key: row for row in scan(path, kind)}
    return list(newest.values())


class Store(Generic[Stored]):
    """Finished work, found by its hash.

    Rows that an edit makes stale move to `superseded/`, where they are still found: undoing the edit is free.
    """

    def __init__(self, path: Path, kind: type[Stored]) -> None:
        self.path = path
        self._kind = kind
        self._archive = path.parent / "superseded" / path.name
        self._done: dict[str, Stored] = {}
        self._archived: set[str] = set()
        self._failed: set[str] = set()
        # Rows from elsewhere have no hash. No work will find them, but they may be the only copy.
        self._unhashed: dict[bytes, Stored] = {}
        self._open = ExitStack()
        self._appender = Appender(path)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(lock(self.path))
            # A draft under the lock is what a killed writer left behind.
            for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.*.tmp"):
                draft.unlink(missing_ok=True)
            self._done = {}
            for row in scan(self._archive, self._kind):
                if row.hash and not row.error:
                    self._done[row.hash] = row
            self._archived = set(self._done)
            for row in scan(self.path, self._kind):
                self._remember(row)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._open:
            self._appender.close()

    def get(self, work: str) -> Stored | None:
        return self._done.get(work)

    def hashes(self) -> set[str]:
        return set(self._done)

    def adopt(self, rows: Iterable[Stored]) -> None:
        """Take in work that was done elsewhere. It reaches the file when the store is settled.

        A failure among it stands for now, so that it is not paid for twice in one run.
        """
        for row in rows:
            self._done.setdefault(row.hash, row)

    def get_or_compute(self, hashes: Sequence[str], compute: Callable[[list[int]], Iterable[Stored]]) -> list[Stored]:
        """Give a row for each hash. `compute` gets the places of those that are not stored, and yields their rows.

        Each row is stored as it comes. One with an `error` is returned too, and computed again the next time.
        """
        rows: dict[str, Stored] = {}
        missing: dict[str, int] = {}
        for place, work in enumerate(hashes):
            if work in self._done:
                rows[work] = self._done[work]
            else:
                missing[work] = place
        if missing:
            # What failed before goes last: were it to fail again and stop the run, the rest would never be done.
            places = sorted(missing.values(), key=lambda place: hashes[place] in self._failed)
            for row in compute(places):
                self.add(row)
                rows[row.hash] = row
        return [rows[work] for work in hashes]

    def add(self, row: Stored) -> None:
        self._appender.add(row)
        self._remember(row)

    def commit(self, rows: Iterable[Stored]) -> None:
        """Leave exactly `rows` in the file."""
        self._appender.close()
        with replacing(self.path) as draft:
            stale = {work: row for work, row in self._done.items() if work not in self._archived}
            with draft.open("wb") as file:
                for row in rows:
                    line = _line(row)
                    file.write(line)
                    stale.pop(row.hash, None)
                    self._unhashed.pop(line, None)
            if stale or self._unhashed:
                _append_durably(self._archive, [*stale.values(), *self._unhashed.values()])
                self._archived.update(stale)
                self._unhashed.clear()

    def retry(self, is_faulty: Callable[[Stored], bool]) -> None:
        """Have these rows computed again, as if they had failed."""
        self._done = {work: row for work, row in self._done.items() if not is_faulty(row)}

    def start_afresh(self) -> None:
        """Put every row, superseded ones too, where it is kept but will not be found again."""
        self._appender.close()
        stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")
        shelf = self._archive.parent / f"before-{stamp}"
        for path, name in ((self._archive, f"superseded-{self.path.name}"), (self.path, self.path.name)):
            if path.exists():
                shelf.mkdir(parents=True, exist_ok=True)
                path.rename(shelf / name)
        self._done, self._archived, self._failed, self._unhashed = {}, set(), set(), {}

    def _remember(self, row: Stored) -> None:
        if row.error:
            self._failed.add(row.hash)
        elif row.hash:
            self._done[row.hash] = row
        else:
            self._unhashed[_line(row)] = row


def _append_durably(path: Path, rows: Iterable[BaseModel]) -> None:
    """Append rows so that they outlive a power cut, and not only a kill."""
    with _open_to_append(path) as file:
        for row in rows:
            file.write(_line(row))
        file.flush()
        os.fsync(file.fileno())


def _line(row: BaseModel) -> bytes:
    return row.model_dump_json().encode() + b"\n"


def _open_to_append(path: Path) -> BinaryIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    if file.tell():
        # A new row must not be glued to a torn last line.
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            file.write(b"\n")
    return file
