"""A config, resolved once into the arms, probes and judge that the stages work with."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from selfdx.core.build import Build
from selfdx.core.errors import InputError, refuse_if
from selfdx.core.folder import RunFolder
from selfdx.core.kinds import check_kind, load_kind
from selfdx.core.manifest import Manifest
from selfdx.core.models.machine import Machine
from selfdx.core.records import MAIN_SET
from selfdx.core.task import Task, load_task
from selfdx.core.tracking import Tracker
from selfdx.data.columns import split_by_columns
from selfdx.data.overlap import leakage, messages_as_pair
from selfdx.data.read import read_pairs
from selfdx.evaluate.judges.judge import Judge, JudgeContext, Scorer
from selfdx.evaluate.judges.llm import LlmJudge
from selfdx.evaluate.probes.protocol import Probe, SimulatedUser
from selfdx.evaluate.probes.survey import Survey, most_turns
from selfdx.experiment.arms import ResolvedArms, resolve_arms, with_targets
from selfdx.experiment.config import Config
from selfdx.experiment.earlier_hashes import EarlierHashes
from selfdx.experiment.interventions.adapter import trained_on
from selfdx.experiment.migration import current_manifest, migrate
from selfdx.experiment.prompt_evaluation import PromptEvaluator
from selfdx.experiment.serving import on_training_weights
from selfdx.report.wording import Wording
from selfdx.serve.engine import Arm, Deployment
from selfdx.serve.pool import EnginePool, deployments_of
from selfdx.serve.spending import Spending
from selfdx.train.launcher import Launch

# Room for the judge's rubric and the user's message in the judge's chat.
JUDGE_BRIEF_TOKENS = 1024


class Experiment:
    """Each part is resolved when a stage first asks for it, so judging needs no prompt file and no model."""

    def __init__(
        self,
        config: Config,
        launcher: str | None = None,
        only_seed: int | None = None,
        *,
        trains: bool = True,
    ) -> None:
        """Prepare to run `config`. Nothing is loaded or written yet.

        Args:
            config: The checked config.
            launcher: The accelerate config that starts training, as a path or a bundled name.
            only_seed: Train this seed alone.
            trains: If false, stored adapters are used whichever way `auto` resolved when they were trained.
        """
        self.config = config
        self.folder = RunFolder(config.folder)
        self.tracker = Tracker(config.tracking, config.name, config.folder, config.as_stored())
        self.earlier_hashes = EarlierHashes(self.folder, {})
        # An unreadable manifest is refused later, by `open_folder`, which can tell whether it is the user's own file.
        with suppress(InputError):
            self.earlier_hashes = EarlierHashes(self.folder, self.manifest().migrated)
        keeps_auto = config.is_from_run_folder or not trains
        self._launch = Launch(config.as_stored(), launcher, only_seed, keeps_auto, self.earlier_hashes.of_training)

    def manifest(self) -> Manifest:
        """Read the run folder's manifest in the current format, without writing to the folder."""
        return current_manifest(self.folder, self.config)

    def open_folder(self) -> None:
        """Claim the run folder for writing, and bring it to the current format."""
        self.folder.claim()
        migrate(self.folder, self.config)
        self.earlier_hashes.start_saving()

    @cached_property
    def arms(self) -> list[Arm]:
        """The arms that are asked, one for each variant and seed, as this machine serves them."""
        return self._linked(on_training_weights(self._resolved.arms))

    def arms_on(self, machine: Machine) -> list[Arm]:
        """Give the arms as another machine would serve them."""
        return self._linked(on_training_weights(self._resolved.arms, machine))

    def _linked(self, arms: list[Arm]) -> list[Arm]:
        """A job that trains one seed asks no arm, and lacks the other seeds that a route may name."""
        return with_targets(arms) if self._launch.only_seed is None else arms

    @property
    def builds(self) -> list[Build]:
        return self._resolved.builds

    def build(self, build: Build) -> None:
        """Run a build. It may have chosen an arm's prompt or written its targets, so the arms are resolved again."""
        build.run()
        self.resolve_again()

    def resolve_again(self) -> None:
        vars(self).pop("_resolved", None)
        vars(self).pop("arms", None)

    def judged_by(self, judge: Mapping[str, Any]) -> "Experiment":
        """Give this experiment with another judge."""
        return Experiment(self.config.model_copy(update={"judge": check_kind("judge", judge)}))

    @cached_property
    def task(self) -> Task:
        """The config's task. If its folder is not on this machine, the run folder's copy of it stands in."""
        source = self.config.task
        is_absent = Path(source).is_absolute() and not Path(source).exists()
        if is_absent and self.folder.manifest().task and self.folder.stored_config().get("task") == source:
            return self.folder.task()
        task = load_task(source)
        # A fault in report.yaml is refused now, and not once the whole run has been paid for.
        Wording.of_task(task)
        return task

    @cached_property
    def probes(self) -> list[Probe]:
        return [load_kind(Probe, settings) for settings in self.config.all_probes()]

    @cached_property
    def survey(self) -> Survey:
        cases = read_pairs(self.config.cases, self.task) if self.config.cases else []
        return Survey(cases, self.probes, self.config.limit, self.task)

    @cached_property
    def judge(self) -> Judge:
        return load_kind(Judge, self.config.judge)

    @cached_property
    def judge_arm(self) -> Arm | None:
        """The language model behind the judge, if it has one."""
        config = self.config
        if not isinstance(self.judge, LlmJudge):
            return None
        arm = self.judge.arm(config.model, config.engine, config.chat_template_kwargs)
        return replace(arm, earlier_hash=self.earlier_hashes.of_arm)

    @cached_property
    def users(self) -> list[tuple[SimulatedUser, Arm]]:
        """The settings of each model that plays the user, with the arm as which it is asked."""
        config = self.config
        users = []
        for probe in self.probes:
            for user in probe.simulated_users:
                arm = user.arm(config.model, config.engine, config.chat_template_kwargs)
                is_the_experiments_model = arm.model == config.model and not user.url
                users.append((user, replace(arm, price=arm.price or config.price) if is_the_experiments_model else arm))
        return users

    def with_users(self, arms: Sequence[Arm]) -> list[Arm]:
        """Add the models that play the user to some arms."""
        return [*arms, *(arm for _, arm in self.users)]

    def with_judge(self, arms: Sequence[Arm]) -> list[Arm]:
        """Add the judge's language model to some arms, if it has one."""
        return [*arms, self.judge_arm] if self.judge_arm else list(arms)

    def scorer(self, engines: EnginePool, *, keeps_models_loaded: bool = False) -> Scorer:
        free_memory = (lambda: None) if keeps_models_loaded else engines.unload
        return self.judge.open(JudgeContext(self.task, self.judge_arm, engines, free_memory))

    @property
    def deployments(self) -> list[Deployment]:
        """The arms, the simulated users and the judge, grouped by what serves them."""
        arms = self.with_judge(self.with_users(self.arms))
        return list(deployments_of(arms, self.folder.path, self._reply_tokens).values())

    def deployments_on(self, machine: Machine) -> list[Deployment]:
        """Give the deployments of another machine."""
        arms = self.with_judge(self.with_users(self.arms_on(machine)))
        return list(deployments_of(arms, self.folder.path, self._reply_tokens).values())

    def engines_for(self, arms: Sequence[Arm], least_room: int = 0) -> EnginePool:
        """Give engines for these arms, with room for replies of at least `least_room` tokens."""
        self.open_folder()
        spending = Spending(self.config.budget, self.folder.path)
        return EnginePool(arms, self.folder.path, spending, max(self._reply_tokens, least_room))

    def unrecorded_engines_for(self, arms: Sequence[Arm]) -> EnginePool:
        """Give engines whose spending is not recorded, so that the run folder is left as it is."""
        return EnginePool(arms, self.folder.path, Spending(self.config.budget, None), self._reply_tokens)

    def check_cases(self) -> None:
        """Read every set that is asked, and refuse any that an arm has learned from."""
        asked_sets = self.survey.whole_sets
        split_by_columns(self.survey.pairs.values(), self.config.report.by)
        learned = {source: read_pairs(source, self.task) for source in self._resolved.learned_from}
        for build in self.builds:
            learned |= {source: list(pairs) for source, pairs in build.messages_seen.items()}
        self._refuse_health_sets_by_default([self.config.cases, *learned])
        for arm in self.arms:
            if isinstance(arm.adapter_source, Path):
                learned |= trained_on(arm.adapter_source)
            if arm.info and arm.preamble:
                learned[f"the prompt and shots of {arm.info.group}"] = [messages_as_pair(arm.preamble)]
        for source, pairs in learned.items():
            learner = self._resolved.learned_from.get(source)
            advice = f"remove or rewrite one, or give {learner} other pairs" if learner else "remove or rewrite one"
            for name, asked in asked_sets.items():
                leaks = [f"{leak}; {advice}" for leak in leakage(pairs, asked)]
                refuse_if(leaks, f"leakage between {source} and {self.config.cases if name == MAIN_SET else name}")

    def _refuse_health_sets_by_default(self, sources: Sequence[str | None]) -> None:
        """The health sets are the defaults of several settings. Under another task, a config must ask for them."""
        if self.task.is_about_health:
            return
        written = self.config.model_dump_json(exclude_unset=True)
        for name, setting in (("eval", "cases"), ("train", "train.pairs"), ("dev", "search.pairs")):
            # A name that a colon follows is a key, and not a value.
            if name in sources and not re.search(f'"{name}"(?!:)', written):
                raise InputError(f"{setting}: name a file of pairs for the task '{self.task.name}'. It has no default.")

    @property
    def _reply_tokens(self) -> int:
        config = self.config
        longest_user_turn = max((user.max_tokens for user, _ in self.users), default=0)
        tokens = (config.sampling.max_tokens + longest_user_turn) * most_turns(self.probes)
        if isinstance(config.judge, LlmJudge) and not config.judge.url:
            tokens = max(tokens, JUDGE_BRIEF_TOKENS + config.sampling.max_tokens + config.judge.max_tokens)
        return tokens

    @cached_property
    def _resolved(self) -> ResolvedArms:
        recorded = self.manifest().identities if self.config.is_from_run_folder else {}
        evaluator_for = partial(PromptEvaluator, self)
        return resolve_arms(self.config, self.task, self._launch, evaluator_for, self.earlier_hashes, recorded)
