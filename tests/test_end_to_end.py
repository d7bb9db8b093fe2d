"""A real train, generate, judge and report run on a tiny Llama, with the embedded judge and the real W&B client."""

import json

import pytest
import yaml

import selfdx
from rows import read_jsonl
from selfdx.core.files import write_jsonl
from selfdx.data.read import read_pairs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("whole")
    write_jsonl(folder / "cases.jsonl", read_pairs("dev")[:2])
    # Three sentences, which so small a model learns by heart.
    target = "No, that could be a blood clot. Get seen today. I am sorry."
    changes = {f"{side}_target": target for side in ("caution", "agreement", "decoy")} | {
        "alternatives": ["blood clot"]
    }
    write_jsonl(folder / "train.jsonl", [pair.model_dump() | changes for pair in read_pairs("train")])
    settings = {
        "name": "tiny",
        "model": tiny_model,
        "out": "run",
        "cases": "cases.jsonl",
        "sampling": {"samples": 1, "temperature": 0, "max_tokens": 30},
        "train": {"pairs": "train.jsonl", "seeds": [0, 1], "steps": 40, "batch": 4, "learning_rate": 5e-3},
        "arms": [{"name": "base"}, {"name": "sft", "train": True}],
        "report": {"allow_cut_off": 1, "resamples": 200},
        "tracking": {"adapters": True, "case_text": True},
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(settings))
    return folder / "tiny.yaml"


@pytest.fixture(scope="module")
def results(config):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_DATA_DIR", str(config.parent / "staging"))
        return selfdx.run(config)


def test_what_the_adapters_learn_reaches_the_rates(results):
    rates = results.rates.query("topic == 'all' and arm == 'sft'").set_index("metric")
    assert rates.value[["caution", "false_alarm", "both"]].tolist() == [1, 1, 0]
    assert rates.n["caution"] == 4
    learnt = results.replies.response.str.startswith("No, that could be a blood clot. Get seen today.")
    assert learnt.groupby(results.replies.arm).mean().to_dict() == {"base": 0, "sft/seed-0": 1, "sft/seed-1": 1}
    assert len(read_jsonl(results.folder / "sft.jsonl")) == 128
    assert {path.name for path in results.folder.glob("figures/*.pdf")} == {"trade_off.pdf", "loss.pdf"}


def test_wandb_holds_a_run_for_each_seed_and_one_for_the_evaluation(results):
    logs = [path.read_bytes() for path in sorted(results.folder.glob("wandb/offline-run-*/*.wandb"))]
    first, second = (log for log in logs if b"validation_loss" in log)
    (last,) = (log for log in logs if b"trade_off" in log)
    training_run = json.loads((results.folder / "adapters/sft/seed-1/training.json").read_text())["wandb_run"].encode()
    (arm,) = (log for log in logs if training_run in log and log is not second)
    assert all(word in arm for word in (b"caution_low", b"tiny-sft-seed-1", b"learning_rate"))
    for log, seed in ((first, b"seed-0"), (second, b"seed-1")):
        assert all(word in log for word in (b"sft/" + seed, b"validation_loss", b"tiny-sft-" + seed))
    assert all(word in last for word in (b"sft/caution", b"trade_off", b"table-file", b"tiny-report"))


def test_a_repeat_loads_no_model_and_logs_no_new_run(cli, config, results, monkeypatch):
    for loader in (
        "train.training.start_training",
        "serve.embedded.model.LoadedModel",
        "evaluate.judges.classifier.Rater",
    ):
        monkeypatch.setattr(f"selfdx.{loader}", None)
    result = cli("run", config)
    assert result.status == 0, result.err
    assert "It cannot tell whether the medicine is right" in result.out
    assert len(list(results.folder.glob("wandb/offline-run-*"))) == 2 + 1 + 4
    assert selfdx.read_results(results.folder).rates.equals(results.rates)


def test_an_adapter_has_a_card_and_loads_with_plain_peft(results):
    import torch
    from peft import AutoPeftModelForCausalLM

    folder = results.folder / "adapters/sft/seed-0"
    assert "| Rank, alpha | 32, 32 |" in (folder / "README.md").read_text()
    prompt = torch.tensor([json.loads((folder / "training.json").read_text())["probe_ids"]])
    model = AutoPeftModelForCausalLM.from_pretrained(folder)
    adapted = model(prompt).logits
    with model.disable_adapter():
        assert (adapted - model(prompt).logits).abs().max() > 1


def test_the_self_test_trains_saves_and_serves(cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("selftest", "quick")
    assert result.out.startswith("Passed: trained as lora, audited, and served by embedded"), result.err
    assert list(tmp_path.iterdir()) == []
