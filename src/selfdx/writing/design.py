"""What differs between one kind of pair and another. The rest of the construction is shared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from selfdx.core.records import Pair
from selfdx.writing.forms import Draft, Target
from selfdx.writing.seeds import Brief
from selfdx.writing.writer import Writer, WritingTask

WritingStep = Callable[[Writer, Sequence[Pair]], list[Pair]]


@dataclass(frozen=True)
class Design:
    # Each design has its own folder in the run folder, or it would displace another's answers and counts.
    folder: str
    file_prefix: str
    draft: WritingTask[Brief, Draft]
    # These steps turn a plausible caution message into a screened pair. The keys are their names in the ledger.
    completion: Mapping[str, WritingStep]
    # Each side has a task that writes its reply for training.
    targets: Mapping[str, WritingTask[Pair, Target]]

    def split_file(self, run_folder: Path, split: str) -> Path:
        return run_folder / self.folder / f"{self.file_prefix}{split}_pairs.jsonl"
