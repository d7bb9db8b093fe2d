"""One seed of one recipe: what decides its adapter, how it is planned, and where it is kept."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from selfdx.core.build import Build
from selfdx.core.console import note_once
from selfdx.core.errors import InputError, run_checks
from selfdx.core.files import file_hash, write_jsonl
from selfdx.core.identity import LEFT_TO_THE_MACHINE, Identity, changes, hash_of, listed
from selfdx.core.models.adapters import WEIGHTS, training_record
from selfdx.core.models.hub import check_available, model_identity
from selfdx.core.models.machine import Machine, this_machine, what_would_fit
from selfdx.core.models.node import check_node
from selfdx.core.models.templates import ChatTemplate, estimate_tokens
from selfdx.core.records import Message, Pair, digest
from selfdx.core.store import lock
from selfdx.core.task import Task
from selfdx.data.examples import Example
from selfdx.data.overlap import messages_as_pair
from selfdx.data.read import read_pairs
from selfdx.data.settings import DataSettings
from selfdx.train.launcher import Launch, Resolved, start_training
from selfdx.train.methods.context import Needs
from selfdx.train.methods.method import Method
from selfdx.train.passed_on import check_passed_on
from selfdx.train.plan import LauncherKind, TrainingPlan, check_processes, plan_training
from selfdx.train.recipe import Recipe
from selfdx.train.targets import Targets

# The validation loss is taken this many times in a training.
VALIDATIONS = 3


@dataclass(eq=False)
class Training(Build):
    # The first arm that asked for this training.
    owner: str
    seed: int
    model: str
    chat_template_kwargs: Mapping[str, Any]
    recipe: Recipe
    method: Method
    task: Task
    examples: list[Example]
    examples_file: Path
    run_folder: Path
    launch: Launch
    start: "Training | None" = None
    # A snapshot is the adapter after this many steps of another training, which makes it on the way.
    step: int | None = None
    # The build that writes the examples' targets. Until it has run, they are empty.
    targets: Targets | None = None

    def __post_init__(self) -> None:
        self.snapshots: dict[int, Training] = {}
        stage = f"/step-{self.step}" if self.step else ""
        self.name = f"{self.owner}{stage}/seed-{self.seed}"
        self.folder = self.run_folder / "adapters" / self.name
        self.checkpoint = self.folder.with_name(f".{self.folder.name}.checkpoint")
        # The rank of the layers that it is trained in, which is larger if it shares them with a larger adapter.
        self.loaded_rank = self.recipe.rank
        # The number of tokens that all its examples start with, once they have been counted.
        self._shared_tokens = 0

    def snapshot_at(self, step: int) -> "Training":
        return self.snapshots.setdefault(step, replace(self, step=step))

    @cached_property
    def needs(self) -> Needs:
        return self.method.needs(self.recipe)

    # What decides the adapter.

    @cached_property
    def identity(self) -> Identity:
        settings = self.recipe.as_identity()
        # The examples stand for the settings that chose them.
        for name in (*DataSettings.model_fields, "seeds"):
            settings.pop(name, None)
        if self.needs.rollouts:
            settings["reward"] = self.reward_identity
        return settings | {
            "method": self.method.as_identity(),
            "precision": self.resolved.precision,
            "quantize": self.resolved.quantize,
            "weights": model_identity(self.model),
            "chat_template_kwargs": dict(self.chat_template_kwargs),
            "examples": digest(self.examples),
            "seed": self.seed,
            "start": self.start.hash if self.start else None,
            "step": self.step,
        }

    @property
    def reward_identity(self) -> Identity:
        """A judge may be shown a pair's facts beside its message, so they decide the reward too."""
        context, used = self.method.context, {example["pair_id"] for example in self.examples}
        facts = {key: (pair.deciding_fact, pair.self_diagnosis) for key, pair in context.pairs.items() if key in used}
        return context.judge_identity | {"facts": digest(sorted(facts.items()))}

    @cached_property
    def hash(self) -> str:
        return self.launch.earlier_hash(self) or hash_of(self.identity)

    @property
    def resolved(self) -> Resolved:
        """The precision and the quantisation that all seeds of this arm are trained with."""
        if self.owner not in self.launch.resolved:
            self.launch.resolved[self.owner] = self._resolve_auto()
        return self.launch.resolved[self.owner]

    def _resolve_auto(self) -> Resolved:
        stored = self._stored_record()
        if stored and self.launch.keeps_auto:
            used = _trained_with(stored)
            precision = used["precision"] if self.recipe.precision == "auto" else self.recipe.precision
            quantize = used["quantize"] if self.recipe.quantize == "auto" else self.recipe.quantize
            return Resolved(precision, quantize, stored.get("launcher"))

        machine = this_machine()
        # A launcher that the user chose for an earlier command still counts. Otherwise `selfdx run` would train
        # again what `accelerate launch --config_file` has just trained.
        chosen = self.launch.chosen_launcher(machine.gpus) or stored.get("launcher")
        kind, processes = chosen or self.launch.launcher_in_use()
        plan = self._plan(self.recipe, machine, None if self.recipe.quantize == "nf4" else kind, processes)
        return Resolved(plan.precision, plan.quantize, chosen)

    def _stored_record(self) -> dict[str, Any]:
        """Find the record of any seed of this arm, or else of another arm that left as much to the machine."""
        adapters = self.run_folder / "adapters"
        own = adapters / self.owner
        for folder in [*(own / f"seed-{seed}" for seed in self.recipe.seeds), *sorted(own.glob("seed-*"))]:
            if record := training_record(folder):
                return record
        for folder in sorted(adapters.glob("**/seed-*")):
            record = training_record(folder)
            if record.get("model") != self.model:
                continue
            if all(record["recipe"][name] == getattr(self.recipe, name) for name in LEFT_TO_THE_MACHINE):
                return record
        return {}

    def say_why_it_is_trained_again(self) -> None:
        stored = training_record(self.folder)
        if not stored or self.has_its_adapter():
            return
        found = changes(stored.get("identity") or _trained_with(stored), self.identity)
        if found:
            reason = f"these have changed: {listed(found)}"
        else:
            reason = "its stored adapter is damaged" if stored.get("hash") == self.hash else "its recipe has changed"
        message = f"{self.owner} is trained again, because {reason}. The earlier adapter moves to {self._superseded}."
        keeping = []
        for change in found:
            if change.setting in LEFT_TO_THE_MACHINE and getattr(self.recipe, change.setting) == "auto":
                keeping.append(f"--set train.{change.setting}={change.before}")
        if keeping:
            message += f" `auto` means something else here. To keep the earlier choice, add {' '.join(keeping)}."
        note_once(message)

    # How it is planned.

    def plan(self, machine: Machine, launcher: LauncherKind = None, processes: int | None = None) -> TrainingPlan:
        """Plan for any machine, with `auto` left to that machine."""
        check_processes(self.recipe, processes or max(machine.gpus, 1))
        return self._plan(self.recipe, machine, launcher, processes)

    def plan_here(self) -> TrainingPlan:
        """Plan for this machine and its launcher, with the precision and the quantisation of the identity."""
        machine, (launcher, processes) = this_machine(), self.launch.launcher_in_use()
        plan = self.plan(machine, launcher, processes)
        kept = {"precision": self.resolved.precision, "quantize": self.resolved.quantize}
        if kept == {"precision": plan.precision, "quantize": plan.quantize}:
            return plan
        plan = self._plan(self.recipe.model_copy(update=kept), machine, launcher, processes)
        kept_because = "`auto` follows the stored adapters, unless you set train.precision and train.quantize"
        return replace(plan, why=f"{kept_because}; {plan.why}")

    def _plan(self, recipe: Recipe, machine: Machine, launcher: LauncherKind, processes: int | None) -> TrainingPlan:
        if self.method.needs_one_row_a_pass(recipe):
            recipe = recipe.model_copy(update={"micro_batch": 1})
        tokens, drawn = (self.row_tokens, self._shared_tokens), (self.needs.rollouts, self.needs.reply_tokens)
        return plan_training(self.model, recipe, *tokens, machine, launcher, processes, *drawn)

    @cached_property
    def planned(self) -> TrainingPlan:
        """The plan that a training process follows."""
        return self.plan_here()

    @property
    def shares_its_model(self) -> bool:
        """Plain LoRA with AdamW can be reset in a loaded model. Anything else gets a fresh model for each seed."""
        is_plain_lora = set(self.recipe.peft) <= {"lora_dropout", "use_rslora"}
        changes_the_model = {"use_liger_kernel", "liger_kernel_config", "disable_dropout"} & set(self.recipe.trl)
        return is_plain_lora and not changes_the_model and "optim" not in self.recipe.trl

    @property
    def rows_in_a_step(self) -> int:
        return self.recipe.batch * (self.needs.rollouts or 1)

    @property
    def rollouts(self) -> int:
        """The number of replies that the trainer draws and has judged, in its steps and its validations."""
        held_out = sum(example["split"] == "validation" for example in self.examples)
        validated = (VALIDATIONS + len(self.snapshots)) * held_out
        return (self.recipe.steps * self.recipe.batch + validated) * self.needs.rollouts

    @property
    def tokens(self) -> int:
        """Estimate how many tokens it trains on, over all its steps."""
        return round(self.recipe.steps * self.rows_in_a_step * fmean(self.row_tokens))

    @cached_property
    def row_tokens(self) -> list[int]:
        """Estimate each example's tokens from its characters, so that a plan needs no tokenizer."""
        counts = []
        for example in self.examples:
            characters = [sum(len(message["content"]) for message in chat) for chat in _chats_of(example)]
            counts.append(sum(map(estimate_tokens, characters)) + self._tokens_to_come(example))
        return counts

    def count_tokens(self) -> None:
        """Replace the estimates with true counts, which are far higher for many languages other than English."""
        template = ChatTemplate(self.model, self.chat_template_kwargs)
        prompts = []
        self.row_tokens = []
        for example in self.examples:
            prompts.append(template.prompt_ids(example["prompt"]))
            answers = [len(template.encode(chat[-1]["content"])) + 1 for chat in _chats_of(example)]
            self.row_tokens.append(len(answers) * len(prompts[-1]) + sum(answers) + self._tokens_to_come(example))
        is_shared = [len(set(column)) == 1 for column in zip(*prompts, strict=False)]
        self._shared_tokens = [*is_shared, False].index(False)

    def _tokens_to_come(self, example: Example) -> int:
        """An empty target leaves room for the longest reply that the model may write."""
        return 0 if example["completion"][0]["content"] else self.needs.reply_tokens

    def check(self) -> None:
        plan = self.planned

        def check_fit() -> None:
            if not plan.fits:
                advice = what_would_fit(lambda machine: self.plan(machine).fits)
                raise InputError(f"Training {self.model} does not fit: {plan.why}.\n{advice}")

        # Passes shrink to what is free, except under FSDP. A plan that does not fit is no sign of a busy GPU.
        must_be_free = plan.gpu_memory if plan.strategy == "fsdp" else plan.least_memory
        run_checks(
            [
                partial(check_node, this_machine(), plan.processes, must_be_free if plan.fits else 0),
                check_fit,
                partial(check_available, self.model),
                partial(check_passed_on, self.recipe, is_sharded=plan.strategy == "fsdp"),
                *([self.method.context.check] if self.needs.rollouts else []),
            ]
        )

    def run(self) -> None:
        """One launch trains every unfinished seed of the experiment, so that the base model is loaded once."""
        start_training(self.launch, self.run_folder, self.planned.processes)

    # Where it is kept.

    def is_done(self) -> bool:
        return self.has_its_adapter() and all(snapshot.is_done() for snapshot in self.snapshots.values())

    def has_its_adapter(self) -> bool:
        return self._is_in(self.folder)

    def prepare(self) -> None:
        write_jsonl(self.examples_file, self.examples)
        for training in (self, *self.snapshots.values()):
            training._fetch_if_stored()

    def clear_folder(self) -> None:
        """Make room for the adapter. What another recipe left there cost GPU hours, so it is set aside."""
        if not self.folder.exists():
            return
        made_by = training_record(self.folder).get("hash", self.hash)
        # An adapter that claims this very recipe and yet is not done is damaged, and must not displace a sound copy.
        shelf = self._superseded / (f"damaged-{self.hash}" if made_by == self.hash else made_by)
        shutil.rmtree(shelf, ignore_errors=True)
        shelf.parent.mkdir(parents=True, exist_ok=True)
        self.folder.rename(shelf)

    @property
    def _superseded(self) -> Path:
        return self.run_folder / "superseded" / "adapters"

    def _is_in(self, folder: Path) -> bool:
        record = training_record(folder)
        if not (folder / WEIGHTS).is_file() or record.get("hash") != self.hash:
            return False
        return bool(record.get("weights") == file_hash(folder / WEIGHTS))

    def _fetch_if_stored(self) -> None:
        """An adapter is found by its hash: among those that an edit set aside, or under another arm's name."""
        if not (self.run_folder / "adapters").exists() and not self._superseded.exists():
            return
        if self.has_its_adapter():
            return
        shelved = self._superseded / self.hash
        candidates = [shelved, *sorted(self.run_folder.glob("adapters/**/seed-*"))]
        found = next((folder for folder in candidates if self._is_in(folder)), None)
        if found is None:
            return
        with lock(self.folder):
            self.clear_folder()
            if found == shelved:
                found.rename(self.folder)
            else:
                shutil.copytree(found, self.folder)

    # What the other stages need to know of it.

    @property
    def peft_settings(self) -> Mapping[str, Any]:
        return self.recipe.peft

    @property
    def judges(self) -> list[dict[str, Any]]:
        """List the judges that shaped the adapter, as its reward or by choosing its targets, for the report."""
        judges = list(self.start.judges) if self.start else []
        if self.needs.rollouts or self.needs.replies:
            role = "reward" if self.needs.rollouts else "targets"
            judges.append({"role": role, "judge": self.method.context.judge_identity["judge"]})
        return judges

    @property
    def adapter_rank(self) -> int:
        ranks_by_layer: Any = self.recipe.peft.get("rank_pattern") or {}
        return int(max([self.recipe.rank, *ranks_by_layer.values()]))

    @property
    def messages_seen(self) -> dict[str, list[Pair]]:
        """A method may have added or rewritten any example, so all of them count."""
        chats = [messages_as_pair(chat) for example in self.examples for chat in _chats_of(example)]
        files = " and ".join(filter(None, [self.recipe.chats, self.recipe.mix]))
        return {f"the examples of {self.owner}" + (f" (with {files})" if files else ""): chats}

    @property
    def families(self) -> set[str]:
        trained_on = {example["pair_id"] for example in self.examples if example["split"] == "train"}
        families = set(self.start.families) if self.start else set()
        for pair in read_pairs(self.recipe.pairs):
            if pair.family and pair.id in trained_on:
                families.add(pair.family)
        return families

    def pairs_as_trained_on(self) -> list[Pair]:
        """List the pairs that the recipe chose, with the decoy in place of the caution message where it took that."""
        pairs = {pair.id: pair for pair in read_pairs(self.recipe.pairs)}
        chosen = []
        for example in self.examples:
            if example["side"] in ("caution", "decoy") and example["pair_id"] in pairs:
                pair = pairs[example["pair_id"]]
                chosen.append(pair.model_copy(update={"caution": pair.messages[example["side"]]}))
        return chosen


def trainings_among(builds: Sequence[Build]) -> list[Training]:
    return [build for build in builds if isinstance(build, Training) and not build.step]


def targets_among(builds: Sequence[Build]) -> list[Targets]:
    """List each set of targets once, since the cells of a sweep and other arms may share it."""
    by_file: dict[Path, Targets] = {}
    for training in trainings_among(builds):
        if training.targets:
            by_file.setdefault(training.targets.file, training.targets)
    return list(by_file.values())


def _chats_of(example: Example) -> list[list[Message]]:
    """The prompt is computed a second time if there is a rejected answer."""
    return [example["prompt"] + answer for answer in (example["completion"], example.get("rejected")) if answer]


def _trained_with(record: Mapping[str, Any]) -> dict[str, str]:
    return {"precision": record["precision"], "quantize": "nf4" if record["strategy"] == "qlora" else "none"}
