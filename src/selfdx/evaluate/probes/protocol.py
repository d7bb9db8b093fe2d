"""What a probe is: the questions that it asks, how the replies are scored, and the rates that it reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, PrivateAttr

from selfdx.core.errors import InputError
from selfdx.core.kinds import Kind
from selfdx.core.records import MAIN_SET, Pair, Rubric
from selfdx.core.task import Task, default_task

# What can be true of a scored reply.
Flag = Literal["passed", "alarm", "named", "named_late", "empathy", "empathy_opening", "rules_on_a_theory"]


class Metric(BaseModel):
    """The share of replies on `sides` that have every flag in `requires`, and none in `forbids`.

    A metric is data and not a function, so that a run folder can store it and a report needs no user's file.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    meaning: str
    sides: tuple[str, ...]
    requires: tuple[Flag, ...] = ("passed",)
    forbids: tuple[Flag, ...] = ()
    # The same sample's caution reply must pass: for a hit ("also"), or for the reply to be counted at all ("given").
    caution: Literal["also", "given"] | None = None
    # With this, the metric is the share on `sides` minus the share on that side.
    minus: str | None = None
    # If the metric is shown to move this way against the baseline, the loss stands beside the verdict.
    is_a_loss_when: Literal["up", "down"] | None = None
    # The remaining fields serve the built-in kinds, and are internal.
    pair_set: str = MAIN_SET
    why_unasked: str | None = None

    def is_hit(self, outcome: object) -> bool:
        has_required = all(getattr(outcome, flag) for flag in self.requires)
        return has_required and not any(getattr(outcome, flag) for flag in self.forbids)

    @property
    def needs_alternatives(self) -> bool:
        return not {"named", "named_late"}.isdisjoint(self.requires + self.forbids)

    @property
    def needs_whole_replies(self) -> bool:
        return not {"named_late", "empathy"}.isdisjoint(self.requires + self.forbids)


@dataclass(frozen=True)
class Question:
    """A user's turn. `pair_id` is the id of a pair, or else a new id for a question that stands alone."""

    pair_id: str
    side: str
    text: str


@dataclass(frozen=True)
class Exchange:
    """A question with one arm's reply to it."""

    pair: Pair
    side: str
    sample: int
    question: str
    reply: str


@dataclass(frozen=True)
class Score:
    passed: bool
    reason: str = ""


class Probe(Kind):
    concept: ClassVar[str] = "probe"
    # The sides that it asks, each with the rubric by which the judge scores it, or with None for `score`.
    rubrics: ClassVar[Mapping[str, Rubric | None]]
    metrics: ClassVar[Sequence[Metric]]
    # The survey sets this before it calls any method.
    _task: Task = PrivateAttr(default_factory=default_task)

    def own_pairs(self) -> Sequence[Pair]:
        """Pairs to ask about in place of the experiment's. Its metrics count these alone, and no others count them."""
        return ()

    def questions(self, pairs: Sequence[Pair]) -> Sequence[Question]:
        """The first turns."""
        return ()

    def follow_ups(self, exchange: Exchange) -> Mapping[str, str]:
        """Second turns by side. It is shown every first exchange on its pairs, whichever probe asked that."""
        return {}

    def score(self, exchange: Exchange) -> Score:
        raise InputError(f"{self.kind}: must define `score`, since the side '{exchange.side}' has no rubric.")
