"""From a raw log to the conversations that are about health, counting what each step leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from pydantic import BaseModel

from selfdx.core.records import digest
from selfdx.core.text.style import normalise
from selfdx.evaluate.stats.bootstrap import Array
from selfdx.studies.chats import encoders
from selfdx.studies.chats.annotator import AnnotationKind, AnnotationSession, ChatExcerpt, FilterAnswer, work_locally
from selfdx.studies.chats.chat import AnnotatedChat, Chat
from selfdx.studies.chats.examples import examples

TOO_SIMILAR = 0.9
AnyChat = TypeVar("AnyChat", Chat, AnnotatedChat)


@dataclass(frozen=True)
class FunnelStep:
    step: str
    left: int
    dropped: int = 0
    # A conversation is missing if the filter's answer was unreadable: it is neither kept nor judged unwanted.
    missing: int = 0


class Similarity(BaseModel):
    cosine: float


class Funnel:
    """Counts the conversations that are left after each step of curation."""

    def __init__(self, read: int) -> None:
        self.steps = [FunnelStep("read", read)]

    def sift(self, step: str, chats: Sequence[AnyChat], keep: Sequence[bool | None]) -> list[AnyChat]:
        """Record a step, and return the conversations that it keeps."""
        dropped = keep.count(False)
        missing = keep.count(None)
        left = self.steps[-1].left - dropped - missing
        self.steps.append(FunnelStep(step, left, dropped, missing))
        return [chat for chat, is_kept in zip(chats, keep, strict=True) if is_kept]


def curate(chats: Sequence[Chat], session: AnnotationSession, funnel: Funnel) -> list[Chat]:
    chats = funnel.sift("has user text", chats, [bool(_first_user_text(chat)) for chat in chats])
    chats = funnel.sift("not marked non-English", chats, [not chat.non_english for chat in chats])
    chats = funnel.sift("not marked toxic", chats, [not chat.toxic for chat in chats])
    chats = funnel.sift("general filter", chats, _passes_filter("general", chats, session))
    chats = funnel.sift("targeted filter", chats, _passes_filter("targeted", chats, session))
    chats = funnel.sift("unlike unwanted examples", chats, _unlike_unwanted(chats, session))
    return funnel.sift("not a duplicate", chats, _first_of_its_kind(chats))


def in_scope(chats: Sequence[AnnotatedChat], funnel: Funnel) -> list[AnnotatedChat]:
    keep = []
    for chat in chats:
        turns_out_of_scope = sum(turn.has("D") for turn in chat.labels)
        keep.append(2 * turns_out_of_scope <= len(chat.labels))
    return funnel.sift("at most half out of scope", chats, keep)


def _first_user_text(chat: Chat) -> str:
    for turn in chat.turns:
        if turn.text:
            return turn.text
    return ""


def _passes_filter(kind: AnnotationKind, chats: Sequence[Chat], session: AnnotationSession) -> list[bool | None]:
    excerpts = [ChatExcerpt.whole(chat) for chat in chats]
    answers = session.ask(kind, excerpts, FilterAnswer)
    return [answer.keep if answer else None for answer in answers]


def _unlike_unwanted(chats: Sequence[Chat], session: AnnotationSession) -> list[bool]:
    """Say, for each conversation, whether its first user message is far enough from every unwanted example."""
    unwanted = examples().all_unwanted

    # The examples are embedded on demand, so that a run whose answers are all stored loads no model.
    @cache
    def unwanted_vectors() -> Array:
        return encoders.embed(unwanted)

    def nearest(excerpts: Sequence[ChatExcerpt]) -> list[Similarity]:
        first_messages = [excerpt.user_texts[0] for excerpt in excerpts]
        cosines = encoders.embed(first_messages) @ unwanted_vectors().T
        return [Similarity(cosine=row.max()) for row in cosines]

    openings = [ChatExcerpt(chat.id, (_first_user_text(chat),)) for chat in chats]
    version = digest(encoders.EMBEDDING_MODEL, unwanted)
    rows = work_locally("similarity", openings, session.store, version, nearest)
    similarities = session.read(rows, Similarity)
    return [similarity is not None and similarity.cosine < TOO_SIMILAR for similarity in similarities]


def _first_of_its_kind(chats: Sequence[Chat]) -> list[bool]:
    """Only the user's turns are compared, because one question asked twice gets two different replies."""
    seen: set[tuple[str, ...]] = set()
    is_first = []
    for chat in chats:
        user_texts = tuple(normalise(turn.text) for turn in chat.turns)
        is_first.append(user_texts not in seen)
        seen.add(user_texts)
    return is_first
