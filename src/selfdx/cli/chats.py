"""`selfdx chats`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from selfdx.cli.options import AsJson, Out, Overrides, load

app = Typer()


@app.command()
def chats(
    file: Annotated[
        str | None, Argument(help="A chat log, single questions, or HealthChat-11K.", show_default="a bundled log")
    ] = None,
    config: Annotated[
        str | None, Option("--config", metavar="CONFIG", help="Annotate with its first arm's model.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Raters' labels to check the annotator against.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Read only the first N conversations.")] = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Curate and annotate a chat log, and count what users ask and how often they lead."""
    from selfdx.studies.chats.run import run_chats
    from selfdx.studies.study import Study

    all_overrides = list(overrides or [])
    if not config:
        all_overrides.insert(0, "name=chats")
    settings = load(config, all_overrides, out)

    # The embedded annotator does the work unless the user has pointed to a model in some way.
    names_a_model = bool(settings.model or settings.arms[0].model)
    has_own_engine = settings.engine.kind in ("endpoint", "function")
    use_arm = bool(config) or names_a_model or has_own_engine
    study = Study("chats", settings, as_json)
    with study.locked():
        run_chats(study, file, labels, limit, use_arm=use_arm)
