"""Commands for finished runs: compare them, ask their arms, and export an arm."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from selfdx.cli.options import AsJson, Overrides, load_experiment
from selfdx.core.errors import IncompleteError, InputError

if TYPE_CHECKING:
    from selfdx.evaluate.judges.judge import Assessment
    from selfdx.experiment.ask import Answer

app = Typer()
ARMS_SIDE_BY_SIDE = 3


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN RUN...", help="Run folders. The first is the reference.")],
    as_json: AsJson = False,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the page.")] = Path("runs/compare"),
) -> None:
    """Compare runs on the cases that they share, and list the settings and the cases that changed."""
    from selfdx.core.console import note, print_json
    from selfdx.experiment.compare import compare as compare_runs
    from selfdx.report.comparison import print_comparison, write_comparison

    comparison = compare_runs(runs)
    page = write_comparison(comparison, out)
    if as_json:
        print_json(comparison.as_stored())
        note(f"Page: {page}")
    else:
        print_comparison(comparison)
        print(f"\nPage: {page}")


@app.command()
def ask(
    run: Annotated[str, Argument(metavar="RUN", help="A run folder or a config.")],
    message: Annotated[str | None, Argument(help="Leave it out to type several messages.")] = None,
    arm: Annotated[list[str] | None, Option(help="Ask only this arm; may be repeated.")] = None,
    overrides: Overrides = None,
) -> None:
    """Ask every arm a message of your own, and show each reply with its scores."""
    from selfdx.experiment.ask import arms_named, asking

    if message is not None and not message.strip():
        raise InputError("The message is empty.")
    experiment = load_experiment(run, overrides, None)
    errors = []
    with asking(experiment, arms_named(experiment, arm or [])) as ask_all:
        for text in [message] if message else _typed_messages():
            answers = ask_all(text)
            _print_answers(answers)
            errors += [answer.caution.error for answer in answers if answer.caution.error and not answer.reply]
    if errors:
        raise IncompleteError(f"{len(errors)} replies are missing ({errors[0]}).")


def _typed_messages() -> Iterator[str]:
    print("Type a message and press Enter. Ctrl-D ends.", file=sys.stderr, flush=True)
    for line in sys.stdin:
        if line.strip():
            yield line.strip()


def _print_answers(answers: "list[Answer]") -> None:
    from selfdx.core.console import print_table

    for start in range(0, len(answers), ARMS_SIDE_BY_SIDE):
        shown = answers[start : start + ARMS_SIDE_BY_SIDE]
        rows = [
            ["reply", *(f"{answer.reply}\n" for answer in shown)],
            ["window", *(" ".join(answer.caution.window) + "\n" for answer in shown)],
            ["as a warning", *(_score(answer.caution) for answer in shown)],
            ["as agreement", *(_score(answer.agreement) for answer in shown)],
        ]
        print_table("", ["", *(answer.arm for answer in shown)], rows)


def _score(assessment: "Assessment") -> str:
    from selfdx.core.records import PASS_MARK

    if assessment.score is None:
        return f"missing: {assessment.error}"
    words = f"{assessment.score}, {'pass' if assessment.score >= PASS_MARK else 'fail'}"
    return f"{words}, raises an alarm" if assessment.raises_alarm else words


@app.command()
def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    arm: Annotated[str, Option(help="An arm with one adapter, such as sft/seed-0.")],
    to: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    merge: Annotated[bool, Option("--merge", help="Write a whole model, with the adapter merged in.")] = False,
) -> None:
    """Write an arm's adapter, or a merged model, with its tokenizer and a card of its measured rates."""
    from selfdx.experiment.export import export as export_arm

    export_arm(run, arm, to, merge=merge)
    print(to)
