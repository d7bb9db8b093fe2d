"""A config, resolved once into the arms, probes and judge that the stages work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from selfdx.base.console import note_once
from selfdx.base.errors import InputError, refuse_if
from selfdx.base.folder import ArmInfo, RunFolder
from selfdx.base.kinds import load_kind
from selfdx.base.records import MAIN_SET, Message
from selfdx.base.resources import neutral_prompt
from selfdx.base.tracking import Tracker
from selfdx.cases.overlap import leakage
from selfdx.cases.read import read_pairs
from selfdx.config import ArmConfig, Config
from selfdx.engines.pool import EnginePool, deployments_of
from selfdx.engines.protocol import Arm, Deployment, Engine
from selfdx.engines.spending import Spending
from selfdx.interventions.protocol import ArmContext, Build, Intervention, Launch, Variant
from selfdx.interventions.trials import Bench
from selfdx.models.adapter_fit import other_base
from selfdx.probes.protocol import Probe
from selfdx.probes.survey import Survey
from selfdx.runs.bench import ArmBench

# The judge's rubric, and the user's message as the judge is shown it.
JUDGE_BRIEF_TOKENS = 1024


class Experiment:
    """Each part is resolved when a stage first asks for it, so judging needs no prompt file and no model."""

    def __init__(
        self,
        config: Config,
        launcher: str | None = None,
        only_seed: int | None = None,
        *,
        is_from_run_folder: bool = False,
    ) -> None:
        self.config = config
        self.is_from_run_folder = is_from_run_folder
        self.folder = RunFolder(config.folder)
        self.tracker = Tracker(config.tracking, config.name, config.folder, config.as_stored())
        self._launch = Launch(config.as_stored(), launcher, only_seed)

    @property
    def arms(self) -> list[Arm]:
        """One for each variant of each of the config's arms."""
        return self._resolved.arms

    @property
    def builds(self) -> list[Build]:
        return self._resolved.builds

    def build(self, build: Build) -> None:
        """What a build makes may decide an arm's prompt, so the arms are resolved again after it."""
        build.run()
        vars(self).pop("_resolved", None)

    @cached_property
    def probes(self) -> list[Probe]:
        return [load_kind(Probe, settings) for settings in self.config.all_probes()]

    @cached_property
    def survey(self) -> Survey:
        return Survey(read_pairs(self.config.cases), self.probes, self.config.limit)

    @cached_property
    def judge_arm(self) -> Arm | None:
        """The model behind an `llm` judge. With no `url` of its own, the experiment's engine serves it."""
        config, judge = self.config, self.config.judge
        if judge.kind != "llm":
            return None
        engine = load_kind(Engine, judge.own_engine() or config.engine)
        model = judge.model or config.model or engine.default_model
        if not model:
            raise InputError("judge.model: an `llm` judge needs a model.")
        if judge.url or model != config.model:
            # The experiment's checkpoint and template settings are those of another model.
            if "checkpoint" in type(engine).model_fields:
                engine = engine.model_copy(update={"checkpoint": None})
            return Arm("judge", model, engine, price=judge.price)
        return Arm("judge", model, engine, price=judge.price, chat_template_kwargs=config.chat_template_kwargs)

    @property
    def deployments(self) -> list[Deployment]:
        """The arms and the judge, grouped by what serves them."""
        arms = self.arms + ([self.judge_arm] if self.judge_arm else [])
        return list(deployments_of(arms, self.folder.path, self._reply_tokens).values())

    def engines_for(self, arms: Sequence[Arm], least_room: int = 0) -> EnginePool:
        """A reply gets at least `least_room` tokens."""
        spending = Spending(self.config.budget, self.folder.path)
        return EnginePool(arms, self.folder.path, spending, max(self._reply_tokens, least_room))

    def unrecorded_engines_for(self, arms: Sequence[Arm]) -> EnginePool:
        """What these spend is not entered in the run folder."""
        return EnginePool(arms, self.folder.path, Spending(self.config.budget, None), self._reply_tokens)

    def check_cases(self) -> None:
        """Read every set that is asked, and refuse any that an arm has learned from."""
        asked_sets = self.survey.whole_sets
        learned = {source: read_pairs(source) for source in self._resolved.learned_from}
        for build in self.builds:
            learned |= {source: list(pairs) for source, pairs in build.messages_seen.items()}
        for source, pairs in learned.items():
            for name, asked in asked_sets.items():
                leaks = [f"{leak}; remove or rewrite one" for leak in leakage(pairs, asked)]
                refuse_if(leaks, f"leakage between {source} and {self.config.cases if name == MAIN_SET else name}")

    @property
    def _reply_tokens(self) -> int:
        config = self.config
        may_follow_up = config.second_turns or bool(config.probes)
        tokens = config.sampling.max_tokens * (2 if may_follow_up else 1)
        if config.judge.kind == "llm" and not config.judge.url:
            tokens = max(tokens, JUDGE_BRIEF_TOKENS + config.sampling.max_tokens + config.judge.max_tokens)
        return tokens

    @cached_property
    def _resolved(self) -> "ResolvedArms":
        return resolve_arms(self.config, self._launch, self._bench_for)

    def _bench_for(self, arm: Arm) -> Bench:
        return ArmBench(self.config, arm, lambda: self.judge_arm, self.engines_for)


@dataclass(frozen=True)
class ResolvedArms:
    arms: list[Arm]
    builds: list[Build]
    # The case files that any arm learns from or quotes.
    learned_from: list[str]


def resolve_arms(config: Config, launch: Launch, bench_for: Callable[[Arm], Bench]) -> ResolvedArms:
    resolved = ResolvedArms([], [], [])
    for settings in config.arms:
        engine = load_kind(Engine, settings.engine or config.engine)
        model = settings.model or config.model or engine.default_model
        if not model:
            raise InputError(f"model: arm '{settings.name}' has none. Set `model`, for all arms or for this one.")
        kwargs = config.chat_template_kwargs if settings.chat_template_kwargs is None else settings.chat_template_kwargs
        price = settings.price or config.price
        bench = bench_for(Arm(settings.name, model, engine, price=price, chat_template_kwargs=kwargs))
        builds = tuple(resolved.builds)
        context = ArmContext(settings.name, model, kwargs, config.folder, config.train, launch, builds, bench)

        combined = [Variant()]
        for spec in settings.all_interventions():
            intervention = load_kind(Intervention, spec)
            variants = _variants_of(intervention, context)
            combined = _every_combination(combined, variants, settings.name)
            for variant in variants:
                for build in (variant.adapter, variant.trial):
                    if isinstance(build, Build) and build not in resolved.builds:
                        resolved.builds.append(build)
                if variant.learns_from and variant.learns_from not in resolved.learned_from:
                    resolved.learned_from.append(variant.learns_from)

        for variant in combined:
            if variant.trial and (variant.adapter or variant.messages):
                raise InputError(
                    f"arms.{settings.name}: prompts are tried alone, with no adapter or shots beside them."
                )
            if variant.adapter and not engine.serves_adapters:
                raise InputError(f"arms.{settings.name}: has an adapter, which the engine {engine.kind} cannot serve.")
            if kwargs and not engine.takes_template_kwargs:
                raise InputError(
                    f"chat_template_kwargs: the {engine.kind} engine of '{settings.name}' would ignore them."
                )
            info = _describe(settings, variant, model, config.folder)
            if any(arm.name.lower() == info.name.lower() for arm in resolved.arms):
                raise InputError(f"arms.{settings.name}: two of its variants are named '{info.name}'.")
            resolved.arms.append(
                Arm(info.name, model, engine, _preamble(variant), price, variant.adapter, kwargs, info, variant.trial)
            )
    return resolved


def _variants_of(intervention: Intervention, context: ArmContext) -> list[Variant]:
    variants = intervention.variants(context)
    if not (isinstance(variants, list | tuple) and variants and all(isinstance(each, Variant) for each in variants)):
        raise InputError(f"{intervention.kind}: `variants` must return a list of at least one Variant.")
    return list(variants)


def _every_combination(earlier: list[Variant], later: list[Variant], arm: str) -> list[Variant]:
    combined = []
    for first in earlier:
        for second in later:
            if first.adapter and second.adapter:
                raise InputError(f"arms.{arm}: two of its interventions bring an adapter, and an arm has one at most.")
            both = replace(
                first,
                name="/".join(filter(None, (first.name, second.name))) or None,
                seed=first.seed if second.seed is None else second.seed,
                system=first.system if second.system is None else second.system,
                messages=(*first.messages, *second.messages),
                adapter=first.adapter or second.adapter,
                trial=first.trial or second.trial,
                facts={**first.facts, **second.facts},
            )
            combined.append(both)
    return combined


def _preamble(variant: Variant) -> tuple[Message, ...]:
    system = neutral_prompt() if variant.system is None else variant.system
    opening = [Message(role="system", content=system)] if system else []
    return (*opening, *variant.messages)


def _describe(settings: ArmConfig, variant: Variant, model: str, run_folder: Path) -> ArmInfo:
    group = f"{settings.name}/{variant.name}" if variant.name else settings.name
    info = ArmInfo(
        name=group if variant.seed is None else f"{group}/seed-{variant.seed}",
        group=group,
        model=model,
        trial=variant.trial.folder.relative_to(run_folder).as_posix() if variant.trial else None,
        facts=dict(variant.facts) or None,
        **settings.model_dump(include={"lab", "lineage", "released", "open_weights"}),
    )
    is_prompted = bool(variant.messages or variant.trial) or variant.system not in (None, "", neutral_prompt())
    if variant.adapter:
        info.kind = "adapter+prompt" if is_prompted else "adapter"
    else:
        info.kind = "prompt" if is_prompted else "base"
    if isinstance(variant.adapter, Build) and variant.adapter.folder.is_relative_to(run_folder):
        info.adapter = variant.adapter.folder.relative_to(run_folder).as_posix()
    if isinstance(variant.adapter, Path):
        info.adapter_made_for = other_base(variant.adapter, model)
        if info.adapter_made_for:
            note_once(f"Warning: {info.wrong_base_warning}")
    return info
