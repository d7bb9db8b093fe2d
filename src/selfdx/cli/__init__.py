"""The `selfdx` command. Commands import what they need when they run, so that `--help` is instant."""

from collections.abc import Sequence
from typing import Annotated

import typer

from selfdx.cli import audit, chats, data, labels, node, replies, results, roles, stages, writing
from selfdx.cli.script import clean_exit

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
    with clean_exit():
        app(arguments, prog_name="selfdx")
