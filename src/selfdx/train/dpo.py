"""TRL's DPO trainer, given rows that are tokenised as they will be served."""

from typing import Any

from datasets import Dataset
from peft import PeftModel
from trl import DPOTrainer

REFERENCE = "ref"


class PreferenceTrainer(DPOTrainer):  # type: ignore[misc]
    """TRL keeps a frozen copy of the adapter as it stands at the start, and that copy is the reference."""

    def __init__(self, model: PeftModel, **options: Any) -> None:
        if REFERENCE in model.peft_config:
            # An earlier seed left the copy, and a sharded model can neither lose nor gain layers. TRL still refills it.
            model.add_adapter = lambda *_: None
        super().__init__(model=model, **options)

    def _prepare_dataset(self, dataset: Dataset, *_: object) -> Dataset:
        return dataset

    def _load_from_checkpoint(self, *_: object) -> None:
        """The folder that it resumes from holds no weights."""
