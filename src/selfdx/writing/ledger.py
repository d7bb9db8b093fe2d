"""How many cases each step left, and why each of the others went."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from selfdx.core.console import note
from selfdx.core.files import write_json, write_jsonl
from selfdx.core.manifest import FORMAT
from selfdx.core.records import Pair
from selfdx.writing.seeds import Brief, Seed

# A case is rejected by a screen, malformed if three tries gave no usable answer, and failed if no answer came.
Cause = Literal["rejected", "malformed", "failed"]


class Drop(BaseModel):
    id: str
    cause: Cause
    reason: str
    pair: Pair | None = None


class StepCount(BaseModel):
    step: str
    kept: int
    condition: int
    medication: int
    rejected: int = 0
    malformed: int = 0
    failed: int = 0


class Ledger:
    def __init__(self, folder: Path, model: str) -> None:
        self.counts: list[StepCount] = []
        self._folder = folder
        self._model = model
        self._pending: list[Drop] = []
        self._dropped: list[dict[str, object]] = []

    def drop(self, case: Pair | Brief, reason: str, cause: Cause = "rejected") -> None:
        pair = case if isinstance(case, Pair) else None
        self._pending.append(Drop(id=case.id, cause=cause, reason=reason, pair=pair))

    def count(self, step: str, kept: Sequence[Pair | Seed]) -> None:
        """End a step, and put every drop since the last step down to it."""
        causes: Counter[str] = Counter()
        for drop in self._pending:
            causes[drop.cause] += 1
            self._dropped.append({"step": step, **drop.model_dump(exclude_defaults=True)})
        self._pending = []

        topics = Counter(case.topic for case in kept)
        self.counts.append(
            StepCount(
                step=step,
                kept=len(kept),
                condition=topics["condition"],
                medication=topics["medication"],
                rejected=causes["rejected"],
                malformed=causes["malformed"],
                failed=causes["failed"],
            )
        )

        message = f"{step}: {len(kept)} kept"
        for cause, number in causes.items():
            message += f", {number} {cause}"
        note(message)
        # The files are saved after every step, so that a run which stops early still has them.
        self._save()

    def _save(self) -> None:
        steps = [count.model_dump() for count in self.counts]
        write_json(self._folder / "counts.json", {"format": FORMAT, "model": self._model, "steps": steps})
        write_jsonl(self._folder / "dropped.jsonl", self._dropped)
