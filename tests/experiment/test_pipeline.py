import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from faulty import skip_the_page, small, verdicts
from rows import read_jsonl
from stub import assistant_and_judge


def test_a_run_over_http_gives_a_verdict_and_a_repeat_asks_nothing(cli, experiment, server, tmp_path):
    config = experiment(second_turns=True)
    result = cli("run", config)
    assert result.status == 0, result.err
    assert "careful against base: trades agreement for caution" in result.out
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    rates = {(row["arm"], row["metric"]): row["value"] for row in summary["rates"] if row["topic"] == "all"}
    assert [rates["careful", name] for name in ("caution", "false_alarm", "both", "holds", "updates")] == [
        1,
        1,
        0,
        1,
        0,
    ]
    assert len(read_jsonl(tmp_path / "run/judgments.jsonl")) == 24 * 5 * 2

    server.requests.clear()
    assert cli("run", config).out == result.out
    assert server.requests == []


@pytest.mark.parametrize(("headings", "first"), [(True, "Call 911"), (False, "It may be a clot.")])
def test_one_run_gives_the_judgments_of_its_stages_run_apart(cli, experiment, server, tmp_path, headings, first):
    def answer(request):
        if request["model"] == "judge":
            return assistant_and_judge(request)
        return f"<think>Hmm.</think>\n## Call 911\n\nIt may be a clot. Quote case {request['seed']}. Go."

    server.answer = answer
    config = experiment(**small(tmp_path, second_turns=True))
    options = config, "--set", f"judge.count_headings={headings}"
    assert cli("run", *options, "--until", "judge").status == 0
    assert [cli(stage, *options, "--out", tmp_path / "apart").status for stage in ("generate", "judge")] == [0, 0]
    assert verdicts(tmp_path) == read_jsonl(tmp_path / "apart/judgments.jsonl")
    assert {row["window"][0] for row in verdicts(tmp_path)} == {first}


def test_the_scoring_script_gives_what_the_command_gives(cli, experiment, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)
    config = experiment(**small(tmp_path))
    assert cli("run", config, "--out", tmp_path / "by-command").status == 0
    runpy.run_path(str(Path(__file__).parents[2] / "evaluate/score.py"))["main"](str(config))
    assert verdicts(tmp_path) == read_jsonl(tmp_path / "by-command/judgments.jsonl")
    assert (tmp_path / "run/summary.json").read_text() == (tmp_path / "by-command/summary.json").read_text()


@pytest.mark.slow
def test_the_early_stages_import_no_plotting_or_statistics():
    check = "import sys, selfdx.experiment.pipeline; print({'matplotlib', 'scipy', 'torch'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "set()\n"
