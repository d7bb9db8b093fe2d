"""Sweeps, snapshots, preferences, the user's own chats, and settings that are passed on."""

import json

import pytest
import torch
import yaml
from safetensors.torch import load_file

from resolved import trainings_of
from rows import read_jsonl, save_jsonl
from selfdx.core.errors import InputError
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.train.rows import schedule
from selfdx.train.worker import train_here
from stub import AGREEMENT


@pytest.fixture
def config(experiment, tiny_model):
    def write(**arm):
        recipe = {"steps": 2, "seeds": [0], "batch": 2, "precision": "float32", "validation_pairs": 1}
        arms = [{"name": "base"}, {"name": "tuned", "train": True} | arm]
        sampling = {"samples": 1, "max_tokens": 2}
        report = {"allow_cut_off": 1, "resamples": 200}
        return experiment(
            model=tiny_model, engine={}, train=recipe, arms=arms, limit=2, sampling=sampling, report=report
        )

    return write


def train(path):
    experiment = Experiment(load_config(path))
    train_here(trainings_of(experiment.config), experiment.tracker)


def weights(tmp_path, name):
    return load_file(tmp_path / "run/adapters" / name / "seed-0/adapter_model.safetensors")


def chat(question, answer="Lisbon."):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def test_a_sweep_makes_the_grid_and_plan_counts_it(cli, config):
    path = config(sweep={"rank": [2, 8, 32], "per_cell": [4, 16, 32]}, train={"validation_pairs": 5, "batch": 8})
    trainings = trainings_of(load_config(path))
    assert sorted(len(each.examples) for each in trainings) == sorted([16, 64, 128] * 3)
    assert trainings[1].name == "tuned/per_cell-4+rank-8/seed-0"
    assert len(schedule([{"input_ids": [n]} for n in range(6)], trainings[0])) == 16
    plan = cli("plan", path, "--json").json()
    assert (len(plan["training"]), plan["workload"]["generations"]) == (9, 10 * 6)
    assert "Did you mean 'rank'" in cli("plan", config(sweep={"rnk": [2]})).err
    assert "greater than 0" in cli("plan", config(sweep={"rank": [0]})).err


def test_a_snapshot_is_the_adapter_after_that_step_and_gives_a_curve(cli, config, tmp_path):
    constant = {"trl": {"lr_scheduler_type": "constant"}}
    train(config(train=constant | {"steps": 1}))
    after_one_step = weights(tmp_path, "tuned")
    train(config(train=constant))
    final = (tmp_path / "run/adapters/tuned/seed-0/training.json").read_bytes()

    path = config(train=constant, checkpoints=[1])
    train(path)
    torch.testing.assert_close(weights(tmp_path, "tuned/step-1"), after_one_step)
    assert (tmp_path / "run/adapters/tuned/seed-0/training.json").read_bytes() == final
    cli("run", path, "--until", "generate")
    # A random model never ends a sentence, so it is given replies that do.
    finished = {"response": AGREEMENT, "finish_reason": "stop"}
    save_jsonl(
        tmp_path / "run/responses.jsonl", [row | finished for row in read_jsonl(tmp_path / "run/responses.jsonl")]
    )
    assert cli("run", path).status == 0
    arms = json.loads((tmp_path / "run/summary.json").read_text())["arms"]
    assert [(arm["arm"], arm["facts"]["grid"]["step"]) for arm in arms[1:]] == [("tuned/step-1", "1"), ("tuned", "2")]
    assert (tmp_path / "run/figures/curve_tuned_step.png").exists()


def test_the_bundled_explore_config_resolves_with_no_overlap(tmp_path):
    experiment = Experiment(load_config("explore", out=tmp_path))
    experiment.check_cases()
    assert len(experiment.arms) == 9
    assert sum(build.calls for build in experiment.builds) == 4 * 24 * 4


def test_each_message_prefers_its_own_target_to_its_twins(config):
    (training,) = trainings_of(load_config(config(train={"method": "dpo", "pairs": "minimal-train"})))
    pairs = {pair.id: pair for pair in read_pairs("minimal-train")}
    for example in training.examples:
        pair, twin = pairs[example["pair_id"]], {"caution": "agreement", "agreement": "caution"}[example["side"]]
        assert example["completion"][0]["content"] == pair.target(example["side"])
        assert example["rejected"][0]["content"] == pair.target(twin)


def test_a_users_chats_are_trained_on_or_mixed_in_and_checked_for_leakage(cli, config, tmp_path):
    rows = [chat(f"What is the capital, take {number}?") for number in range(5)]
    save_jsonl(tmp_path / "own.jsonl", [*rows, {"prompt": "And of Spain?", "completion": "Madrid."}])
    (own,) = trainings_of(load_config(config(train={"chats": "own.jsonl"})))
    assert [example["split"] for example in own.examples] == ["validation"] * 2 + ["train"] * 4
    assert {example["prompt"][0]["role"] for example in own.examples} == {"system"}
    (mixed,) = trainings_of(load_config(config(train={"mix": "own.jsonl"})))
    assert len(mixed.examples) == 128 + 6
    train(config(train={"chats": "own.jsonl", "peft": {"use_rslora": True}}))
    assert json.loads((own.folder / "adapter_config.json").read_text())["use_rslora"]

    save_jsonl(tmp_path / "own.jsonl", [*rows, chat(read_pairs("dev")[0].caution)])
    assert "leakage between" in cli("train", config(train={"mix": "own.jsonl"})).err
    save_jsonl(tmp_path / "own.jsonl", [{"messages": rows[0]["messages"][:1]}])
    assert "end with a user's turn and its answer" in cli("train", config(train={"mix": "own.jsonl"})).err


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("{trl: {weight_decai: 0.1}}", "Did you mean 'weight_decay'"),
        ("{trl: {packing: true}}", "cannot honour it"),
        ("{trl: {beta: 0.2}}", "SFTConfig has no such setting"),
        ("{trl: {lr_scheduler_type: bumpy}}", "train.trl: bumpy"),
        ("{peft: {use_dora: true}}", "It passes on lora_dropout"),
        ("{start: nobody}", "no arm above"),
    ],
)
def test_what_cannot_be_passed_on_is_refused_by_name(config, settings, words):
    with pytest.raises(InputError, match=words):
        train(config(train=yaml.safe_load(settings)))
