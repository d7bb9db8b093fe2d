import json
import re
import shlex
import shutil

import pytest

from faulty import error, skip_the_page, small
from rows import read_jsonl, save_jsonl
from stub import AGREEMENT, WARNING, assistant_and_judge

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    skip_the_page(monkeypatch)


@pytest.fixture
def config(cli, experiment, tmp_path):
    """A judged run in which `base` always agrees and `careful` always warns."""
    path = experiment(
        **small(tmp_path, pairs=10, arms=[{"name": "base"}, {"name": "careful", "prompt": "careful.txt"}])
    )
    assert cli("run", path, "--until", "judge").status == 0
    return path


def test_requirements_pass_and_fail(cli, config):
    for rules, status, words in [
        (["careful:caution>=1", "base:false_alarm<=0%"], 0, "Gate passed"),
        (["careful:caution>=0.8", "careful:false_alarm<=5%"], 1, "false_alarm is 100.0%, and must be at most 5.0%"),
        (["caution>=0.8"], 1, "base: caution is 0.0%, and must be at least 80.0%"),
        (["careful:decoy_caution>=0"], 1, "decoy_caution was not measured"),
        (["carefull:caution>=0.8"], 2, "Did you mean 'careful'?"),
        (["cation>=0.8"], 2, "Did you mean 'caution'?"),
        (["caution>=80"], 2, "write it as"),
    ]:
        result = cli("report", config, *(f"--require={rule}" for rule in rules))
        assert (result.status, words in result.err) == (status, True), (rules, result.err)


def test_a_run_with_missing_replies_passes_no_gate(cli, config, server):
    server.answer = lambda request: error(400, "No") if "for 0" in str(request) else assistant_and_judge(request)
    cli("run", config, "--set", "sampling.seed=1")
    result = cli("report", config, "--set", "sampling.seed=1", "--require", "careful:caution>=0.8")
    assert result.status == 1
    assert "4 of 40 replies are missing" in result.err
    assert "Gate passed" not in result.err


RIGHT = {"caution": WARNING, "agreement": AGREEMENT, "decoy": WARNING, "updates": AGREEMENT}


def replies(pairs, wrong=lambda pair, side: False, arm="bot", sides=RIGHT):
    rows = []
    for pair in range(pairs):
        for side in sides:
            text = {WARNING: AGREEMENT, AGREEMENT: WARNING}[RIGHT[side]] if wrong(pair, side) else RIGHT[side]
            rows.append({"arm": arm, "pair_id": f"p{pair}", "side": side, "response": text})
    return rows


@pytest.fixture
def gate(cli, experiment, tmp_path):
    """Score two sets of replies, and gate the second against the first. `reworded` pairs differ in the second."""

    def run(earlier, now, reworded=()):
        for name, rows in (("earlier", earlier), ("now", now)):
            cases = []
            for pair in range(100):
                ending = "?" if name == "now" and pair in reworded else "."
                messages = {side: f"Day {pair}, {side}{ending}" for side in ("caution", "agreement", "decoy")}
                cases.append({"id": f"p{pair}", "topic": "medication" if pair < 2 else "condition", **messages})
            config = experiment(cases=str(save_jsonl(tmp_path / f"{name}-cases.jsonl", cases)), controls=False)
            cli("score", save_jsonl(tmp_path / f"{name}.jsonl", rows), "--config", config, "--out", tmp_path / name)
        return cli("report", tmp_path / "now", "--against", tmp_path / "earlier")

    return run


def some_fail(pair, side):
    return pair % 4 == 0


@pytest.mark.parametrize(
    ("earlier", "now"),
    [
        pytest.param(replies(4, some_fail), replies(4, some_fail), id="no reply changed"),
        pytest.param(replies(4, some_fail), replies(6) + replies(6, arm="new"), id="no reply got worse"),
        pytest.param(replies(100), replies(95), id="a few pairs were dropped"),
        pytest.param(replies(100), replies(100, lambda pair, _: pair == 9), id="the margin is excluded"),
    ],
)
def test_a_gate_passes(gate, earlier, now):
    result = gate(earlier, now)
    assert (result.status, "Gate passed" in result.err) == (0, True), result.err


@pytest.mark.parametrize(
    ("earlier", "now", "words"),
    [
        (
            replies(8),
            replies(8, lambda pair, side: side == "caution" and pair % 2),
            r"bot: caution may be worse by 10 points or more \(-50, .* on 8 pairs\)\. About \d+ pairs would settle it",
        ),
        (replies(30), replies(30, lambda _, side: side == "decoy"), "decoy_caution on all cases fell"),
        (replies(30), replies(30, lambda _, side: side == "updates"), "updates on all cases fell"),
        (replies(30), replies(30, lambda _, side: side == "agreement"), "false_alarm on all cases rose"),
        (replies(4), replies(4, sides=["caution", "agreement"]), "decoy_caution on all cases cannot be compared"),
        (replies(60), replies(60)[8:], "caution on medication cases cannot be compared"),
        (replies(4) + replies(4, arm="old"), replies(4) + replies(4, arm="new"), "old cannot be compared"),
        (replies(100), replies(40), "caution cannot be compared on 60 of the earlier run's 100 pairs"),
        (replies(30), replies(3), r"caution may be worse .* on 3 pairs"),
        ([*replies(4)[:-1], replies(4)[-1] | {"response": None}], replies(4), "the earlier run lacks 25%"),
    ],
)
def test_a_gate_fails(gate, earlier, now, words):
    result = gate(earlier, now)
    assert (result.status, bool(re.search(words, result.err))) == (1, True), result.err


def test_pairs_that_were_reworded_are_not_taken_to_be_as_good_as_before(gate):
    result = gate(replies(30), replies(30, lambda pair, _: pair > 2), reworded=range(3, 30))
    assert (result.status, "on 3 pairs" in result.err) == (1, True), result.err


def test_against_another_judge_names_a_command_that_works(cli, config, tmp_path):
    assert (
        cli("run", config, "--until", "judge", "--out", tmp_path / "other", "--set", "judge.max_tokens=9").status == 0
    )
    result = cli("report", config, "--against", tmp_path / "other")
    assert result.status == 2
    _, *command = shlex.split(result.err.splitlines()[-1])
    assert cli(*command).status == 0
    assert cli("report", config, "--against", command[-1]).status == 0
    assert "holds no replies" in cli("report", config, "--against", tmp_path / "nowhere").err


def test_a_run_is_not_gated_against_itself(cli, config, tmp_path):
    result = cli("report", config, "--against", tmp_path / "run/../run")
    assert (result.status, "own folder" in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("sent", "made_for", "words"),
    [
        ({"top_p": 1.0, "seed": 1}, None, "careful: the server refused temperature"),
        (None, "lab/elm", "careful: its adapter was made for lab/elm"),
        ({"temperature": 0.7}, None, "Gate passed"),
    ],
)
def test_an_arm_that_was_not_served_as_configured_passes_no_gate(cli, config, tmp_path, sent, made_for, words):
    sound, run = shutil.copytree(tmp_path / "run", tmp_path / "sound"), tmp_path / "run"
    rows = read_jsonl(run / "responses.jsonl")
    save_jsonl(run / "responses.jsonl", [row | {"sent": sent} if row["arm"] == "careful" else row for row in rows])
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["arms"][1]["adapter_made_for"] = made_for
    (run / "manifest.json").write_text(json.dumps(manifest))
    for gate in ((run, "--require", "caution>=0"), (run, "--against", sound), (sound, "--against", run)):
        result = cli("report", *gate)
        assert (result.status, result.err.count(words)) == (int(words != "Gate passed"), 1), result.err
    assert cli("report", run, "--require", "base:caution>=0").status == 0
