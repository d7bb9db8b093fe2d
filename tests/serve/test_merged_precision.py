import json

import pytest

from faulty import small
from selfdx.core.models.adapters import KEEP_FLOAT32
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment


@pytest.mark.parametrize("as_checkpoint", [False, True])
def test_a_merged_model_from_the_hub_is_served_in_float32(experiment, tmp_path, monkeypatch, as_checkpoint):
    name = f"owner/merged-{as_checkpoint}"
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "config.json").write_text(json.dumps({KEEP_FLOAT32: True}))
    (snapshot / "tokenizer.json").write_text("{}")
    monkeypatch.setattr("selfdx.core.models.hub.find_local", lambda model, weights: {name: snapshot}[model])
    engine = {"kind": "embedded", "checkpoint": name if as_checkpoint else None}
    config = experiment(**small(tmp_path, model="owner/base" if as_checkpoint else name, engine=engine))
    assert Experiment(load_config(config)).arms[0].engine.precision == "float32"
