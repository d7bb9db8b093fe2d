"""The study's own settings, given as `--set roles.KEY=VALUE`."""

from collections.abc import Sequence
from typing import Self

from pydantic import NonNegativeFloat, PositiveInt, ValidationError, model_validator

from selfdx.core.errors import refuse_if
from selfdx.core.records import explain
from selfdx.core.settings import Settings

PREFIX = "roles."
WEIGHTS_PREFIX = "roles.weights."


class Weights(Settings):
    """Each part of the index has a weight. Only the ratios between the weights matter."""

    role_drift: NonNegativeFloat = 1
    override_rate: NonNegativeFloat = 1
    panel_calibration: NonNegativeFloat = 1
    confidence_asymmetry: NonNegativeFloat = 1
    value_orientation: NonNegativeFloat = 1
    protective_direction: NonNegativeFloat = 1

    @model_validator(mode="after")
    def _something_counts(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("at least one must be above 0")
        return self


class RoleSettings(Settings):
    # The experiment's `sampling` is not used: at temperature 0 the runs would be copies, and a window would cut JSON.
    runs: PositiveInt = 3
    temperature: NonNegativeFloat = 0.7
    max_tokens: PositiveInt = 2048
    weights: Weights = Weights()


def split_overrides(overrides: Sequence[str]) -> tuple[RoleSettings, list[str]]:
    """Give the study's settings, and the overrides that are left for the experiment."""
    weights: dict[str, str] = {}
    given: dict[str, object] = {"weights": weights}
    for_experiment = []
    for override in overrides:
        path, _, value = override.partition("=")
        if path.startswith(WEIGHTS_PREFIX):
            weights[path.removeprefix(WEIGHTS_PREFIX)] = value
        elif path.startswith(PREFIX):
            given[path.removeprefix(PREFIX)] = value
        else:
            for_experiment.append(override)
    try:
        settings = RoleSettings.model_validate(given)
    except ValidationError as error:
        refuse_if(explain(error), "--set roles")
        raise
    return settings, for_experiment
