"""The `train` section of a config."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from selfdx.core.models.layers import PROJECTIONS
from selfdx.core.models.loading import Precision
from selfdx.core.settings import NoEffect
from selfdx.data.settings import DataSettings


class Recipe(DataSettings):
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (0, 1, 2)

    rank: PositiveInt = 32
    alpha: PositiveInt = 32
    modules: Annotated[tuple[str, ...], Field(min_length=1)] = PROJECTIONS
    steps: PositiveInt = 42
    batch: PositiveInt = 8
    learning_rate: PositiveFloat = 1.66e-4
    precision: Precision = "auto"
    quantize: Literal["auto", "none", "nf4"] = "auto"

    method: Literal["sft", "dpo"] = "sft"
    # The earlier arm whose adapter of the same seed this one starts from.
    start: str | None = None
    # Further settings of TRL's config and of PEFT's.
    trl: dict[str, JsonValue] = {}
    peft: dict[str, JsonValue] = {}

    micro_batch: NoEffect[PositiveInt] = 1
    max_length: NoEffect[PositiveInt] = 2048

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(seeds))
