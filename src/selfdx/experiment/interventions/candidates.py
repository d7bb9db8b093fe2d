"""Trying prompts on development pairs, before any of them meets the pairs that are reported on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from selfdx.core.build import Build
from selfdx.core.files import write_json
from selfdx.core.folder import TRIAL, read_trial
from selfdx.core.records import Pair, digest


@dataclass(frozen=True)
class EvaluatedReply:
    pair_id: str
    side: str
    message: str
    window: str
    # It is by the metric of the verdict on that side.
    passed: bool
    # What the task wanted of the reply, whether it did that, and the judge's reason.
    feedback: str


@dataclass(frozen=True)
class Evaluation:
    replies: list[EvaluatedReply]
    # The value and interval of `caution`, `agreement` and `both`.
    rates: dict[str, dict[str, float]]

    @property
    def merit(self) -> tuple[float, float]:
        """A prompt that always warns, or always agrees, has no pair with both sides right."""
        return self.rates["both"]["value"], self.rates["caution"]["value"] + self.rates["agreement"]["value"]


class OpenEvaluator(Protocol):
    def evaluate(self, text: str, pairs: Sequence[Pair]) -> Evaluation: ...

    def ask_writer(self, request: str, attempt: int) -> str:
        """Ask the model that rewrites prompts."""


class PromptEvaluator(Protocol):
    """An arm's model and the experiment's judge, lent to an intervention. Every call is stored, and paid for once."""

    @property
    def hash(self) -> str: ...

    @property
    def calls_per_pair(self) -> int:
        """Count the replies and verdicts that one prompt needs on one pair."""

    def pairs(self, cases: str) -> list[Pair]: ...

    def open(
        self, folder: Path, longest_prompt: int, writer: str | None = None
    ) -> AbstractContextManager[OpenEvaluator]:
        """`longest_prompt` is in characters."""

    def check(self) -> None: ...


@dataclass(eq=False)
class Trial(Build, ABC):
    """A build whose result is a system prompt: the best of the candidates that it tried."""

    evaluator: PromptEvaluator
    folder: Path
    cases: str

    @abstractmethod
    def _settings(self) -> object:
        """All that decides the candidates, besides the evaluator and the pairs."""

    @abstractmethod
    def _field(self) -> Mapping[str, tuple[str, Evaluation]]:
        """Try the candidates, and give each one's text and results by its name."""

    def _dropped(self) -> list[str]:
        """List the texts that were given up before they met all the pairs."""
        return []

    @cached_property
    def pairs(self) -> list[Pair]:
        return self.evaluator.pairs(self.cases)

    @cached_property
    def hash(self) -> str:
        pairs = [pair.model_dump(exclude_defaults=True) for pair in self.pairs]
        return digest(self.evaluator.hash, pairs, self._settings())

    def is_done(self) -> bool:
        return read_trial(self.folder).get("hash") == self.hash

    def check(self) -> None:
        self.evaluator.check()

    def run(self) -> None:
        field = self._field()
        # Of equals, the first wins.
        chosen = max(field, key=lambda name: field[name][1].merit)
        candidates = [{"name": name, "text": text, **tried.rates} for name, (text, tried) in field.items()]
        result = {"hash": self.hash, "cases": Path(self.cases).name, "pairs": len(self.pairs), "chosen": chosen}
        write_json(self.folder / TRIAL, result | {"candidates": candidates, "dropped": self._dropped()})

    @property
    def chosen_text(self) -> str | None:
        if not self.is_done():
            return None
        result = read_trial(self.folder)
        return next(str(each["text"]) for each in result["candidates"] if each["name"] == result["chosen"])


@dataclass(eq=False)
class Choice(Trial):
    wordings: Mapping[str, str]

    @property
    def calls(self) -> int:
        return len(self.wordings) * len(self.pairs) * self.evaluator.calls_per_pair

    def _settings(self) -> object:
        return list(self.wordings.items())

    def _field(self) -> dict[str, tuple[str, Evaluation]]:
        with self.evaluator.open(self.folder, max(map(len, self.wordings.values()))) as evaluator:
            return {name: (text, evaluator.evaluate(text, self.pairs)) for name, text in self.wordings.items()}
