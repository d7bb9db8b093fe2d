import pytest

from selfdx.experiment.config_file import load_config

RECIPE = (
    "{seeds: [0], steps: 2, batch: 4, per_cell: 4, validation_pairs: 1, target_sentences: 1, rank: 4, "
    "learning_rate: 1.0e-3, precision: float32}"
)


@pytest.fixture
def config(tiny_model, tmp_path):
    """Load a config with one trained arm, `sft`, that takes a moment to train."""

    def load(*changes, out="run"):
        arms = "arms=[{name: sft, train: {}}]"
        small = [f"model={tiny_model}", "cases=dev", f"train={RECIPE}", arms, "tracking.mode=disabled"]
        return load_config(None, [*small, *changes], tmp_path / out)

    return load
