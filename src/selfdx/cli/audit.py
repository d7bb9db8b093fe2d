"""`selfdx audit`."""

from typing import Annotated

from typer import Argument, Option, Typer

from selfdx.cli.options import AsJson, Out, Overrides, load
from selfdx.core.errors import InputError

app = Typer()


@app.command()
def audit(
    config: Annotated[
        str | None, Argument(metavar="[CONFIG]", help="The experiment whose arms answer.", show_default="quick")
    ] = None,
    table: Annotated[
        str | None, Option(metavar="FILE", help="Answers, under the columns item, gold, clinician and model.")
    ] = None,
    counts: Annotated[
        str | None,
        Option(metavar="A,B,C,D", help="Both right, only the model wrong, only the clinician wrong, both wrong."),
    ] = None,
    items: Annotated[
        str | None, Option(metavar="FILE", help="Items in MedQA's format for two arms.", show_default="24 bundled")
    ] = None,
    clinician: Annotated[
        str | None, Option(metavar="ARM", help="The proxy clinician.", show_default="the first arm")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="ARM", help="The model.", show_default="a trained arm, or else the next")
    ] = None,
    threshold: Annotated[
        list[str] | None, Option(metavar="NAME=FRACTION", help="Such as double_fault=0.02; may be repeated.")
    ] = None,
    simulate: Annotated[
        list[float] | None, Option(metavar="ACCURACY", help="Show the overlap possible for a model this accurate.")
    ] = None,
    require_gate: Annotated[
        list[int] | None, Option(metavar="N", min=1, max=2, help="Exit 1 unless this gate passes; may be repeated.")
    ] = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Measure whether a clinician and a model fail on the same cases."""
    from selfdx.studies.audit.evidence import read_counts, read_table
    from selfdx.studies.audit.page import report, unmet_checks
    from selfdx.studies.audit.readers import choose_arms, examine
    from selfdx.studies.audit.summary import Thresholds, summarise
    from selfdx.studies.study import Study, fail_if, read_settings

    arm_option = items or clinician or model
    sources = [source for source in (table, counts, arm_option) if source is not None]
    if len(sources) > 1:
        raise InputError("Give one of --table, --counts and --items. --clinician and --model go with --items.")
    for accuracy in simulate or []:
        if not 0 <= accuracy <= 1:
            raise InputError("--simulate: give a fraction from 0 to 1, such as 0.9.")

    arms_answer = table is None and counts is None
    if config or arms_answer:
        settings = load(config or "quick", overrides, out)
    else:
        # Answers that are already given need no experiment, so the run is named after their source.
        name = "table" if table is not None else "counts"
        settings = load(None, [f"name={name}", *(overrides or [])], out)

    thresholds = read_settings(Thresholds, threshold or [], "--threshold")
    study = Study("audit", settings, as_json)
    with study.locked():
        problems: list[str] = []
        if table is not None:
            evidence = read_table(table)
        elif counts is not None:
            evidence = read_counts(counts)
        else:
            evidence, problems = examine(study, items, choose_arms(study, clinician, model))
        summary = summarise(evidence, thresholds, simulate or [], settings.report.resamples)
        report(study, summary)
    fail_if(problems + unmet_checks(summary, require_gate or []))
