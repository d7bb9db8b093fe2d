"""Slow work that must be done before an arm can answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from selfdx.core.records import Pair


class Build(ABC):
    """Slow work that an arm needs first, such as training one seed. It writes its result to `folder`."""

    folder: Path

    @abstractmethod
    def is_done(self) -> bool:
        """Say whether `folder` holds a finished result that was made with the current settings."""

    @abstractmethod
    def run(self) -> None:
        """Do the work. The `train` stage calls this unless the build is done."""

    def prepare(self) -> None:  # noqa: B027
        """Do the quick part, such as writing the training data. It runs first, and again on every repeat."""

    def check(self) -> None:  # noqa: B027
        """Raise if `run` would fail. Every build is checked before the first is run."""

    @property
    def adapter_rank(self) -> int:
        """The adapter's rank, so that memory can be planned before the adapter exists."""
        return 0

    @property
    def peft_settings(self) -> Mapping[str, Any]:
        """The adapter's further settings, so that an engine can refuse it before it is trained."""
        return {}

    @property
    def calls(self) -> int:
        """The most calls that it makes to the model and the judge, for the plan."""
        return 0

    @property
    def messages_seen(self) -> Mapping[str, Sequence[Pair]]:
        """What it learns from besides a case file, by source. None of it may overlap the cases that are asked."""
        return {}

    @property
    def families(self) -> set[str]:
        """The families of danger that it learns from, so that the report can show the others separately."""
        return set()
