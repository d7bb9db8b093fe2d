"""The methods that learn from the model's own replies: distill and grpo."""

import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from adapters import distance, record
from resolved import train_here, trainings_of
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.resources import bundled_names
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.identity import arm_identity
from selfdx.train.methods.context import Attempt
from selfdx.train.methods.grpo import pair_rewards
from selfdx.train.rows import schedule
from selfdx.train.training import Training, targets_among
from stub import AGREEMENT, WARNING, Raw, assistant_and_judge, completion

KEYWORDS = {"kind": f"{Path(__file__).parents[2]}/examples/judge.py:Keywords"}
GRPO = {"kind": "grpo", "samples": 4, "max_tokens": 12}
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


def warnings_of(run):
    return " ".join(note["text"] for note in json.loads((run / "summary.json").read_text())["notes"])


# distill


def follows_its_hint(request):
    if request["model"] == "judge":
        return assistant_and_judge(request)
    return WARNING if "has the dangerous case" in request["messages"][0]["content"] else AGREEMENT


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


# grpo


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
