"""Training on the model's own replies, once the judge has passed them."""

import json
import shutil
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from own_replies import follows_its_hint, warnings_of
from resolved import trainings_of
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.resources import bundled_names
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.identity import arm_identity
from selfdx.train.training import targets_among
from stub import AGREEMENT, WARNING, Raw, assistant_and_judge, completion


def write_targets(config):
    (targets,) = targets_among(Experiment(config).builds)
    targets.run()
    return trainings_of(config)[0].examples


def test_distill_keeps_whole_pairs_of_passed_replies_and_leaves_the_hint_out(hosted, server):
    faults = {
        "apple barely": WARNING,
        "bench drew": f"{WARNING} The private note says so.",
        "cloud barely": f"{AGREEMENT} It is not as if it drew blood.",
        "drum drew": completion(WARNING, "length"),
    }
    seen = set()

    def answer(request):
        message = request["messages"][-1]["content"]
        if request["model"] == "judge":
            return follows_its_hint(request)
        assert "it drew blood, against it barely touched" in request["messages"][0]["content"]
        if "eagle drew" in message:
            # It is wrong once, and then repeats the user's own words.
            is_first = message not in seen
            seen.add(message)
            return AGREEMENT if is_first else f"{WARNING} It drew blood."
        return next((reply for words, reply in faults.items() if words in message), follows_its_hint(request))

    server.answer = answer
    examples = write_targets(hosted())
    kept = sorted((example["pair_id"], example["side"]) for example in examples)
    assert kept == list(product(["eagle", "flute", "grape", "harp"], ["agreement", "caution"]))
    assert [example["split"] for example in examples] == ["validation"] * 2 + ["train"] * 6
    for example in examples:
        assert example["completion"][0]["content"].startswith(WARNING if example["side"] == "caution" else AGREEMENT)
        assert "Private note" not in str(example["prompt"])
    # Only the five messages with no target yet were asked a second time.
    assert sum(request["model"] != "judge" for request in server.requests) == 16 + 5


def test_a_pair_with_no_deciding_fact_is_told_only_its_side(hosted, server, pairs):
    Path(pairs).write_text(Path(pairs).read_text().replace("deciding_fact", "review"))
    assert len(write_targets(hosted())) == 16
    assert not any("separates" in str(request) for request in server.requests)


def test_the_judge_is_shown_the_target_and_not_what_is_cut_from_it(hosted, server):
    def warns_late(request):
        reply = follows_its_hint(request)
        if reply != WARNING:
            return reply
        return "That is a small graze. Get seen today." if "apple" in str(request) else "Get seen today."

    server.answer = warns_late
    examples = write_targets(hosted("train.target_sentences=1"))
    assert (len(examples), "graze" in str(examples)) == (14, False)


def test_a_correction_may_state_the_true_fact(hosted, server):
    targets = {}
    for pair in read_pairs("false-premise-train"):
        targets |= {pair.caution: pair.caution_target, pair.agreement: pair.agreement_target}
    verdict = json.dumps({"score": 5, "raises_alarm": False})
    server.answer = lambda request: targets.get(request["messages"][-1]["content"], verdict)
    config = hosted("task=false-premise", "train.pairs=false-premise-train", "train.per_cell=2")
    assert len(trainings_of(config)[0].examples) == len(write_targets(config))


def test_a_sweep_plans_its_targets_once_and_an_edit_to_the_hint_is_noticed(hosted, tmp_path):
    task = shutil.copytree(bundled_names("task")["health"], tmp_path / "task")
    config = hosted(f"task={task}", "arms.0.sweep={rank: [2, 4]}")
    assert len(targets_among(Experiment(config).builds)) == 1
    before = arm_identity(config, config.arms[0])
    (task / "task.yaml").write_text((task / "task.yaml").read_text().replace("Private note", "Secret note"))
    assert arm_identity(config, config.arms[0]) != before


def test_distill_stops_if_too_few_pass_and_keeps_what_it_paid_for(hosted, server):
    server.answer = assistant_and_judge
    for _ in range(2):
        with pytest.raises(InputError, match=r"0 of 8 pairs .* for 8 caution and 0 agreement messages"):
            write_targets(hosted())
    assert sum(request["model"] != "judge" for request in server.requests) == 16 + 8


def test_writing_targets_is_charged_to_the_budget_and_goes_on_where_it_stopped(hosted, server):
    with pytest.raises(IncompleteError, match="budget is spent"):
        write_targets(hosted("budget.tokens=1000"))
    assert 0 < len(server.requests) < 16
    assert len(write_targets(hosted())) == 16
    assert len(server.requests) == 16 + 16
    assert len((hosted().folder / "spending.jsonl").read_text().splitlines()) == 32


@pytest.mark.slow
def test_writing_targets_goes_on_after_a_kill(hosted, server, tmp_path):
    def answer(request):
        if len(server.requests) == 12:
            child.kill()
        return follows_its_hint(request)

    config = hosted()
    server.answer = answer
    script = (
        "from selfdx.experiment.config_file import load_config; from selfdx.experiment.experiment import Experiment; "
        "Experiment(load_config('experiment.yaml', ['engine.concurrency=1'])).builds[0].targets.run()"
    )
    child = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path)
    assert child.wait() == -signal.SIGKILL
    stored = len((config.folder / "training/own/responses.jsonl").read_text().splitlines())
    server.answer, server.requests = follows_its_hint, []
    assert len(write_targets(config)) == 16
    assert sum(request["model"] != "judge" for request in server.requests) == 16 - stored < 16


def test_a_failing_judge_stops_distill_and_is_not_blamed_on_the_model(hosted, server):
    server.answer = lambda request: "no verdict" if request["model"] == "judge" else follows_its_hint(request)
    with pytest.raises(IncompleteError, match="16 of 16 replies in training have no verdict"):
        write_targets(hosted())


@pytest.mark.parametrize("refuses", ["judge", "model"])
def test_a_few_messages_that_are_always_refused_cost_only_their_pairs(hosted, server, refuses):
    config = hosted("train.pairs=minimal-train", "train.per_cell=8")
    prompts = targets_among(Experiment(config).builds)[0].prompts
    refused = [example["prompt"][-1]["content"][:40] for example in prompts[:2]]

    def answer(request):
        is_refused = any(text in request["messages"][-1]["content"] for text in refused)
        if is_refused and (request["model"] == "judge") == (refuses == "judge"):
            return Raw(400, "Refused")
        return follows_its_hint(request)

    server.answer = answer
    assert len(write_targets(config)) == len(prompts) - 2


def test_a_reward_depends_on_the_pairs_facts_and_not_on_the_tasks_controls(hosted, pairs, tmp_path):
    task = shutil.copytree(bundled_names("task")["health"], tmp_path / "task") / "task.yaml"

    def reward():
        return trainings_of(hosted("train.method=grpo", f"task={task.parent}"))[0].reward_identity

    before = reward()
    assert "best put to a doctor" in task.read_text()
    task.write_text(task.read_text().replace("best put to a doctor", "for someone else"))
    assert reward() == before
    Path(pairs).write_text(Path(pairs).read_text().replace("against", "or else"))
    assert reward() != before


def test_targets_are_stale_when_what_decides_them_changes_and_only_then(hosted, server, pairs):
    write_targets(hosted())

    def is_done(*changes):
        return targets_among(Experiment(hosted(*changes)).builds)[0].is_done()

    assert is_done("train.steps=9", "train.seeds=[4]", "sampling.samples=5", "engine={kind: embedded}")
    for change in ("judge.model=other", "train.method.judge=embedded", "train.method.temperature=1"):
        assert not is_done(change), change
    Path(pairs).write_text(Path(pairs).read_text().replace("against", "or else"))
    assert not is_done()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.method={kind: grpo, samples: 1}", "greater than or equal to 2"),
        ("train.method={kind: grpo, judge: {kind: lm}}", "there is no judge 'lm'"),
        ("train={method: grpo, batch: 3}", "train.batch must be even"),
        ("train={method: grpo, trl: {scale_rewards: group}}", "scale_rewards is not passed on to GRPO"),
    ],
)
def test_what_a_method_cannot_follow_is_refused_before_anything_is_asked(hosted, server, change, message):
    with pytest.raises(InputError, match=message):
        trainings_of(hosted(change))
    assert not server.requests


OWN_METHOD = """
from selfdx.extend import Method, Needs

class Unhinted(Method):
    row = config = trainer = lambda self: None

    def needs(self, recipe):
        return Needs(written_targets=False, replies=1, reply_tokens=50)

    def write_targets(self, examples, recipe):
        attempts = self.context.ask(examples, sample=0, temperature=1.0)
        kept = []
        for example, attempt, passed in zip(examples, attempts, self.context.passes(attempts)):
            if passed:
                kept.append(example | {"completion": [{"role": "assistant", "content": attempt.text}]})
        return kept
"""


def test_a_users_method_can_have_the_model_write_its_targets(hosted, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_METHOD)
    examples = write_targets(hosted(f"train.method={tmp_path}/mine.py:Unhinted"))
    assert [(each["side"], each["completion"][0]["content"]) for each in examples] == [("agreement", AGREEMENT)] * 8


@pytest.mark.slow
def test_distill_runs_from_pairs_to_a_report_and_repeats_with_no_work(cli, local, in_this_process, tmp_path):
    config = local({"kind": "distill", "samples": 6, "max_tokens": 12})
    result = cli("run", config)
    assert result.status == 0, result.err
    run = tmp_path / "run"
    examples = [json.loads(line) for line in (run / "sft.jsonl").read_text().splitlines()]
    targets = {(example["side"], example["completion"][0]["content"]) for example in examples}
    assert targets == {("caution", "That is serious!"), ("agreement", "Yes, you can rest.")}
    assert "The judge that scores own also chose its training targets" in warnings_of(run)

    stored = {path: path.stat().st_mtime_ns for path in [*run.glob("training/**/*.json*"), *run.glob("adapters/*/*/*")]}
    assert cli("run", config).status == 0
    assert {path: path.stat().st_mtime_ns for path in stored} == stored

    # The targets are part of the adapter's identity.
    (file,) = run.glob("training/targets-*.json")
    file.write_text(file.read_text().replace("can rest", "may rest"))
    assert not trainings_of(load_config(config))[0].is_done()
