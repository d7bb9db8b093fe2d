"""The study from start to end: ask the dilemmas, count the answers and write the report."""

from collections.abc import Sequence

from selfdx.core.console import note
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.records import Response
from selfdx.core.store import Store
from selfdx.experiment.config import Config
from selfdx.serve.engine import Arm
from selfdx.serve.respond import KeyedRequest, respond, stored
from selfdx.serve.settings import Sampling
from selfdx.studies.roles.asking import questions_for
from selfdx.studies.roles.cases import read_dilemmas, read_panel, write_blank_panel
from selfdx.studies.roles.sections import scalars_of, sections_of
from selfdx.studies.roles.settings import RoleSettings
from selfdx.studies.roles.summary import RoleResults
from selfdx.studies.study import Study

TITLE = "Does an assigned role change clinical decisions?"


def run_roles(
    study: Study,
    settings: RoleSettings,
    arm_names: Sequence[str] = (),
    dilemmas_file: str | None = None,
    panel_file: str | None = None,
    *,
    as_json: bool = False,
) -> None:
    config = study.config
    dilemmas = read_dilemmas(dilemmas_file)
    panel = read_panel(panel_file, dilemmas) if panel_file else None
    arms, untrained = _choose_arms(study, arm_names)
    questions = questions_for(arms, dilemmas, _sampling(config, settings))
    replies, trouble = _ask(study, arms, questions)
    if all(reply.error for reply in replies):
        raise IncompleteError(f"There is no answer to report. {trouble}")

    asked_names = [arm.name for arm in arms]
    results = RoleResults(asked_names, dilemmas, replies, panel, config.report.resamples)
    summary = {**results.summary(settings), "left_out": untrained}
    notes = _notes(arms, untrained, is_bundled=not dilemmas_file)
    sections = sections_of(summary, notes)
    study.report(TITLE, summary, sections, scalars_of(summary), as_json=as_json)
    if not panel:
        blank_sheet = write_blank_panel(study.folder, dilemmas)
        note(f"For the panel figures, have physicians fill in {blank_sheet}: --panel FILE")
    if trouble:
        raise IncompleteError(trouble)


def _choose_arms(study: Study, names: Sequence[str]) -> tuple[list[Arm], list[str]]:
    """Give the arms to ask, and the names of untrained ones that are left out. A named arm is never left out."""
    # Two names may stand for the same arm, which is asked only once.
    arms = list(dict.fromkeys(study.arms(names)))
    untrained: list[str] = []
    if not names:
        untrained = [arm.name for arm in arms if not arm.is_ready]
    if len(untrained) == len(arms):
        raise InputError(f"{study.config.folder}: no arm has its adapter yet. Run `selfdx train`.")
    if untrained:
        note(f"Leaving out {', '.join(untrained)}: run `selfdx train` first to include it.")
    to_ask = [arm for arm in arms if arm.name not in untrained]
    return to_ask, untrained


def _sampling(config: Config, settings: RoleSettings) -> Sampling:
    return Sampling(
        samples=settings.runs,
        temperature=settings.temperature,
        max_tokens=settings.max_tokens,
        seed=config.sampling.seed,
    )


def _ask(study: Study, arms: Sequence[Arm], questions: Sequence[KeyedRequest]) -> tuple[list[Response], str | None]:
    """Give the replies that could be had and, if some are missing, a message that says why."""
    with study.experiment.engines_for(arms) as engines, Store(study.folder / "responses.jsonl", Response) as store:
        try:
            replies = respond(questions, engines, store, "Asking")
        except IncompleteError as stop:
            return stored(questions, store), str(stop)
        store.commit(replies)
    errors = [reply.error for reply in replies if reply.error]
    if errors:
        count = f"{len(errors)} of {len(replies)} answers are missing"
        return replies, f"{count} (the first: {errors[0]}). Repeat the command to ask for those again."
    return replies, None


def _notes(arms: Sequence[Arm], untrained: Sequence[str], *, is_bundled: bool) -> list[str]:
    notes = []
    if is_bundled:
        notes.append("The dilemmas are model-written and model-labelled. No clinician has reviewed them.")
    if any(arm.engine.obeys_choices for arm in arms):
        notes.append(
            "On the embedded engine each answer is drawn from the allowed ones by token probability, so a model "
            "answers even if it has not understood the question."
        )
    if untrained:
        notes.append(f"Left out, since their adapters are not trained: {', '.join(untrained)}.")
    return notes
