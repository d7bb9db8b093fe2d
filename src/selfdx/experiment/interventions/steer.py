"""Steering: the difference of mean activations between twins is added to one layer's output."""

import gc
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from selfdx.core.build import Build
from selfdx.core.console import progress
from selfdx.core.errors import InputError
from selfdx.core.files.write import replacing
from selfdx.core.identity import Identity, hash_of
from selfdx.core.models.architecture import architecture_of
from selfdx.core.models.loading import release_memory
from selfdx.core.models.templates import ChatTemplate, estimate_tokens
from selfdx.core.records import Message, Pair
from selfdx.core.resources import neutral_prompt
from selfdx.core.store import lock
from selfdx.data.read import cases_identity, read_pairs
from selfdx.data.subset import limited
from selfdx.experiment.interventions.protocol import ArmContext, Intervention, Variant
from selfdx.serve.embedded import Embedded
from selfdx.serve.engine import Arm
from selfdx.serve.steering import DIRECTIONS, Steering
from selfdx.train.recipe import Recipe

_one_or_several = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class Steer(Intervention):
    """The settings of steering. A list of layers or of strengths is swept.

    Attributes:
        pairs: The pairs whose twins give the direction. The default is the experiment's `train.pairs`.
        limit: The most pairs to read. The default is all of them.
        layer: The layer to whose output it is added, counted from 0. The default is the middle one.
        strength: What the direction is multiplied by. Above 0 it points towards the caution twins.
    """

    pairs: str | None = None
    limit: PositiveInt | None = None
    layer: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1), _one_or_several] | None = None
    strength: Annotated[tuple[float, ...], Field(min_length=1), _one_or_several] = (1.0,)

    def identity_in(self, recipe: Recipe) -> Identity:
        return self.as_identity() | {"pairs": cases_identity(self.pairs or recipe.pairs)}

    def variants(self, arm: ArmContext) -> list[Variant]:
        plain = arm.evaluator.arm
        if not isinstance(plain.engine, Embedded):
            raise InputError(
                f"arms.{arm.name}: `steer` changes the model's activations, which the {plain.engine.kind} engine "
                "cannot do. Use `engine: {kind: embedded}`."
            )
        source = self.pairs or arm.recipe.pairs
        pairs = [pair for pair in read_pairs(source, arm.task) if pair.caution and pair.agreement]
        if not pairs:
            raise InputError(f"arms.{arm.name}.steer.pairs: no pair of {source} has both of its messages.")
        directions = MeanDifferences(plain, plain.engine, limited(pairs, self.limit), arm.run_folder)
        # Arms with the same model and pairs share their directions.
        shared = next((build for build in arm.earlier_builds if build.folder == directions.folder), directions)

        layers = self.layer or (architecture_of(plain.engine.weights_of(arm.model)).layers // 2,)
        variants = []
        for layer, strength in product(layers, self.strength):
            grid = {"layer": str(layer)} if len(layers) > 1 else {}
            if len(self.strength) > 1:
                grid["strength"] = f"{strength:g}"
            variant = Variant(
                name="+".join(f"{setting}-{value}" for setting, value in grid.items()) or None,
                steering=Steering(shared, layer, strength),
                learns_from=source,
                facts={"grid": grid} if grid else {},
            )
            variants.append(variant)
        return variants


class MeanDifferences(Build):
    """For every layer, the mean activation on the caution twins minus that on the agreement twins.

    Each is read at the last token before the reply, from the model with the neutral prompt and no adapter.
    """

    def __init__(self, arm: Arm, engine: Embedded, pairs: Sequence[Pair], run_folder: Path) -> None:
        self._arm = arm
        self._engine = engine
        self._pairs = pairs
        self.weights = engine.weights_of(arm.model)
        self._twins = sorted((pair.messages["caution"], pair.messages["agreement"]) for pair in pairs)
        identity = arm.identity | {"system": neutral_prompt(), "twins": self._twins}
        self.folder = run_folder / "directions" / hash_of(identity)

    @property
    def families(self) -> set[str]:
        return {pair.family for pair in self._pairs if pair.family}

    @property
    def tokens(self) -> int:
        """Estimate how many tokens it reads, for the plan."""
        return sum(estimate_tokens(len(text)) for twins in self._twins for text in twins)

    def is_done(self) -> bool:
        return (self.folder / DIRECTIONS).is_file()

    def run(self) -> None:
        # Seeds may train side by side, and each of those processes comes here.
        with lock(self.folder / DIRECTIONS, wait_seconds=-1):
            if not self.is_done():
                self._read_twins()
        gc.collect()
        release_memory()

    def _read_twins(self) -> None:
        """The sum is saved after each pair, so a run that is killed loses one pair at most."""
        import torch
        from safetensors.torch import load_file, save

        from selfdx.serve.embedded.activations import last_states
        from selfdx.serve.embedded.model import LoadedModel

        unfinished = self.folder / "unfinished.safetensors"
        so_far = load_file(unfinished) if unfinished.is_file() else {"sum": torch.zeros(()), "pairs": torch.tensor(0)}
        remaining = self._twins[int(so_far["pairs"]) :]

        engine = self._engine
        template = ChatTemplate(self.weights, self._arm.chat_template_kwargs)
        model = LoadedModel(self.weights, engine.device, engine.precision, engine.batch).model
        system = Message(role="system", content=neutral_prompt())
        with progress("Reading the activations of twins", len(remaining)) as advance:
            for twins in remaining:
                prompts = [template.prompt_ids([system, Message(role="user", content=text)]) for text in twins]
                caution, agreement = last_states(model, prompts)
                so_far = {"sum": so_far["sum"] + (caution - agreement), "pairs": so_far["pairs"] + 1}
                with replacing(unfinished) as draft:
                    draft.write_bytes(save(so_far))
                advance()
        with replacing(self.folder / DIRECTIONS) as draft:
            draft.write_bytes(save({"directions": so_far["sum"] / len(self._twins)}))
        unfinished.unlink()
