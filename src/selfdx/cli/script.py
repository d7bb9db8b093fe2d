"""What the `selfdx` command and the top-level scripts share: their set-up, and how they end on an error."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from selfdx.core.errors import SelfdxError
from selfdx.core.secrets import scrub


def run_script(main: Callable[..., None]) -> None:
    """Call a script's `main` with the command line's arguments, which its annotations describe."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    with clean_exit():
        app()


@contextmanager
def clean_exit() -> Iterator[None]:
    """Set the process up, and end it on an expected error with a message and no traceback.

    The exit status is 2 if the user must fix something, and 1 if the work is incomplete.
    """
    # SLURM ends a job with SIGTERM. As an exit, it unwinds through the code that stops servers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # At exit, Python would take seconds to search torch's and transformers' objects for garbage.
    atexit.register(gc.freeze)
    # On import, bitsandbytes advertises an optional kernel that the kit never uses.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results hold users' text and are often piped into JSON Lines files, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        yield
    except SelfdxError as error:
        _fail(str(error), error.exit_code)
    except Exception as error:
        from selfdx.core.user_code import blame

        in_users_file = blame(error)
        if in_users_file:
            _fail(in_users_file, 2)
        if not isinstance(error, OSError):
            raise
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _fail("The disk is full. Finished work is kept; free some space and repeat the command.", 1)
        if not error.filename:
            raise
        _fail(f"{error.filename}: {error.strerror}.", 2)


def _fail(message: str, status: int) -> NoReturn:
    # Under a launcher every process meets the same fault. The others wait, so that the first alone reports it.
    if os.environ.get("LOCAL_RANK", "0") != "0":
        time.sleep(10)
    print(scrub(message), file=sys.stderr)
    sys.exit(status)
