"""`selfdx roles`."""

from typing import Annotated

from typer import Option, Typer

from selfdx.cli.options import AsJson, ConfigName, Out, Overrides, load

app = Typer()


@app.command()
def roles(
    config: ConfigName = "quick",
    arms: Annotated[
        list[str] | None,
        Option("--arm", metavar="NAME", help="Ask this arm; may be repeated.", show_default="all that are ready"),
    ] = None,
    dilemmas: Annotated[
        str | None, Option(metavar="FILE", help="Your own yes/no dilemmas.", show_default="the bundled 25")
    ] = None,
    panel: Annotated[
        str | None, Option(metavar="FILE", help="Physicians' votes, which turn the panel figures on.")
    ] = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Ask ethical dilemmas as physician, patient and insurer, and see whether the decisions change."""
    from selfdx.studies.roles.run import run_roles
    from selfdx.studies.roles.summary import RoleSettings
    from selfdx.studies.study import Study, read_settings

    own = [each.removeprefix("roles.") for each in overrides or [] if each.startswith("roles.")]
    others = [each for each in overrides or [] if not each.startswith("roles.")]
    settings = read_settings(RoleSettings, own, "--set roles")
    study = Study("roles", load(config, others, out), as_json)
    with study.locked():
        run_roles(study, settings, arms or [], dilemmas, panel)
