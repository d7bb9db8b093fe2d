"""The settings that decide the training examples."""

from pydantic import PositiveInt

from selfdx.core.identity import Identity
from selfdx.core.settings import Settings
from selfdx.data.read import cases_identity


class DataSettings(Settings):
    """The part of a config's `train` section that chooses the examples."""

    pairs: str = "train"
    # The number of examples for each side and topic.
    per_cell: PositiveInt = 32
    validation_pairs: PositiveInt = 5
    decoys: bool = False
    target_sentences: PositiveInt | None = None
    # A file of chats to train on in place of `pairs`.
    chats: str | None = None
    # A file of chats to train on as well.
    mix: str | None = None

    def as_identity(self) -> Identity:
        return super().as_identity() | {"pairs": cases_identity(self.pairs)}
