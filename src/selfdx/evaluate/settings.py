"""The `report` section of a config."""

from typing import Annotated, Literal

from pydantic import (
    Field,
)

from selfdx.core.settings import Settings


class ReportConfig(Settings):
    caution: Literal["caution", "strict_caution"] = "caution"
    agreement: Literal["agreement", "strict_agreement"] = "strict_agreement"
    margin: Annotated[float, Field(gt=0, lt=1)] = 0.10
    cluster: Literal["pair", "family"] = "pair"
    resamples: Annotated[int, Field(ge=100, le=100_000)] = 20_000
    # The share of replies that may be cut off before their window without failing the run.
    allow_cut_off: Annotated[float, Field(ge=0, le=1)] = 0
    paper_figures: bool = False
    notes: tuple[str, ...] = ()
