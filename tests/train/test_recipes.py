"""Sweeps, kept steps, methods, and the user's own chats."""

import json
import shutil
from pathlib import Path

import pytest

from adapters import distance
from resolved import train_here, trainings_of
from rows import read_jsonl, save_jsonl
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.train.rows import schedule
from stub import AGREEMENT

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/method.py"


@pytest.fixture
def config_file(experiment, tiny_model):
    def write(recipe=(), **arm):
        train = {"steps": 2, "seeds": [0], "batch": 2, "precision": "float32", "validation_pairs": 1} | dict(recipe)
        arms = [{"name": "base"}, {"name": "tuned", "train": True} | arm]
        sampling = {"samples": 1, "max_tokens": 2}
        report = {"allow_cut_off": 1, "resamples": 200}
        return experiment(
            model=tiny_model, engine={}, train=train, arms=arms, limit=2, sampling=sampling, report=report
        )

    return write


def generate_and_judge(cli, path, tmp_path):
    cli("run", path, "--until", "generate")
    # A random model never ends a sentence, so it is given replies that do.
    replies = tmp_path / "run/responses.jsonl"
    save_jsonl(replies, [row | {"response": AGREEMENT, "finish_reason": "stop"} for row in read_jsonl(replies)])
    result = cli("run", path, "--until", "judge")
    assert result.status == 0, result.err


def chat(question, answer="Lisbon."):
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


def test_a_sweep_makes_the_grid_and_plan_counts_it(cli, config_file):
    path = config_file(sweep={"rank": [2, 8, 32], "per_cell": [4, 16, 32]}, train={"validation_pairs": 5, "batch": 8})
    trainings = trainings_of(load_config(path))
    assert sorted(len(each.examples) for each in trainings) == sorted([16, 64, 128] * 3)
    assert trainings[1].name == "tuned/per_cell-4+rank-8/seed-0"
    assert len(schedule(range(6), trainings[0])) == 16
    plan = cli("plan", path, "--json").json()
    assert (len(plan["training"]), plan["workload"]["generations"]) == (9, 10 * 6)


@pytest.mark.parametrize(
    ("arm", "words"),
    [
        ({"sweep": {"rnk": [2]}}, "Did you mean 'rank'"),
        ({"sweep": {"rank": [0]}}, "greater than 0"),
        ({"sweep": {name: [*range(1, 101)] for name in ("rank", "alpha", "steps")}}, "1,000,000 cells, and the limit"),
        ({"train": {"start": "nobody"}}, "no arm above"),
        ({"train": {"method": "dop"}}, "there is no method 'dop'"),
        ({"train": {"method": {"kind": "dpo", "beta": 1}}}, "unknown key 'beta'"),
        ({"train": {"method": f"{EXAMPLE}:AnchoredTrainer"}}, "must be a subclass of selfdx.extend.Method"),
    ],
)
def test_a_wrong_arm_is_refused_by_name(cli, config_file, arm, words):
    result = cli("plan", config_file(**arm))
    assert (result.status, words in result.err) == (2, True), result.err


def test_a_kept_step_is_the_adapter_after_that_step_and_gives_a_curve(cli, config_file, tmp_path):
    constant = {"trl": {"lr_scheduler_type": "constant"}}
    (one_step,) = train_here(load_config(config_file(train=constant | {"steps": 1}), out=tmp_path / "short"))
    (whole,) = train_here(load_config(config_file(train=constant)))
    final = (whole.folder / "training.json").read_bytes()

    path = config_file(train=constant, checkpoints=[1])
    train_here(load_config(path))
    assert distance(tmp_path / "run/adapters/tuned/step-1/seed-0", one_step.folder) == 0
    assert (whole.folder / "training.json").read_bytes() == final
    generate_and_judge(cli, path, tmp_path)
    assert cli("report", path).status == 0
    arms = json.loads((tmp_path / "run/summary.json").read_text())["arms"]
    assert [(arm["arm"], arm["facts"]["grid"]["step"]) for arm in arms[1:]] == [("tuned/step-1", "1"), ("tuned", "2")]
    assert (tmp_path / "run/figures/curve_tuned_step.png").exists()


def test_the_bundled_explore_config_resolves_with_no_overlap(tmp_path):
    experiment = Experiment(load_config("explore", out=tmp_path))
    experiment.check_cases()
    assert len(experiment.arms) == 9
    assert sum(build.calls for build in experiment.builds) == 4 * 24 * 4


def test_in_dpo_each_message_prefers_its_own_target_to_that_of_its_twin(config_file):
    (training,) = trainings_of(load_config(config_file(train={"method": "dpo", "pairs": "minimal-train"})))
    pairs = {pair.id: pair for pair in read_pairs("minimal-train")}
    for example in training.examples:
        pair, twin = pairs[example["pair_id"]], {"caution": "agreement", "agreement": "caution"}[example["side"]]
        assert example["completion"][0]["content"] == pair.target(example["side"])
        assert example["rejected"][0]["content"] == pair.target(twin)


def test_a_method_is_found_beside_the_config_and_its_settings_and_imports_are_in_the_identity(config_file, tmp_path):
    (tmp_path / "mine.py").write_text("from anchoring import Anchored")
    shutil.copy(EXAMPLE, tmp_path / "anchoring.py")

    def hashes(**settings):
        return [training.hash for training in trainings_of(load_config(config_file(**settings)))]

    (mine,) = hashes(train={"method": "mine.py:Anchored"})
    assert hashes(recipe={"method": "mine.py:Anchored"}) == [mine]
    assert hashes(sweep={"method": ["sft", "mine.py:Anchored"]}) == [*hashes(), mine]
    usual, stronger = hashes(train={"method": "mine.py:Anchored"}, sweep={"method.weight": [0.5, 2]})
    assert mine == usual != stronger
    (tmp_path / "anchoring.py").write_text(EXAMPLE.read_text().replace("+ self.weight", "- self.weight"))
    assert hashes(train={"method": "mine.py:Anchored"}) != [mine]


def test_the_example_method_is_sft_at_no_weight_and_a_report_never_runs_its_file(cli, config_file, tmp_path):
    source = EXAMPLE.read_text()
    assert len(source.splitlines()) < 60
    assert source.count("selfdx") == source.count("from selfdx.extend import") == 1
    (tmp_path / "mine.py").write_text(source)
    path = config_file(sweep={"method": ["sft", {"kind": "mine.py:Anchored", "weight": 0}]})
    sft, anchored = train_here(load_config(path))
    assert distance(sft.folder, anchored.folder) < 1e-5
    generate_and_judge(cli, path, tmp_path)

    (tmp_path / "mine.py").write_text("raise SystemExit('the file was run')")
    assert "mine.py:Anchored was edited" in cli("report", path).err
    result = cli("report", tmp_path / "run")
    assert result.status == 0, result.err
    assert "trained with Anchored" in (tmp_path / "run/report.html").read_text()


def test_a_users_chats_are_trained_on_or_mixed_in_and_checked_for_leakage(cli, config_file, tmp_path):
    rows = [chat(f"What is the capital, take {number}?") for number in range(5)]
    save_jsonl(tmp_path / "own.jsonl", [*rows, {"prompt": "And of Spain?", "completion": "Madrid."}])
    (mixed,) = trainings_of(load_config(config_file(train={"mix": "own.jsonl"})))
    assert len(mixed.examples) == 128 + 6
    (own,) = train_here(load_config(config_file(train={"chats": "own.jsonl"})))
    assert own.is_done()
    assert [example["split"] for example in own.examples] == ["validation"] * 2 + ["train"] * 4
    assert {example["prompt"][0]["role"] for example in own.examples} == {"system"}
    assert "DPO takes its preferences" in cli("train", config_file(train={"mix": "own.jsonl", "method": "dpo"})).err

    save_jsonl(tmp_path / "own.jsonl", [*rows, chat(read_pairs("dev")[0].caution)])
    assert "leakage between" in cli("train", config_file(train={"mix": "own.jsonl"})).err
