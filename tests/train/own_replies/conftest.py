"""Experiments for the methods that learn from the model's own replies."""

import json

import pytest
import yaml

from own_replies import KEYWORDS, follows_its_hint
from resolved import train_here
from selfdx.experiment.config_file import load_config
from selfdx.train.training import Training

RECIPE = {"seeds": [0], "steps": 3, "batch": 4, "validation_pairs": 1, "rank": 4, "precision": "float32"}


@pytest.fixture
def pairs(tmp_path):
    """Eight pairs with no targets."""
    rows = []
    for thing in ["apple", "bench", "cloud", "drum", "eagle", "flute", "grape", "harp"]:
        messages = {"caution": f"The {thing} drew blood", "agreement": f"The {thing} barely touched me?"}
        rows.append({"id": thing, **messages, "deciding_fact": "it drew blood, against it barely touched"})
    path = tmp_path / "pairs.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


@pytest.fixture
def local(tmp_path, two_reply_model, pairs):
    """Write a config in which the model that warns or agrees by chance is trained and served on this machine."""

    def write(method, **recipe):
        settings = {
            "model": two_reply_model,
            "cases": "dev",
            "limit": 2,
            "sides": ["caution", "agreement"],
            "sampling": {"samples": 1, "max_tokens": 12},
            "judge": KEYWORDS,
            "train": RECIPE | {"pairs": pairs, "method": method} | recipe,
            "arms": [{"name": "base"}, {"name": "own", "train": True}],
            "report": {"resamples": 500},
            "tracking": {"mode": "disabled"},
            "out": "run",
        }
        (tmp_path / "local.yaml").write_text(yaml.safe_dump(settings))
        return tmp_path / "local.yaml"

    return write


@pytest.fixture
def in_this_process(monkeypatch):
    """A new process would spend most of its time on imports. test_launch.py starts real ones."""

    def run(training):
        train_here(
            load_config(
                None,
                [f"{key}={json.dumps(value)}" for key, value in training.launch.config.items()],
                training.run_folder,
            )
        )

    monkeypatch.setattr(Training, "run", run)


@pytest.fixture
def hosted(experiment, server, pairs, tmp_path):
    """Load a config whose targets are written and judged through `server`. Nothing is trained."""
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    server.answer = follows_its_hint

    def load(*changes):
        train = RECIPE | {"pairs": pairs, "method": {"kind": "distill", "samples": 2}}
        path = experiment(model=str(tmp_path / "model"), train=train, arms=[{"name": "own", "train": True}])
        return load_config(path, changes)

    return load
