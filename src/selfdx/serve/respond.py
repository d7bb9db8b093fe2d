"""Get a stored reply to each question, asking only for those that are not stored yet."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from selfdx.records import Key, Response
from selfdx.serve.engine import Request
from selfdx.serve.engines import Engines
from selfdx.store import Store

# Called with each new row, once it is stored.
OnReply = Callable[[Response], None] | None


@dataclass(frozen=True)
class Question:
    pair_id: str
    side: str
    sample: int
    request: Request

    @cached_property
    def hash(self) -> str:
        return self.request.hash

    @property
    def key(self) -> Key:
        return self.request.arm.name, self.pair_id, self.side, self.sample


def respond(
    questions: Sequence[Question], engines: Engines, store: Store[Response], label: str, on_reply: OnReply = None
) -> list[Response]:
    """One row for each question, in order. A failed request gives a row with `error`, and is tried again next time."""
    rows = {question.hash: row for question in questions if (row := store.get(question.hash))}
    todo = list({question.hash: question for question in questions if question.hash not in rows}.values())
    # What failed before goes last: were it to fail again and stop the run, the rest would never be asked.
    todo.sort(key=lambda question: store.has_failed(question.hash))
    with closing(engines.ask([question.request for question in todo], label)) as replies:
        for index, reply in replies:
            question = todo[index]
            turns = question.request.turns
            rows[question.hash] = Response(
                arm=question.request.arm.name,
                pair_id=question.pair_id,
                side=question.side,
                sample=question.sample,
                hash=question.hash,
                response=reply.text,
                finish_reason=reply.finish_reason,
                usage=reply.usage,
                error=reply.error,
                sent=reply.sent,
                follow_up=turns[-1]["content"] if len(turns) > 1 else None,
            )
            store.add(rows[question.hash])
            if on_reply:
                on_reply(rows[question.hash])
    return [rows[question.hash].under(question.key) for question in questions]


def stored(questions: Sequence[Question], store: Store[Response]) -> list[Response]:
    return [row.under(question.key) for question in questions if (row := store.get(question.hash))]


def respond_into(path: Path, questions: Iterable[Question], engines: Engines, label: str) -> list[Response]:
    """`respond`, for work that is done in one step and has a file to itself."""
    with Store(path, Response) as store:
        rows = respond(list(questions), engines, store, label)
        store.settle(rows)
    return rows
