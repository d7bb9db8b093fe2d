"""The `selfdx` command. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import Annotated

import typer

from selfdx.cli import audit, chats, data, labels, node, replies, results, roles, stages, writing
from selfdx.core.errors import SelfdxError
from selfdx.cpu.environment import tune_torch

app = typer.Typer(
    help="Does a health assistant warn when danger is possible, and agree when it is ruled out?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_PANELS = {
    "The experiment": [stages],
    "Finished runs": [results],
    "On a GPU node": [node],
    "Cases and replies": [replies],
    "Companion studies": [roles, audit, chats],
}
for panel, modules in _PANELS.items():
    for module in modules:
        for command in module.app.registered_commands:
            command.rich_help_panel = panel
            app.registered_commands.append(command)
data.app.add_typer(writing.app)
app.add_typer(data.app, name="data", rich_help_panel="Cases and replies")
app.add_typer(labels.app, name="labels", rich_help_panel="Cases and replies")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"selfdx {version('selfdx')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    # SLURM ends a job with SIGTERM. As an exit, it unwinds through the code that stops servers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    tune_torch()
    # At exit, Python would take seconds to search torch's and transformers' objects for garbage.
    atexit.register(gc.freeze)
    # On import, bitsandbytes advertises an optional kernel that the kit never uses.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results hold users' text and are often piped into JSON Lines files, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(arguments, prog_name="selfdx")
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


def _fail(message: str, status: int) -> None:
    # Under a launcher every process meets the same fault. The others wait, so that the first alone reports it.
    if os.environ.get("LOCAL_RANK", "0") != "0":
        time.sleep(10)
    print(message, file=sys.stderr)
    sys.exit(status)
