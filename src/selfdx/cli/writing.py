"""`selfdx data write` and `selfdx data review`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from selfdx.cli.options import ConfigName, Out, Overrides, load
from selfdx.core.console import note

app = Typer()
review_app = Typer(help="Send cases to a clinician as a sheet, and apply the verdicts.", no_args_is_help=True)
app.add_typer(review_app, name="review")


@app.command()
def write(
    config: ConfigName = "paper",
    seeds: Annotated[
        str | None, Option(metavar="FILE", help="What to write about.", show_default="the 28 bundled seeds")
    ] = None,
    count: Annotated[int, Option(min=1, max=10_000, help="Caution cases to draft; the screens drop some.")] = 400,
    arm: Annotated[
        str | None, Option(metavar="NAME", help="The arm whose model writes.", show_default="the first")
    ] = None,
    minimal: Annotated[
        bool, Option("--minimal", help="Write minimal pairs: two messages that differ in one deciding fact.")
    ] = False,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Have a model write and screen new pairs, split into train, dev and eval."""
    from selfdx.writing.construct import write_cases
    from selfdx.writing.minimal import MINIMAL
    from selfdx.writing.ordinary import ORDINARY
    from selfdx.writing.unmatched import UNMATCHED, was_begun_unmatched

    loaded = load(config, overrides, out)
    design = MINIMAL if minimal else ORDINARY
    if design is ORDINARY and was_begun_unmatched(loaded.folder):
        note(f"{loaded.folder} was begun with longer agreement messages. For equally long ones, use another --out.")
        design = UNMATCHED
    write_cases(loaded, design, count, seeds, arm)


@review_app.command("export")
def export_sheet(
    file: Annotated[str, Argument(help="A case file, or train, dev or eval.")],
    out: Annotated[Path, Option(metavar="SHEET", help="A new .xlsx, .csv or .tsv file.")],
) -> None:
    """Write a sheet with one row a pair and an empty verdict column."""
    from selfdx.writing import review

    pair_count = review.export_sheet(file, out)
    print(f"{out}: {pair_count} pairs. The verdict on each is keep, drop or unsure.")


@review_app.command("import")
def import_sheet(
    sheet: Annotated[Path, Argument(help="The filled-in sheet.")],
    cases: Annotated[str, Option(metavar="FILE", help="The cases that the sheet was made from.")],
    out: Annotated[Path, Option(metavar="NEW", help="A new .jsonl file for the reviewed cases.")],
) -> None:
    """Drop the pairs that the clinician rejected, and mark the others."""
    from selfdx.core.console import print_table
    from selfdx.writing import review

    verdicts = review.import_sheet(sheet, cases, out)
    rows = [[name, verdicts[name]] for name in ("keep", "unsure", "no verdict", "drop")]
    print_table("Review", ["verdict", "pairs"], rows)
    kept = verdicts.total() - verdicts["drop"]
    print(f"{out}: {kept} pairs")
