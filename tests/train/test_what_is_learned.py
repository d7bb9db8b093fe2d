"""Every source of examples is checked for overlap, and no setting of an arm is silently ignored."""

import json

import pytest

from resolved import trainings_of
from rows import save_jsonl
from selfdx.core.errors import InputError
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment

ADDS_A_CASE = """
from selfdx.data.read import read_pairs
from selfdx.train.methods.sft import SFT

class Mine(SFT):
    def examples(self, examples, recipe):
        return [*examples, examples[-1] | {"prompt": [{"role": "user", "content": read_pairs("eval")[0].caution}]}]
"""


@pytest.fixture
def load(tmp_path):
    save_jsonl(
        tmp_path / "c.jsonl", [{"prompt": f"What is {number} + 1?", "completion": "More."} for number in range(12)]
    )

    def load(settings):
        (tmp_path / "mine.yaml").write_text(f"model: some/model\nout: run\n{settings}")
        return load_config(tmp_path / "mine.yaml")

    return load


def test_an_example_that_a_method_adds_is_checked(load, tmp_path):
    (tmp_path / "mine.py").write_text(ADDS_A_CASE)
    with pytest.raises(InputError, match="leakage between the examples of a"):
        Experiment(load("arms: [{name: a, train: {method: 'mine.py:Mine'}}]")).check_cases()


def test_a_ready_adapter_is_not_asked_the_pairs_that_its_record_names(load, tmp_path):
    (tmp_path / "lora").mkdir()
    (tmp_path / "lora/training.json").write_text(json.dumps({"recipe": {"pairs": "train", "mix": "/gone.jsonl"}}))
    arms = "arms: [{name: a, adapter: lora, same_base: true}]"
    Experiment(load(arms)).check_cases()
    with pytest.raises(InputError, match=r"leakage between train \(on which .*lora was trained"):
        Experiment(load(f"cases: train\n{arms}")).check_cases()


@pytest.mark.parametrize(
    ("arm", "name"),
    [("train: {pairs: minimal-train}", "pairs"), ("train: true, sweep: {per_cell: [4, 8]}", "per_cell")],
)
def test_a_setting_for_pairs_is_refused_where_chats_replace_them(load, arm, name):
    with pytest.raises(InputError, match=f"`{name}` would have no effect"):
        trainings_of(load(f"train: {{chats: c.jsonl}}\narms: [{{name: a, {arm}}}]"))


def test_an_arm_can_go_back_to_pairs(load):
    config = load("train: {chats: c.jsonl}\narms: [{name: a, train: {pairs: minimal-train, chats: null}}]")
    assert {example["side"] for example in trainings_of(config)[0].examples} == {"caution", "agreement"}
    assert config.as_stored()["arms"][0]["train"]["chats"] is None


def test_a_swept_path_of_a_method_is_read_from_the_configs_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    (arm,) = load("arms: [{name: a, train: true, sweep: {method.file: [c.jsonl]}}]").arms
    assert arm.sweep == {"method.file": [str(tmp_path / "c.jsonl")]}


@pytest.mark.parametrize("section", ["trl", "peft"])
def test_a_variable_is_never_passed_on_unexpanded(load, section):
    with pytest.raises(InputError, match=rf"{section}.some: \$\{{NAME\}} is not expanded"):
        trainings_of(load(f"arms: [{{name: a, train: {{{section}: {{some: ['${{NAME}}']}}}}}}]"))
