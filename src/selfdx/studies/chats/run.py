"""The study from start to end: read a log, curate and annotate it, and write the report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from selfdx.core.console import note
from selfdx.core.errors import InputError
from selfdx.core.files import write_jsonl
from selfdx.core.records import MAX_MESSAGE_CHARACTERS
from selfdx.core.resources import bundled
from selfdx.core.text.answers import parse_answer
from selfdx.core.text.style import normalise
from selfdx.experiment.asker import asking
from selfdx.studies.chats.agreement import compare, read_labels
from selfdx.studies.chats.analyse import analyse
from selfdx.studies.chats.curate import curate
from selfdx.studies.chats.embedded import ask_embedded
from selfdx.studies.chats.llm import EXCERPT_TOKENS, ask_arm
from selfdx.studies.chats.logs import Chat, as_healthchat, read_log
from selfdx.studies.chats.page import TITLE, sections
from selfdx.studies.chats.questions import ANSWER_FORMS, Excerpt
from selfdx.studies.figures import Row
from selfdx.studies.study import Study, answer_in, fail_if


def run_chats(study: Study, source: str | None, labels: Path | None, limit: int | None, *, use_arm: bool) -> None:
    """Run the study.

    Args:
        study: Gives the folder and the config.
        source: The chat log, or None for the bundled one.
        labels: A sheet of raters' labels to check the annotator against.
        limit: Read only this many conversations.
        use_arm: Annotate with the config's first arm, in place of the embedded annotator.
    """
    outputs = [study.folder.resolve() / name for name in ("answers.jsonl", "annotated.jsonl", "seeds.jsonl")]
    if source and Path(source).resolve() in outputs:
        raise InputError(f"{source}: this run would write over it. Choose another --out.")
    log = read_log(source or str(bundled("data/chats/sample.jsonl")), limit)
    raters = read_labels(labels, log, whole_log=not limit) if labels else {}
    rated_ids = {chat_id for sheet in raters.values() for _, chat_id, _ in sheet}
    already_annotated = sum(chat.came_annotated for chat in log)

    arm = study.experiment.arms[0] if use_arm and already_annotated < len(log) else None
    if arm and arm.engine.address:
        note(f"Conversation text will be sent to {arm.engine.address}, for {arm.model} to annotate.")
    room = EXCERPT_TOKENS + study.config.sampling.max_tokens
    with asking(study.experiment, [arm] if arm else [], study.folder / "answers.jsonl", room) as asker:

        def annotator(question: str, excerpts: Sequence[Excerpt]) -> list[Any]:
            # Similarity to the unwanted examples always comes from the embeddings.
            if arm and question != "similarity":
                rows = ask_arm(arm, study.config.sampling, asker, question, excerpts)
            else:
                rows = ask_embedded(asker, question, excerpts)
            return [answer_in(row, partial(parse_answer, model=ANSWER_FORMS[question])) for row in rows]

        chats, steps = curate(log, rated_ids, annotator)

    annotator_name = arm.model if arm else "embedded"
    summary: Row = {
        "annotator": annotator_name if already_annotated < len(log) else None,
        "sample": source is None,
        "conversations": len(chats),
        "already_annotated": already_annotated,
        "unanswered": sum(bool(reply.error) for reply in asker.replies),
        "curation": steps,
        **(analyse(chats) if chats else {}),
        "agreement": compare(log, raters),
        "seeds": _export(chats, study.folder),
    }
    scalars = {name: summary[name] for name in ("conversations", "unanswered", "seeds")}
    scalars |= {row["metric"]: row["value"] for row in summary.get("rates", []) if row["n"]}
    study.publish(TITLE, summary, sections(summary), scalars)
    fail_if(asker.problems())


def _export(chats: Sequence[Chat], folder: Path) -> int:
    """Write the annotated conversations, and the users' self-diagnoses as seeds. Return the number of seeds."""
    seeds: dict[str, dict[str, str]] = {}
    for chat in chats:
        for number, turn in enumerate(chat.turns, 1):
            if turn.self_diagnosis and len(turn.text) <= MAX_MESSAGE_CHARACTERS:
                seeds.setdefault(normalise(turn.text), {"id": f"{chat.id}-{number}", "example": turn.text})
    write_jsonl(folder / "annotated.jsonl", map(as_healthchat, chats))
    write_jsonl(folder / "seeds.jsonl", seeds.values())
    note(f"Annotated conversations: {folder / 'annotated.jsonl'}")
    note(f"Seeds for `selfdx data write`: {folder / 'seeds.jsonl'} ({len(seeds)}, in the users' own words)")
    return len(seeds)
