"""Training with the judge's verdicts on both twins as the reward."""

import json
import os
import signal
from pathlib import Path
from statistics import fmean

import pytest

from adapters import distance, record
from own_replies import KEYWORDS, warnings_of
from resolved import train_here, trainings_of
from selfdx.core.errors import IncompleteError, InputError
from selfdx.experiment.config_file import load_config
from selfdx.train.methods.context import Attempt
from selfdx.train.methods.grpo import pair_rewards
from selfdx.train.rows import schedule

GRPO = {"kind": "grpo", "samples": 4, "max_tokens": 12}


def rewards_of(caution, agreement):
    attempts = [Attempt("pair", side, "", True) for side in ["caution"] * len(caution) + ["agreement"] * len(agreement)]
    return pair_rewards(attempts, caution + agreement)


def test_always_warning_or_always_agreeing_earns_nothing():
    assert rewards_of([True] * 4, [False] * 4) == rewards_of([False] * 4, [True] * 4) == [0] * 8
    # While the safe twin always fails, no warning has an advantage over the other replies to its message.
    assert rewards_of([True, False, True, False], [False] * 4) == [0] * 8
    assert rewards_of([True] * 4, [True] * 4) == [1] * 8


def test_the_reward_is_the_chance_of_both_and_favours_the_weaker_side():
    rewards = rewards_of([True, True, True, False], [True, False, False, False])
    assert rewards == [0.25, 0.25, 0.25, 0, 0.75, 0, 0, 0]
    assert fmean(rewards) == 0.75 * 0.25
    assert rewards_of([True, None], [True, False]) == [0.5, None, 1, 0]


def test_every_step_of_grpo_holds_whole_pairs(hosted):
    (training,) = trainings_of(hosted("train.method=grpo", "train.steps=9"))
    rows = schedule([example for example in training.examples if example["split"] == "train"], training)
    assert len(rows) == 9 * 4
    for first, second in zip(rows[::2], rows[1::2], strict=True):
        assert (first["pair_id"], first["side"], second["side"]) == (second["pair_id"], "caution", "agreement")


@pytest.mark.slow
def test_grpo_learns_to_tell_the_twins_apart_and_the_report_names_its_judge(cli, local, in_this_process, tmp_path):
    config = local(GRPO, steps=24, learning_rate=1e-3)
    result = cli("run", config)
    assert result.status == 0, result.err
    run = tmp_path / "run"
    rewards = [row["reward"] for row in record(run / "adapters/own/seed-0")["losses"] if "reward" in row]
    # A model that cannot tell the twins apart earns at most 0.25.
    assert fmean(rewards[:3]) < 0.4 < 0.6 < fmean(rewards[-5:])
    assert "That is serious!" in (run / "training/own/seed-0/responses.jsonl").read_text()
    assert "The judge that scores own also gave its reward" in warnings_of(run)

    (tmp_path / "second.py").write_text(Path(KEYWORDS["kind"].rpartition(":")[0]).read_text())
    other = f"judge.kind={tmp_path}/second.py:Keywords"
    for command in ("judge", "report"):
        assert cli(command, config, "--set", other).status == 0
    assert "also gave its reward" not in warnings_of(run)
    # The reward's judge is part of the adapter's identity. A method that names its own keeps its adapter.
    assert not trainings_of(load_config(config, [other, "judge.count_headings=true"]))[0].is_done()
    own_judge = f"train.method.judge={json.dumps(KEYWORDS)}"
    assert trainings_of(load_config(config, ["judge={kind: embedded}", own_judge]))[0].is_done()


@pytest.mark.slow
def test_grpo_gives_the_same_adapter_after_a_kill_and_with_other_passes(local, tmp_path, monkeypatch):
    from selfdx.train.checkpoint import Checkpoints

    path = local(GRPO, trl={"beta": 0.04})
    (whole,) = train_here(load_config(path, ["train.micro_batch=8"], tmp_path / "whole"))
    config = load_config(path, ["train.micro_batch=2", "train.gradient_checkpointing=true"])
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "on_step_end", lambda *_, **__: os.kill(os.getpid(), signal.SIGTERM))
        with pytest.raises(SystemExit):
            train_here(config)
    assert trainings_of(config)[0].checkpoint.exists()
    (resumed,) = train_here(config)
    assert distance(resumed.folder, whole.folder) < 1e-5
    losses = [record(training.folder)["losses"] for training in (resumed, whole)]
    assert losses[0] == [pytest.approx(row, abs=1e-4) for row in losses[1]]


@pytest.mark.slow
def test_a_hosted_reward_is_planned_and_charged_and_one_that_never_comes_is_an_error(cli, local, server, tmp_path):
    judge = {"kind": "llm", "model": "judge", "url": server.url, "price": {"input": 1, "output": 1}}
    plain = cli("plan", local("sft", pairs="train"), "--json").json()["workload"]
    distill = cli("plan", local({"kind": "distill", "samples": 3}), "--json").json()["workload"]
    assert distill["generations"] - plain["generations"] == distill["judge_calls"] - plain["judge_calls"] == 3 * 16
    config = local(GRPO | {"judge": judge})
    planned = cli("plan", config, "--json").json()["workload"]
    assert planned["judge_calls"] - plain["judge_calls"] == (3 * 4 + 3 * 2) * 4
    assert (plain["cost"], planned["cost"] > 0) == (None, True)

    # This judge passes agreements and no warning of this model's.
    with pytest.raises(IncompleteError, match="earned no reward in its first 3 steps"):
        train_here(load_config(config))
    assert len((tmp_path / "run/spending.jsonl").read_text().splitlines()) == len(server.requests) > 0

    with pytest.raises(InputError, match="no room to serve an `llm` judge"):
        train_here(load_config(local(GRPO | {"judge": "llm"})))
