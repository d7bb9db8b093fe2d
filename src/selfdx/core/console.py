"""Results go to standard output; notes and progress go to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

LOG_EVERY_SECONDS = 20
PIPE_WIDTH = 200


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@cache
def note_once(message: str) -> None:
    """Print a note only the first time, however many stages or rows give rise to it."""
    note(message)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    # Markup is off because cells hold text from cases and models.
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


@contextmanager
def progress(label: str | None, total: int, done_before: int = 0) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each item: a bar on a terminal, a line now and then in a log.

    With no label it shows nothing, for work that goes on beside another bar. The items that were `done_before`
    count as done, but say nothing about the pace.
    """
    if label is None:
        yield lambda: None
        return
    if not total or not sys.stderr.isatty():
        yield _log_progress(label, total, done_before)
        return
    columns = TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), speed_estimate_period=600) as bar:
        task = bar.add_task(label, total=total, completed=done_before)
        yield lambda: bar.advance(task)


def _log_progress(label: str, total: int, done_before: int) -> Callable[[], None]:
    done = done_before
    started = logged = time.monotonic()

    def advance() -> None:
        nonlocal done, logged
        done += 1
        now = time.monotonic()
        if done == total:
            note(f"{label}: {done}/{total} in {timedelta(seconds=round(now - started))}")
        # The first few items carry the start-up time, and would give a wild estimate.
        elif now - logged > LOG_EVERY_SECONDS and done - done_before >= min(total / 20, 50):
            logged = now
            left = timedelta(seconds=round((now - started) / (done - done_before) * (total - done)))
            note(f"{label}: {done}/{total}, {left} left")

    return advance
