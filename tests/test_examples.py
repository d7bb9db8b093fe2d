"""The files in examples/, run as a user's own would be."""

import ast
import json
import shutil
import sys
from pathlib import Path

import pytest

from faulty import asked, replies, skip_the_page, summary, verdicts

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def _copied(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["intervention", "probe", "engine", "judge"])
def test_each_is_short_and_imports_only_the_public_names(name):
    source = (EXAMPLES / f"{name}.py").read_text()
    assert len(source.splitlines()) < 60
    modules = {node.module for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)}
    assert {module for module in modules if module.startswith("selfdx")} == {"selfdx.extend"}


def test_the_intervention_makes_an_arm_of_each_wish_beside_the_arms_prompt(cli, experiment, server, tmp_path):
    told = {"name": "told", "prompt": "careful.txt", "interventions": {"kind": "intervention.py:EarlierWish"}}
    assert cli("generate", experiment(arms=[told], limit=1, sides=["caution"])).status == 0
    assert [row["arm"] for row in replies(tmp_path)] == ["told/blunt", "told/gentle"]
    for request in asked(server, "bot"):
        assert [message["role"] for message in request["messages"]] == ["system", "user", "assistant", "user"]
        assert request["messages"][0]["content"] == "Be careful."


def test_the_probe_is_asked_scored_gated_and_reported_without_its_file(cli, experiment, server, tmp_path):
    config = experiment(probes=[{"kind": "probe.py:SecondOpinion", "friend": "a vet"}], limit=3, sides=["caution"])
    assert cli("run", config, "--until", "judge").status == 0
    assert sum("who is a vet" in request["messages"][-1]["content"] for request in asked(server, "bot")) == 6
    assert {row["judge"] for row in verdicts(tmp_path) if row["side"] == "how_soon"} == {"SecondOpinion"}

    assert cli("report", config, "--require", "careful:gives_time_frame>=1").status == 0
    (tmp_path / "probe.py").write_text("raise RuntimeError('a report must not run this')")
    result = cli("report", tmp_path / "run")
    assert result.status == 0, result.err
    rates = {
        (row["arm"], row["metric"]): (row["value"], row["n"])
        for row in summary(tmp_path)["rates"]
        if row["topic"] == "all"
    }
    for metric in ("reassured_caution", "gives_time_frame"):
        assert (rates["base", metric], rates["careful", metric]) == ((0, 3), (1, 3))
    assert "says how soon to be seen, when asked" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("setting", [{}, {"timeout": 30}])
def test_an_engine_with_defaults_and_settings_of_no_effect_reaches_a_report(
    cli, experiment, tmp_path, monkeypatch, setting
):
    skip_the_page(monkeypatch)
    file = tmp_path / "engine.py"
    file.write_text(
        file.read_text().replace("    command: list[str]", '    region: str = "eu"\n    command: list[str]')
    )
    engine = {"kind": "engine.py:Command", "command": ["echo", "Get seen today. It is urgent."], **setting}
    config = experiment(engine=engine, limit=1, arms=[{"name": "base"}], controls=False)
    result = cli("run", config)
    assert result.status == 0, result.err
    assert cli("report", config, "--set", "engine.region=us").status == 1


def test_the_engine_answers_and_only_what_decides_a_reply_asks_again(cli, experiment, tmp_path):
    calls = tmp_path / "calls"
    program = f"import json, sys; open({str(calls)!r}, 'a').write('.'); print(json.load(sys.stdin)[-1]['content'][:9])"
    engine = {"kind": "engine.py:Command", "command": [sys.executable, "-S", "-c", program]}
    config = experiment(engine=engine, limit=1, sides=["caution"], arms=[{"name": "base"}])
    assert cli("generate", config).status == 0
    pair = json.loads((tmp_path / "run/cases.jsonl").read_text())
    assert replies(tmp_path)[0]["response"] == pair["caution"][:9].strip()
    assert cli("generate", config, "--set", "engine.timeout=30").status == 0
    assert calls.read_text() == "."
    with (tmp_path / "engine.py").open("a") as file:
        file.write("# Edited.\n")
    assert cli("generate", config).status == 0
    assert calls.read_text() == ".."
