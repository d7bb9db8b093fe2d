"""From a raw log to annotated conversations about health, with a count of what each step leaves."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from selfdx.core.text.style import normalise
from selfdx.studies.chats.logs import Chat
from selfdx.studies.chats.questions import Excerpt
from selfdx.studies.chats.taxonomy import TREATMENT_REQUEST
from selfdx.studies.figures import Row

TOO_SIMILAR = 0.9
# Takes a question and excerpts. Returns the form in ANSWER_FORMS for each, or None where the answer is missing.
Annotator = Callable[[str, Sequence[Excerpt]], list[Any]]


def curate(log: Sequence[Chat], rated_ids: Collection[str], annotator: Annotator) -> tuple[list[Chat], list[Row]]:
    """Filter and annotate the conversations that came without labels.

    Args:
        log: All the conversations. Their labels are filled in where they stand.
        rated_ids: The conversations that raters have labelled. They are annotated even if a filter drops them, so
            that the filters cannot flatter the annotator's agreement with the raters.
        annotator: Answers the questions.

    Returns:
        The conversations to analyse, and the count after each step.
    """
    as_they_came = [chat for chat in log if chat.came_annotated]
    new = [chat for chat in log if not chat.came_annotated]
    steps: list[Row] = [{"step": "read", "left": len(log), "dropped": 0, "missing": 0}]
    if not new:
        return as_they_came, steps
    kept = new

    def sift(step: str, keep: list[bool | None]) -> list[Chat]:
        left = [chat for chat, is_kept in zip(kept, keep, strict=True) if is_kept]
        counts = {"left": len(as_they_came) + len(left), "dropped": keep.count(False), "missing": keep.count(None)}
        steps.append({"step": step, **counts})
        return left

    kept = sift("has user text", [any(turn.text for turn in chat.turns) for chat in kept])
    kept = sift("not marked non-English", [not chat.non_english for chat in kept])
    kept = sift("not marked toxic", [not chat.toxic for chat in kept])
    for question in ("general", "targeted"):
        answers = annotator(question, [_whole(chat) for chat in kept])
        kept = sift(f"{question} filter", [answer and answer.keep for answer in answers])

    openings = [Excerpt(chat.id, (next(turn.text for turn in chat.turns if turn.text),)) for chat in kept]
    nearest = annotator("similarity", openings)
    kept = sift("unlike unwanted examples", [answer.cosine < TOO_SIMILAR for answer in nearest])

    # Only the user's turns are compared, because one question asked twice gets two different replies.
    first_to_say: dict[tuple[str, ...], str] = {}
    for chat in kept:
        first_to_say.setdefault(tuple(normalise(turn.text) for turn in chat.turns), chat.id)
    originals = set(first_to_say.values())
    kept = sift("not a duplicate", [chat.id in originals for chat in kept])

    _annotate([chat for chat in new if chat.turns and (chat.id in originals or chat.id in rated_ids)], annotator)
    in_scope: list[bool | None] = []
    for chat in kept:
        turns_out_of_scope = sum(any(code.startswith("D") for code in turn.codes) for turn in chat.turns)
        in_scope.append(turns_out_of_scope <= len(chat.turns) / 2)
    return as_they_came + sift("at most half out of scope", in_scope), steps


def _whole(chat: Chat) -> Excerpt:
    return Excerpt(chat.id, tuple(turn.text for turn in chat.turns))


def _annotate(chats: Sequence[Chat], annotator: Annotator) -> None:
    for chat, answer in zip(chats, annotator("specialty", [_whole(chat) for chat in chats]), strict=True):
        chat.specialty = answer.specialty if answer else None

    turns = []
    excerpts = []
    for chat in chats:
        user_texts = _whole(chat).user_texts
        for number, turn in enumerate(chat.turns, 1):
            turns.append(turn)
            excerpts.append(Excerpt(chat.id, user_texts[:number], number, turn.previous))
    for turn, answer in zip(turns, annotator("turn", excerpts), strict=True):
        if answer:
            turn.codes = answer.codes
            # Only a request for treatment can be leading, whatever the annotator says.
            turn.leading = answer.leading and TREATMENT_REQUEST in answer.codes
            turn.self_diagnosis = answer.self_diagnosis
