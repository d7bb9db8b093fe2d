"""`python scripts/bench gpu` on a CPU, with two narrow layers."""

import importlib
import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts/bench")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return importlib.import_module("gpu")


def test_the_kit_and_trl_train_on_the_same_model_and_rows(gpu, capsys, monkeypatch):
    monkeypatch.setattr(gpu, "REPLY_TOKENS", 3)
    gpu.main("--layers", "2", "--width", "128", "--steps", "1")
    printed = capsys.readouterr().out
    first_losses = dict(re.findall(r"^(selfdx|TRL) +[\d.]+ +[\d.]+ +\d+% +([\d.]+)$", printed, re.MULTILINE))
    assert float(first_losses["selfdx"]) == pytest.approx(float(first_losses["TRL"]), abs=1e-3)
    assert re.search(r"^Unsloth +(is not installed|needs a CUDA GPU)$", printed, re.MULTILINE)
    assert re.search(r"is [\d.]+ times as fast as the fastest peer, TRL\.", printed)
    assert printed.count("tokens a second") == 2


def test_the_model_that_is_saved_for_unsloth_loads_as_it_was_built(gpu, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    gpu.write_model_without_weights(tmp_path / "model", layers=1, width=128)
    built = gpu.build_nf4_model(str(tmp_path / "model"), "float32", "cpu")
    assert built.model.layers[0].mlp.up_proj.weight.nbytes == 128 * 448 // 2
    built.save_pretrained(tmp_path / "saved")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "saved", device_map={"": "cpu"})
    tokens = torch.arange(5)[None]
    torch.testing.assert_close(loaded.train()(tokens).logits, built.train()(tokens).logits)


def test_a_peer_that_fails_is_reported_with_its_error(gpu, tmp_path):
    assert gpu.run_peer(sys.executable, {}, tmp_path) == "failed with status 1: KeyError: 'peer'"
