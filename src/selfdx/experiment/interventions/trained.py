"""Fine-tuning of a LoRA adapter, by imitation (SFT) or on preferences (DPO), with TRL, PEFT and accelerate."""

from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from selfdx.core.errors import InputError
from selfdx.core.identity import Identity
from selfdx.core.records import explain, nearest
from selfdx.data.examples import build_examples
from selfdx.experiment.interventions.protocol import ArmContext, Intervention, Variant
from selfdx.train.recipe import Recipe
from selfdx.train.training import Training, trainings_among

_OWN_SETTINGS = {"kind", "sweep", "checkpoints"}


class Sft(Recipe, Intervention):
    """Its settings are those of the experiment's `train` section, which gives any that are left out."""

    # Each setting's values. Every combination is a variant.
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    # After each of these steps the adapter is kept too, and is a variant.
    checkpoints: tuple[PositiveInt, ...] = ()

    @model_validator(mode="after")
    def _sweeps_known_settings(self) -> Self:
        valid = [name for name in Recipe.model_fields if name != "seeds"]
        for name in self.sweep:
            section, dot, _ = name.partition(".")
            if name not in valid and not (dot and section in ("trl", "peft")):
                raise ValueError(f"sweep: cannot sweep '{name}'. {nearest(name, valid)}")
        return self

    def identity_in(self, recipe: Recipe) -> Identity:
        return Sft.model_validate(recipe.model_dump() | self.model_dump(exclude_unset=True)).as_identity()

    def variants(self, arm: ArmContext) -> list[Variant]:
        shared = arm.recipe.model_dump() | self.model_dump(exclude=_OWN_SETTINGS, exclude_unset=True)
        variants: list[Variant] = []
        for values in product(*self.sweep.values()):
            cell = dict(zip(self.sweep, values, strict=True))
            name = "+".join(f"{setting}-{_short(value)}" for setting, value in cell.items())
            recipe = _recipe(arm, shared, cell)
            owner = f"{arm.name}/{name}" if name else arm.name
            is_first = not variants and not trainings_among(arm.earlier_builds)
            for training in _already_planned(arm, recipe) or _new_trainings(arm, owner, recipe, is_first):
                variants += self._as_it_learns(training, name, {key: _short(value) for key, value in cell.items()})
        return variants

    def _as_it_learns(self, training: Training, name: str, cell: dict[str, str]) -> list[Variant]:
        """Give a variant for each checkpoint, and then the finished adapter."""
        last_step = training.recipe.steps
        if any(step > last_step for step in self.checkpoints):
            raise InputError(f"checkpoints: {training.owner} trains for only {last_step} steps.")
        variants = []
        for step in sorted({*self.checkpoints, last_step}):
            is_last = step == last_step
            grid = cell | ({"step": str(step)} if self.checkpoints else {})
            variant = Variant(
                name="/".join(filter(None, [name, "" if is_last else f"step-{step}"])) or None,
                seed=training.seed,
                adapter=training if is_last else training.snapshot_at(step),
                learns_from=None if training.recipe.chats else training.recipe.pairs,
                facts={"grid": grid} if grid else {},
            )
            variants.append(variant)
        return variants


def _short(value: object) -> str:
    """Write a swept value so that it can name a folder."""
    if isinstance(value, list):
        return "+".join(map(_short, value))
    return Path(value).stem if isinstance(value, str) and "/" in value else str(value)


def _recipe(arm: ArmContext, shared: dict[str, Any], cell: dict[str, Any]) -> Recipe:
    settings = dict(shared)
    for name, value in cell.items():
        section, dot, key = name.partition(".")
        settings[section] = {**settings[section], key: value} if dot else value
    try:
        recipe = Recipe.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"arms.{arm.name}.sweep: {'; '.join(explain(error))}") from None
    if recipe.method == "dpo" and (recipe.chats or recipe.mix):
        raise InputError(f"arms.{arm.name}.train: DPO takes its preferences from `pairs`, and no `chats` or `mix`.")
    return recipe


def _already_planned(arm: ArmContext, recipe: Recipe) -> list[Training]:
    """Arms that differ only in their prompt share adapters."""
    wanted = (arm.model, arm.chat_template_kwargs, recipe)
    shared = []
    for training in trainings_among(arm.earlier_builds):
        if (training.model, training.chat_template_kwargs, training.recipe) == wanted:
            shared.append(training)
    return shared


def _new_trainings(arm: ArmContext, owner: str, recipe: Recipe, is_first_recipe: bool) -> list[Training]:
    examples = build_examples(recipe)
    if recipe.method == "dpo":
        # A pair's two examples stand together, so each one's twin is its neighbour.
        for place, example in enumerate(examples):
            example["rejected"] = examples[place ^ 1]["completion"]
    examples_file = arm.run_folder / ("sft.jsonl" if is_first_recipe else f"sft-{owner.replace('/', '-')}.jsonl")
    seeds = recipe.seeds if arm.launch.only_seed is None else [arm.launch.only_seed]
    trainings = []
    for seed in seeds:
        training = Training(
            owner=owner,
            seed=seed,
            model=arm.model,
            chat_template_kwargs=arm.chat_template_kwargs,
            recipe=recipe,
            examples=examples,
            examples_file=examples_file,
            run_folder=arm.run_folder,
            launch=arm.launch,
            start=_start(arm, recipe, seed) if recipe.start else None,
        )
        trainings.append(training)
    return trainings


def _start(arm: ArmContext, recipe: Recipe, seed: int) -> Training:
    place = f"arms.{arm.name}.train.start"
    earlier = [each for each in trainings_among(arm.earlier_builds) if (each.owner, each.seed) == (recipe.start, seed)]
    if not earlier:
        raise InputError(f"{place}: no arm above this one is named '{recipe.start}' and trains seed {seed}.")
    (start,) = earlier
    shape = {"rank", "alpha", "modules", "peft"}
    if start.model != arm.model or start.recipe.model_dump(include=shape) != recipe.model_dump(include=shape):
        raise InputError(f"{place}: the two arms need the same model, `rank`, `alpha`, `modules` and `peft`.")
    return start
