"""How many cases each step left, and why each of the others was dropped."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from selfdx.core.console import note
from selfdx.core.files import write_json, write_jsonl
from selfdx.core.manifest import FORMAT
from selfdx.core.records import Pair
from selfdx.writing.seeds import Brief, Seed, Topic

# A case is rejected by a screen, malformed if three tries gave no usable answer, and failed if no answer came.
Cause = Literal["rejected", "malformed", "failed"]
Kept = TypeVar("Kept", bound=Pair | Seed)


class Ledger:
    def __init__(self, folder: Path, model: str) -> None:
        self.steps: list[dict[str, Any]] = []
        self._folder = folder
        self._model = model
        self._pending: list[dict[str, Any]] = []
        self._dropped: list[dict[str, Any]] = []

    def drop(self, case: Pair | Brief, reason: str, cause: Cause = "rejected") -> None:
        pair = {"pair": case.model_dump(exclude_defaults=True)} if isinstance(case, Pair) else {}
        self._pending.append({"id": case.id, "cause": cause, "reason": reason, **pair})

    def count(self, step: str, kept: list[Kept]) -> list[Kept]:
        """End a step, and return what it kept. Every case dropped since the last step counts as dropped by this one."""
        causes = Counter(drop["cause"] for drop in self._pending)
        self._dropped += [{"step": step, **drop} for drop in self._pending]
        self._pending = []
        by_topic = {topic: sum(case.topic == topic for case in kept) for topic in get_args(Topic)}
        by_cause = {cause: causes[cause] for cause in get_args(Cause)}
        self.steps.append({"step": step, "kept": len(kept), **by_topic, **by_cause})

        note(", ".join([f"{step}: {len(kept)} kept", *(f"{number} {cause}" for cause, number in causes.items())]))
        # The files are saved after every step, so that a run which stops early still has them.
        write_json(self._folder / "counts.json", {"format": FORMAT, "model": self._model, "steps": self.steps})
        write_jsonl(self._folder / "dropped.jsonl", self._dropped)
        return kept
