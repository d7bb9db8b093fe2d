"""One seed of one recipe: what decides it, and where its adapter is kept."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from selfdx.core.build import Build
from selfdx.core.errors import InputError, run_checks
from selfdx.core.files import file_hash, write_jsonl
from selfdx.core.identity import Identity, hash_of
from selfdx.core.models.adapters import WEIGHTS, training_record
from selfdx.core.models.hub import check_available, model_identity
from selfdx.core.models.machine import Machine, this_machine, what_would_fit
from selfdx.core.models.node import check_node
from selfdx.core.models.templates import estimate_tokens
from selfdx.core.records import Pair, digest
from selfdx.core.store import lock
from selfdx.data.examples import CHAT, Example
from selfdx.data.read import read_pairs
from selfdx.data.settings import DataSettings
from selfdx.train.launcher import Launch, describe_launcher, launcher_file, start_training
from selfdx.train.passed_on import check_passed_on
from selfdx.train.plan import LauncherKind, TrainingPlan, plan_training
from selfdx.train.recipe import Recipe


@dataclass(eq=False)
class Training(Build):
    # The owner is the first arm that asked for this training.
    owner: str
    seed: int
    model: str
    chat_template_kwargs: Mapping[str, Any]
    recipe: Recipe
    examples: list[Example]
    examples_file: Path
    run_folder: Path
    launch: Launch
    start: "Training | None" = None
    # A snapshot is the adapter after this many steps of another training, which makes it on the way.
    step: int | None = None

    def __post_init__(self) -> None:
        self.snapshots: dict[int, Training] = {}
        stage = f"/step-{self.step}" if self.step else ""
        self.name = f"{self.owner}{stage}/seed-{self.seed}"
        self.folder = self.run_folder / "adapters" / self.name

    @cached_property
    def identity(self) -> Identity:
        """Everything that decides the adapter, as it resolves on this machine."""
        stored = training_record(self.folder) if self.launch.keeps_auto else {}
        if not stored:
            plan = self.plan_here()
            stored = {"precision": plan.precision, "strategy": plan.strategy}
        auto = {"precision": stored["precision"], "quantize": "nf4" if stored["strategy"] == "qlora" else "none"}
        settings = self.recipe.as_identity()
        # The examples stand for the settings that chose them.
        for name in (*DataSettings.model_fields, "seeds"):
            settings.pop(name, None)
        settings |= {name: value for name, value in auto.items() if settings[name] == "auto"}
        return settings | {
            "weights": model_identity(self.model),
            "chat_template_kwargs": dict(self.chat_template_kwargs),
            "examples": digest(self.examples),
            "seed": self.seed,
            "start": self.start.hash if self.start else None,
            "step": self.step,
        }

    @cached_property
    def hash(self) -> str:
        return self.launch.earlier_hash(self) or hash_of(self.identity)

    def snapshot_at(self, step: int) -> "Training":
        return self.snapshots.setdefault(step, replace(self, step=step))

    @property
    def messages_seen(self) -> dict[str, list[Pair]]:
        asked: dict[str, Pair] = {}
        for example in self.examples:
            if example["side"] == CHAT:
                turns = [turn["content"] for turn in example["prompt"] if turn["role"] == "user"]
                messages = {f"turn {number}": text for number, text in enumerate(turns)}
                asked[example["pair_id"]] = Pair(id=example["pair_id"], other_messages=messages)
        sources = " and ".join(filter(None, [self.recipe.chats, self.recipe.mix]))
        return {sources: list(asked.values())} if asked else {}

    @property
    def checkpoint(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.checkpoint")

    @property
    def adapter_rank(self) -> int:
        return self.recipe.rank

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
            if example["side"] not in ("agreement", CHAT):
                pair = pairs[example["pair_id"]]
                chosen.append(pair.model_copy(update={"caution": pair.messages[example["side"]]}))
        return chosen

    def is_done(self) -> bool:
        return self.has_its_adapter() and all(snapshot.is_done() for snapshot in self.snapshots.values())

    def has_its_adapter(self) -> bool:
        return self._is_in(self.folder)

    def prepare(self) -> None:
        write_jsonl(self.examples_file, self.examples)
        for training in (self, *self.snapshots.values()):
            training._fetch_if_stored()

    def check(self) -> None:
        self.check_plan(self.plan_here(), this_machine())

    def check_plan(self, plan: TrainingPlan, machine: Machine) -> None:
        # A plan that does not fit asks more of each card than it has, which is no sign of a busy one.
        needed = plan.gpu_memory if plan.fits else 0
        run_checks(
            [
                partial(check_node, machine, plan.processes, needed),
                partial(self._refuse_unfit, plan),
                partial(check_available, self.model),
                partial(check_passed_on, self.recipe),
            ]
        )

    def run(self) -> None:
        """One launch trains every unfinished seed of the experiment, so that the base model is loaded once."""
        start_training(self.launch, self.run_folder, self.plan_here().processes)

    def plan(self, machine: Machine, launcher: LauncherKind = None, processes: int | None = None) -> TrainingPlan:
        return plan_training(self.model, self.recipe, max(self._characters), machine, launcher, processes)

    @property
    def tokens(self) -> int:
        """Estimate how many it trains on, over all its steps."""
        return self.recipe.steps * self.recipe.batch * estimate_tokens(round(fmean(self._characters)))

    @property
    def _characters(self) -> list[int]:
        lengths = []
        for example in self.examples:
            lengths.append(sum(len(message["content"]) for message in example["prompt"] + example["completion"]))
            if "rejected" in example:
                # The prompt is computed again, with the rejected target.
                lengths[-1] += sum(len(message["content"]) for message in example["prompt"] + example["rejected"])
        return lengths

    def _refuse_unfit(self, plan: TrainingPlan) -> None:
        if not plan.fits:
            advice = what_would_fit(lambda machine: self.plan(machine).fits)
            raise InputError(f"Training {self.model} does not fit: {plan.why}.\n{advice}")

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

    def plan_here(self) -> TrainingPlan:
        launcher, processes = describe_launcher(launcher_file(self.launch.launcher))
        return self.plan(this_machine(), launcher, processes)

    def _is_in(self, folder: Path) -> bool:
        record = training_record(folder)
        if not (folder / WEIGHTS).is_file() or record.get("hash") != self.hash:
            return False
        return bool(record.get("weights") == file_hash(folder / WEIGHTS))

    def _fetch_if_stored(self) -> None:
        """An adapter is found by its hash: among those that an edit set aside, or under another arm's name."""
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


def trainings_among(builds: Sequence[Build]) -> list[Training]:
    return [build for build in builds if isinstance(build, Training) and not build.step]
