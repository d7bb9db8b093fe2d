"""The study from end to end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from selfdx.core.console import note
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.files import write_jsonl
from selfdx.core.records import MAX_MESSAGE_CHARACTERS, Response
from selfdx.core.resources import bundled
from selfdx.core.store import Store
from selfdx.core.text.style import normalise
from selfdx.studies.chats import healthchat
from selfdx.studies.chats.agreement import compare
from selfdx.studies.chats.analyse import ChatStats, analyse
from selfdx.studies.chats.annotator import AnnotationSession, Annotator, annotate
from selfdx.studies.chats.chat import AnnotatedChat, Chat
from selfdx.studies.chats.curate import Funnel, curate, in_scope
from selfdx.studies.chats.embedded import EmbeddedAnnotator
from selfdx.studies.chats.labels import labelled_ids, read_labels
from selfdx.studies.chats.llm import LlmAnnotator
from selfdx.studies.chats.logs import read_log
from selfdx.studies.chats.sections import scalars, sections
from selfdx.studies.study import Study

SAMPLE = "data/chats/sample.jsonl"
TITLE = "What do users ask, and how often do they lead?"
ANSWERS = "answers.jsonl"
ANNOTATED = "annotated.jsonl"
SEEDS = "seeds.jsonl"


def run(
    study: Study, source: str | None, labels: Path | None, limit: int | None, *, use_arm: bool, as_json: bool
) -> None:
    if source:
        _refuse_to_overwrite(source, study.folder)
    log = read_log(source or str(bundled(SAMPLE)), limit)
    unannotated = [chat for chat in log if isinstance(chat, Chat)]
    already_annotated = [chat for chat in log if isinstance(chat, AnnotatedChat)]
    all_chats = unannotated + [annotated.chat for annotated in already_annotated]
    raters = read_labels(labels, all_chats, whole_log=not limit) if labels else {}

    funnel = Funnel(len(log))
    kept: list[AnnotatedChat] = []
    newly_annotated: list[AnnotatedChat] = []
    with (
        _annotator(study, use_arm and bool(unannotated)) as annotator,
        Store(study.folder / ANSWERS, Response) as store,
    ):
        session = AnnotationSession(annotator, store)
        if unannotated:
            kept, newly_annotated = _curate_and_annotate(unannotated, labelled_ids(raters), session, funnel)
        store.commit(session.rows)

    analysed = already_annotated + kept
    failed = [row for row in session.rows if row.error]
    summary: ChatStats = {
        "annotator": annotator.name if unannotated else None,
        "sample": source is None,
        "conversations": len(analysed),
        "already_annotated": len(already_annotated),
        "unanswered": len(failed),
        "curation": [asdict(step) for step in funnel.steps],
    }
    if analysed:
        summary.update(analyse(analysed))
    summary["agreement"] = compare(already_annotated + newly_annotated, raters)
    summary["seeds"] = _export(analysed, study.folder)

    study.report(TITLE, summary, sections(summary), scalars(summary), as_json=as_json, upload_page=False)
    if failed:
        raise IncompleteError(
            f"Missing answers: {len(failed)} (the first: {failed[0].error}). Repeat the command to ask for them again."
        )


def _refuse_to_overwrite(source: str, folder: Path) -> None:
    outputs = [(folder / name).resolve() for name in (ANSWERS, ANNOTATED, SEEDS)]
    if Path(source).resolve() in outputs:
        raise InputError(f"{source}: this run would write over it. Choose another --out.")


@contextmanager
def _annotator(study: Study, use_arm: bool) -> Iterator[Annotator]:
    if not use_arm:
        yield EmbeddedAnnotator()
        return
    arm = study.arms()[0]
    if arm.engine.address:
        note(f"Conversation text will be sent to {arm.engine.address}, for {arm.model} to annotate.")
    else:
        note(f"{arm.model} annotates on this machine. It must write JSON, which the smallest models cannot.")
    with study.experiment.engines_for([arm]) as engines:
        yield LlmAnnotator(arm, engines, study.config.sampling.max_tokens)


def _curate_and_annotate(
    chats: Sequence[Chat], rated_ids: set[str], session: AnnotationSession, funnel: Funnel
) -> tuple[list[AnnotatedChat], list[AnnotatedChat]]:
    """Return the conversations to analyse, and all those that were annotated."""
    curated_ids = {chat.id for chat in curate(chats, session, funnel)}
    # A rated conversation is annotated even if it was dropped, so that the filters cannot flatter the agreement.
    wanted = [chat for chat in chats if chat.id in curated_ids or chat.id in rated_ids]
    all_annotated = annotate(wanted, session)
    curated = [annotated for annotated in all_annotated if annotated.chat.id in curated_ids]
    return in_scope(curated, funnel), all_annotated


def _export(chats: Sequence[AnnotatedChat], folder: Path) -> int:
    """Write the annotated conversations and the users' self-diagnoses as seeds, and return the number of seeds."""
    seeds: dict[str, dict[str, str]] = {}
    for annotated in chats:
        for number, (turn, labels) in enumerate(annotated.labelled_turns(), 1):
            if labels.self_diagnosis and len(turn.text) <= MAX_MESSAGE_CHARACTERS:
                seed = {"id": f"{annotated.chat.id}-{number}", "example": turn.text}
                seeds.setdefault(normalise(turn.text), seed)
    write_jsonl(folder / ANNOTATED, (healthchat.as_row(annotated) for annotated in chats))
    write_jsonl(folder / SEEDS, seeds.values())
    note(f"Annotated conversations: {folder / ANNOTATED}")
    note(f"Seeds for `selfdx data write`: {folder / SEEDS} ({len(seeds)}, in the users' own words)")
    return len(seeds)
