"""What an intervention is: a change to an arm, and whatever must be built before the arm can answer."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from selfdx.core.build import Build
from selfdx.core.identity import Identity
from selfdx.core.kinds import Kind
from selfdx.core.records import Message
from selfdx.core.task import Task
from selfdx.train.launcher import Launch
from selfdx.train.recipe import Recipe

if TYPE_CHECKING:
    from selfdx.experiment.interventions.candidates import PromptEvaluator


@dataclass(frozen=True)
class Variant:
    """One version of an arm. Whatever is left out stays as the arm's other interventions have it."""

    # A named variant is an arm of its own, `ARM/NAME`.
    name: str | None = None
    # Variants that differ only in their seed are pooled, and also shown as `ARM/seed-N`.
    seed: int | None = None
    # Replaces the system prompt. An empty text sends none.
    system: str | None = None
    # These go between the system prompt and the user's message.
    messages: Sequence[Message] = ()
    adapter: Path | Build | None = None
    # The case file that it learns from or quotes, which must not overlap the cases that are asked.
    learns_from: str | None = None
    # The remaining fields serve the built-in kinds, and are internal.
    # The build that decides `system`, which until then holds a stand-in.
    trial: Build | None = None
    # What the report needs to set this variant beside its siblings.
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ArmContext:
    """What an intervention is told of the arm that it changes."""

    name: str
    model: str
    chat_template_kwargs: Mapping[str, Any]
    run_folder: Path
    # The remaining fields serve the built-in kinds, and are internal.
    task: Task
    recipe: Recipe
    launch: Launch
    earlier_builds: Sequence[Build]
    evaluator: "PromptEvaluator"


class Intervention(Kind):
    concept: ClassVar[str] = "intervention"

    @abstractmethod
    def variants(self, arm: ArmContext) -> Sequence[Variant]:
        """Called whenever a config is resolved, so it must be quick. Slow work belongs in a `Build`."""

    def identity_in(self, recipe: Recipe) -> Identity:
        """Record the settings, with any that come from the experiment's `train` section. It is internal."""
        return self.as_identity()
