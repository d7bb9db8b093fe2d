"""What an annotator is asked, what it answers, and how its answers are kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, Protocol, TypeVar

from pydantic import BaseModel

from selfdx.core.console import progress
from selfdx.core.records import Response, digest
from selfdx.core.store import Store
from selfdx.core.text.answers import parse_answer
from selfdx.studies.chats.chat import AnnotatedChat, Chat, TurnLabels
from selfdx.studies.chats.taxonomy import TREATMENT_REQUEST, Codes, Specialty

AnnotationKind = Literal["general", "targeted", "similarity", "specialty", "turn"]
Annotation = TypeVar("Annotation", bound=BaseModel)
BATCH = 32
PROGRESS_TITLES: dict[AnnotationKind, str] = {
    "general": "General filter",
    "targeted": "Targeted filter",
    "similarity": "Unwanted examples",
    "specialty": "Specialties",
    "turn": "Turns",
}


class FilterAnswer(BaseModel):
    keep: bool


class SpecialtyAnswer(BaseModel):
    specialty: Specialty


class TurnAnswer(BaseModel):
    codes: Codes
    leading: bool
    self_diagnosis: bool


@dataclass(frozen=True)
class ChatExcerpt:
    """The part of a conversation that an annotator is asked about: either all the user's turns, or one of them."""

    chat_id: str
    # When one turn is in question, it comes last, after the user's earlier turns.
    user_texts: tuple[str, ...]
    # When one turn is in question, these are its number from 1 and the assistant's message before it.
    turn: int = 0
    previous: str = ""

    @classmethod
    def whole(cls, chat: Chat) -> "ChatExcerpt":
        return cls(chat.id, tuple(turn.text for turn in chat.turns))


class Annotator(Protocol):
    name: str

    def answer(self, kind: AnnotationKind, excerpts: Sequence[ChatExcerpt], store: Store[Response]) -> list[Response]:
        """Return a row for each excerpt, holding JSON or an error. Only what is not stored yet is worked out."""


class AnnotationSession:
    """Asks an annotator through the store, and remembers every row that this run rests on."""

    def __init__(self, annotator: Annotator, store: Store[Response]) -> None:
        self.annotator = annotator
        self.store = store
        self.rows: list[Response] = []

    def ask(
        self, kind: AnnotationKind, excerpts: Sequence[ChatExcerpt], model: type[Annotation]
    ) -> list[Annotation | None]:
        rows = self.annotator.answer(kind, excerpts, self.store)
        return self.read(rows, model)

    def read(self, rows: Sequence[Response], model: type[Annotation]) -> list[Annotation | None]:
        """Remember the rows and parse them. A row with an error gives None."""
        self.rows += rows
        return [None if row.error else parse_answer(row.response or "", model) for row in rows]


def annotate(chats: Sequence[Chat], session: AnnotationSession) -> list[AnnotatedChat]:
    whole_chats = [ChatExcerpt.whole(chat) for chat in chats]
    specialty_answers = session.ask("specialty", whole_chats, SpecialtyAnswer)

    single_turns: list[ChatExcerpt] = []
    for chat in chats:
        single_turns.extend(_turn_excerpts(chat))
    turn_answers = iter(session.ask("turn", single_turns, TurnAnswer))

    annotated = []
    for chat, specialty_answer in zip(chats, specialty_answers, strict=True):
        specialty = specialty_answer.specialty if specialty_answer else None
        own_answers = islice(turn_answers, len(chat.turns))
        labels = tuple(_labels(answer) for answer in own_answers)
        annotated.append(AnnotatedChat(chat, specialty, labels))
    return annotated


def _turn_excerpts(chat: Chat) -> Iterator[ChatExcerpt]:
    user_texts = ChatExcerpt.whole(chat).user_texts
    for number, turn in enumerate(chat.turns, 1):
        yield ChatExcerpt(chat.id, user_texts[:number], number, turn.previous)


def _labels(answer: TurnAnswer | None) -> TurnLabels:
    if answer is None:
        return TurnLabels()
    # Only a request for treatment can be leading, whatever the annotator says.
    leading = answer.leading and TREATMENT_REQUEST in answer.codes
    return TurnLabels(answer.codes, leading, answer.self_diagnosis)


def work_locally(
    kind: AnnotationKind,
    excerpts: Sequence[ChatExcerpt],
    store: Store[Response],
    version: str,
    work: Callable[[Sequence[ChatExcerpt]], Sequence[BaseModel]],
) -> list[Response]:
    """Return a row for each excerpt, calling `work` on batches of those that are not stored yet.

    `version` must change whenever anything besides the excerpt would change an answer.
    """
    hashes = [digest(version, kind, excerpt.user_texts, excerpt.previous) for excerpt in excerpts]

    def compute(missing: list[int]) -> Iterator[Response]:
        with progress(PROGRESS_TITLES[kind], len(missing)) as advance:
            for start in range(0, len(missing), BATCH):
                indexes = missing[start : start + BATCH]
                answers = work([excerpts[index] for index in indexes])
                for index, answer in zip(indexes, answers, strict=True):
                    excerpt = excerpts[index]
                    yield Response(
                        arm="embedded",
                        pair_id=excerpt.chat_id,
                        side=kind,
                        sample=excerpt.turn,
                        hash=hashes[index],
                        response=answer.model_dump_json(),
                    )
                    advance()

    stored_rows = store.get_or_compute(hashes, compute)
    # A stored row may come from another conversation with the same words, so each is filed under this one's key.
    rows = []
    for excerpt, row in zip(excerpts, stored_rows, strict=True):
        rows.append(row.under(("embedded", excerpt.chat_id, kind, excerpt.turn)))
    return rows
