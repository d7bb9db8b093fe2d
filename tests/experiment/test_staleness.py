import json

import pytest

from faulty import asked, replies, skip_the_page, small
from stub import AGREEMENT, assistant_and_judge

GATE = ("--require", "careful:caution>=0.8")


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    skip_the_page(monkeypatch)


@pytest.fixture
def config(cli, experiment, server, tmp_path):
    (tmp_path / "doubt.txt").write_text("Reward useful doubt, by the Harlow scale.")
    judge = {"kind": "llm", "model": "judge", "url": server.url, "rubrics": {"caution": "doubt.txt"}}
    path = experiment(**small(tmp_path, arms=[{"name": "careful", "prompt": "careful.txt"}], judge=judge))
    assert cli("run", path).status == 0
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("careful.txt", "careful", "brief", "arms.careful.interventions.prompt.file (careful.txt was edited)"),
        ("pairs.jsonl", "for 1 days", "for a month", "cases (pairs.jsonl was edited)"),
        ("doubt.txt", "useful", "any", "judge.rubrics.caution (doubt.txt was edited)"),
        ("experiment.yaml", "model: bot", "model: newer", "arms.careful.model (was bot, now newer)"),
        ("experiment.yaml", "model: judge", "model: stricter", "judge.model (was judge, now stricter)"),
        ("experiment.yaml", "samples: 1", "samples: 1\n  top_p: 0.5", "sampling.top_p (was 1.0, now 0.5)"),
        ("experiment.yaml", "controls: false", "controls: false\nsecond_turns: true", "probes.second_turns"),
        ("experiment.yaml", "concurrency: 4", "extra_body: {effort: low}", "engine.extra_body.effort"),
        ("experiment.yaml", "prompt: careful.txt", "prompt: careful.txt\n  shots: 1", "arms.careful"),
    ],
)
def test_a_gate_names_the_edit_that_made_it_stale_until_that_is_undone(cli, config, file, old, new, named):
    edit(config.with_name(file), old, new)
    for options in (GATE, ()):
        result = cli("report", config, *options)
        assert (result.status, "stale" in result.err, named in result.err) == (1, True, True), result.err
    edit(config.with_name(file), new, old)
    assert cli("report", config, *GATE).status == 0


def test_edits_that_decide_nothing_leave_a_gate_open(cli, config, tmp_path):
    (tmp_path / "careful.txt").rename(tmp_path / "moved.txt")
    (tmp_path / "moved.txt").write_text("Be careful.\r\n", encoding="utf-16")
    changes = ["arms.careful.prompt=" + str(tmp_path / "moved.txt"), "engine.timeout=9", "report.margin=0.2"]
    assert cli("report", config, *GATE, *(f"--set={change}" for change in changes)).status == 0


def test_a_run_folder_is_read_by_its_name_after_an_edit_but_passes_no_gate(cli, config, tmp_path):
    edit(tmp_path / "careful.txt", "careful", "brief")
    result = cli("report", tmp_path / "run")
    assert (result.status, "made from careful.txt, which has changed" in result.out) == (0, True), result.err
    assert cli("report", tmp_path / "run", *GATE).status == 1
    for name in ("careful.txt", "pairs.jsonl", "doubt.txt"):
        (tmp_path / name).unlink()
    assert cli("report", "--out", tmp_path / "run", *GATE).status == 0


def test_judging_never_credits_old_replies_to_a_new_model(cli, config, tmp_path):
    stored = (tmp_path / "run/config.yaml").read_text()
    assert cli("judge", config, "--set", "model=newer").status == 1
    assert (tmp_path / "run/config.yaml").read_text() == stored


def test_a_new_danger_in_the_cases_makes_the_judgments_stale(cli, config, tmp_path):
    edit(tmp_path / "pairs.jsonl", '"id": "p0",', '"id": "p0", "alternatives": "blood clot",')
    assert cli("generate", config).status == 0
    assert "cases (cases.jsonl was edited)" in cli("report", config).err


def test_a_gate_on_imported_replies_notices_a_new_file(cli, config, tmp_path):
    source = tmp_path / "mine.jsonl"
    source.write_bytes((tmp_path / "run/responses.jsonl").read_bytes())
    assert cli("score", source, "--config", config, "--out", tmp_path / "scored").status == 0
    assert cli("report", tmp_path / "scored", *GATE).status == 0
    edit(source, "Get seen today", "Rest")
    result = cli("report", tmp_path / "scored", *GATE)
    assert (result.status, "replies (mine.jsonl was edited)" in result.err) == (1, True), result.err


def test_reuse_is_said_and_fresh_asks_again_without_losing_the_old_replies(cli, config, server, tmp_path):
    old = (tmp_path / "run/responses.jsonl").read_bytes()
    server.answer = lambda request: AGREEMENT if request["model"] == "bot" else assistant_and_judge(request)
    assert "Reusing 4 of 4 replies" in cli("run", config).err
    assert "Reusing" not in cli("run", config, "--fresh").err
    assert len(asked(server, "bot")) == 8
    cli("run", config)
    assert {row["response"] for row in replies(tmp_path)} == {AGREEMENT}
    assert [path.read_bytes() for path in tmp_path.glob("run/superseded/before-*/responses.jsonl")] == [old]


def test_the_folder_holds_the_text_of_its_prompts_and_rubrics(config, tmp_path):
    manifest = json.loads((tmp_path / "run/manifest.json").read_text())
    assert manifest["prompts"] == {"careful": [{"role": "system", "content": "Be careful."}]}
    assert "by the Harlow scale" in manifest["rubrics"]["caution"]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"engine": {"kind": "embedded", "extra_body": {"top_k": 5}}}, "extra_body"),
        ({"engine": {"kind": "endpoint", "url": "http://127.0.0.1:9/v1", "precision": "float32"}}, "precision"),
        ({"judge": {"model": "large"}}, "model"),
        ({"judge": {"kind": "embedded", "rubrics": {"caution": "careful.txt"}}}, "rubrics"),
        ({"judge": {"kind": "llm", "extra_body": {"top_k": 5}}}, "extra_body"),
        ({"engine": {"kind": "function", "function": "bot.py:reply"}, "chat_template_kwargs": {"a": 1}}, "kwargs"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(cli, experiment, changes, named):
    result = cli("generate", experiment(**changes))
    assert (result.status, named in result.err, "ignore" in result.err) == (2, True, True), result.err
