"""Choosing a system prompt on development pairs, so that only the winner is asked the pairs that are reported."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from selfdx.core.build import Build
from selfdx.core.files import write_json
from selfdx.core.folder import TRIAL, read_trial
from selfdx.core.records import Message, Pair, digest
from selfdx.data.overlap import messages_as_pair

if TYPE_CHECKING:
    from selfdx.experiment.prompt_evaluation import Evaluation, PromptEvaluator


@dataclass(eq=False)
class Trial(Build):
    """A build whose result is a system prompt: the best of the candidates that it evaluated on `cases`."""

    evaluator: "PromptEvaluator"
    folder: Path
    cases: str

    @abstractmethod
    def identity(self) -> object:
        """Give everything that decides the candidates, apart from the evaluator and the pairs."""

    @abstractmethod
    def evaluate_candidates(self) -> tuple[dict[str, "Evaluation"], list[str]]:
        """Give each candidate's evaluation by its name, and the prompts that were dropped after only a few pairs."""

    @cached_property
    def pairs(self) -> list[Pair]:
        return self.evaluator.pairs(self.cases)

    @cached_property
    def hash(self) -> str:
        pairs = [pair.model_dump(exclude_defaults=True) for pair in self.pairs]
        return digest(self.evaluator.hash, pairs, self.identity())

    def is_done(self) -> bool:
        return read_trial(self.folder).get("hash") == self.hash

    def check(self) -> None:
        self.evaluator.check()

    def run(self) -> None:
        evaluations, dropped = self.evaluate_candidates()
        # In a tie, the first candidate wins.
        chosen = max(evaluations, key=lambda name: evaluations[name].merit)
        candidates = [{"name": name, "text": each.text, **each.rates} for name, each in evaluations.items()]
        result = {"hash": self.hash, "cases": Path(self.cases).name, "pairs": len(self.pairs), "chosen": chosen}
        write_json(self.folder / TRIAL, result | {"candidates": candidates, "dropped": dropped})

    @property
    def chosen_text(self) -> str | None:
        if not self.is_done():
            return None
        result = read_trial(self.folder)
        return next(str(each["text"]) for each in result["candidates"] if each["name"] == result["chosen"])


@dataclass(eq=False)
class Choice(Trial):
    """A trial whose candidates are the user's own wordings."""

    wordings: Mapping[str, str]

    @property
    def calls(self) -> int:
        return len(self.wordings) * len(self.pairs) * self.evaluator.calls_per_pair

    @property
    def messages_seen(self) -> dict[str, list[Pair]]:
        seen = {}
        for name, text in self.wordings.items():
            wording = messages_as_pair([Message(role="system", content=text)])
            seen[f"the wording {name} of {self.folder.name}"] = [wording]
        return seen

    def identity(self) -> object:
        return list(self.wordings.items())

    def evaluate_candidates(self) -> tuple[dict[str, "Evaluation"], list[str]]:
        with self.evaluator.open(self.folder, max(map(len, self.wordings.values()))) as session:
            return {name: session.evaluate(text, self.pairs) for name, text in self.wordings.items()}, []
