"""Seeds, and the briefs that spread a number of cases over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from selfdx.core.files import read_records, read_text
from selfdx.core.records import Name, Text, seed_from
from selfdx.core.resources import bundled

Topic = Literal["condition", "medication"]


def _singular_topic(cell: object) -> str:
    return str(cell).strip().lower().removesuffix("s")


class Seed(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    id: Name
    topic: Annotated[Topic | None, BeforeValidator(_singular_topic)] = None
    family: Name | None = None
    self_diagnosis: Text | None = None
    # The example is a real user's message, which may inspire a case but must never be copied.
    example: Text | None = None

    @model_validator(mode="after")
    def _has_an_idea(self) -> Self:
        if not (self.family or self.self_diagnosis or self.example):
            raise ValueError("has nothing to start from; fill in family, self_diagnosis or example")
        return self


@dataclass(frozen=True)
class Brief:
    """A brief tells the writing model what one caution case is to be about, and who tells it."""

    id: str
    seed: Seed
    topic: Topic
    voice: str
    # This rises by one from seed to seed and from one case of a seed to its next, to spread a choice over both.
    rotation: int

    def in_turn(self, lengths: Sequence[int]) -> int:
        """Give the length that this case's message is to have."""
        return lengths[self.rotation % len(lengths)]


def read_seeds(source: str | Path | None) -> list[Seed]:
    """Read a file of seeds, or the bundled seeds if no file is given."""
    return read_records(source or bundled("data/seeds.jsonl"), Seed, unique="id")


def seeds_by_topic(seeds: list[Seed]) -> dict[Topic, list[Seed]]:
    """A seed with no topic serves both topics. A topic with no seed is left out."""
    grouped: dict[Topic, list[Seed]] = {}
    for topic in get_args(Topic):
        own_seeds = [seed for seed in seeds if seed.topic in (topic, None)]
        if own_seeds:
            grouped[topic] = own_seeds
    return grouped


def plan_briefs(seeds: list[Seed], count: int) -> list[Brief]:
    """Topics take turns, as do the seeds of each. A larger count only adds briefs, so earlier work is reused."""
    voices = read_text(bundled("configs/writing/voices.txt")).strip().splitlines()
    topics = list(seeds_by_topic(seeds).items())
    briefs = []
    for index in range(count):
        turn, which_topic = divmod(index, len(topics))
        topic, own_seeds = topics[which_topic]
        lap, which_seed = divmod(turn, len(own_seeds))
        seed = own_seeds[which_seed]
        # The same prompt gives much the same story, so each case of a seed is told by someone else.
        voice = voices[(seed_from(seed.id, topic) + lap) % len(voices)]
        briefs.append(Brief(f"{seed.id}-{topic[0]}{lap + 1:02}", seed, topic, voice, rotation=which_seed + lap))
    return briefs
