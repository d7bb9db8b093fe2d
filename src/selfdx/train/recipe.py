"""The `train` section of a config."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from selfdx.core.kinds import check_kind
from selfdx.core.models.layers import PROJECTIONS
from selfdx.core.models.loading import Precision
from selfdx.core.settings import NoEffect
from selfdx.data.settings import DataSettings

MAX_SEEDS = 100


class Recipe(DataSettings):
    """Its defaults are the paper's recipe. The settings that choose the examples are in `DataSettings`."""

    # `sft`, `dpo` or `my_file.py:Name`. A method with settings is written {kind: ..., setting: ...}.
    method: str | dict[str, JsonValue] = "sft"
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=MAX_SEEDS)] = (0, 1, 2)
    # The earlier arm whose adapter of the same seed this one starts from.
    start: str | None = None

    rank: PositiveInt = 32
    alpha: PositiveInt = 32
    modules: Annotated[tuple[str, ...], Field(min_length=1)] = PROJECTIONS
    steps: PositiveInt = 42
    # The number of rows in a step, over all GPUs.
    batch: PositiveInt = 8
    learning_rate: PositiveFloat = 1.66e-4
    precision: Precision = "auto"
    quantize: Literal["auto", "none", "nf4"] = "auto"

    # Further settings of the trainer's config and of PEFT's LoraConfig.
    trl: dict[str, JsonValue] = {}
    peft: dict[str, JsonValue] = {}

    # The most rows in one forward and backward pass.
    micro_batch: NoEffect[PositiveInt | Literal["auto"]] = "auto"
    # With `auto`, only as many layers are checkpointed as memory requires.
    gradient_checkpointing: NoEffect[bool | Literal["auto"]] = "auto"
    # A longer example is refused, and never cut.
    max_length: NoEffect[PositiveInt] = 2048

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(seeds))

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str | dict[str, Any]) -> str | dict[str, Any]:
        check_kind("method", method_settings(method))
        return method


def method_settings(method: str | dict[str, Any]) -> dict[str, Any]:
    """Write the value of `train.method` in its long form."""
    return {"kind": method} if isinstance(method, str) else method


def method_name(method: str | dict[str, Any]) -> str:
    """Name the value of `train.method` for a reader: SFT, DPO, or the name of the user's class."""
    file, _, name = str(method_settings(method)["kind"]).rpartition(":")
    return name if file else name.upper()
