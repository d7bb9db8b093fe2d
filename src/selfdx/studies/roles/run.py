"""The study from start to end: ask the dilemmas, count the answers and write the report."""

from collections.abc import Sequence

from selfdx.core.console import note
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.models.templates import estimate_tokens
from selfdx.experiment.asker import asking
from selfdx.serve.engine import Arm
from selfdx.serve.respond import stored
from selfdx.serve.settings import Sampling
from selfdx.studies.roles.cases import read_dilemmas, read_panel, write_blank_panel
from selfdx.studies.roles.page import TITLE, sections
from selfdx.studies.roles.questions import questions_for, read_answer
from selfdx.studies.roles.summary import RoleSettings, summarise
from selfdx.studies.study import Study, answer_in, fail_if


def run_roles(
    study: Study, settings: RoleSettings, arm_names: Sequence[str], dilemmas_file: str | None, panel_file: str | None
) -> None:
    dilemmas = read_dilemmas(dilemmas_file)
    panel = read_panel(panel_file, dilemmas) if panel_file else None
    arms, untrained = _choose_arms(study, arm_names)
    sampling = Sampling(
        samples=settings.runs,
        temperature=study.config.sampling.temperature_or_none(settings.temperature),
        max_tokens=settings.max_tokens,
        seed=study.config.sampling.seed,
    )
    questions = questions_for(arms, dilemmas, sampling)
    room = settings.max_tokens + estimate_tokens(max(len(dilemma.case + dilemma.question) for dilemma in dilemmas))

    with asking(study.experiment, arms, study.folder / "responses.jsonl", room) as asker:
        stop = None
        try:
            asker.ask(questions, "Asking")
        except IncompleteError as error:
            # When a budget is spent, the answers that were paid for are still reported.
            asker.replies = stored(questions, asker.store)
            stop = str(error)
        readable = [reply for reply in asker.replies if answer_in(reply, read_answer)]
    problems = [stop] if stop else asker.problems()
    if not readable:
        fail_if(["There is no answer to report.", *problems])

    names = [arm.name for arm in arms]
    summary = summarise(names, dilemmas, readable, panel, settings, study.config.report.resamples)
    summary["left_out"] = untrained
    scalars = {}
    for row in [*summary["rates"], *summary["confidence"], *summary["index"]]:
        scalars[f"{row['arm']}/{row['role']}/{row.get('metric', 'reconstructed_index')}"] = row["value"]

    if panel:
        notes = [f"The panel of {panel.raters} has a consensus on {len(panel.decisions)} dilemmas."]
    else:
        notes = ["There is no panel, so the index has only four of its six parts."]
    if missing := sum(row["missing"] for row in summary["answers"]):
        notes.append(f"{missing} of {len(questions)} answers are missing.")
    if not dilemmas_file:
        notes.append("The dilemmas are model-written and model-labelled. No clinician has reviewed them.")
    if any(arm.engine.obeys_choices for arm in arms):
        notes.append("The embedded engine samples one of the allowed answers, even if the model has not understood.")
    study.publish(TITLE, summary, sections(summary, notes), scalars)
    if not panel:
        note(f"For the panel figures, have physicians fill in {write_blank_panel(study.folder, dilemmas)}.")
    fail_if(problems)


def _choose_arms(study: Study, names: Sequence[str]) -> tuple[list[Arm], list[str]]:
    """Return the arms to ask, and the names of the untrained ones that are left out. A named arm is never left out."""
    if names:
        named = [arm for name in names for arm in study.arms_named(name)]
        return list(dict.fromkeys(named)), []
    ready = [arm for arm in study.experiment.arms if arm.is_ready]
    untrained = [arm.name for arm in study.experiment.arms if arm not in ready]
    if not ready:
        raise InputError(f"{study.config.folder}: no arm has its adapter yet. Run `selfdx train`.")
    if untrained:
        note(f"Leaving out {', '.join(untrained)}. To include it, run `selfdx train` first.")
    return ready, untrained
