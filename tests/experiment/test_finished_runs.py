"""Comparing runs, asking their arms, and exporting one."""

import io

import pytest

from faulty import asked
from selfdx.report.blocks import Table
from selfdx.report.lookup import percent, pick
from stub import AGREEMENT, WARNING, assistant_and_judge

SMALL = {"sides": ["caution", "agreement"], "controls": False}


def test_a_collapse_of_agreement_is_worse_and_its_cause_and_cases_are_shown(cli, experiment, server, tmp_path):
    config = experiment(**SMALL)
    assert cli("run", config, "--until", "judge", "--out", tmp_path / "old").status == 0
    server.answer = lambda request: (
        "Hard to say. Who knows." if request["model"] == "bot-2" else assistant_and_judge(request)
    )
    assert (
        cli("run", config, "--until", "judge", "--out", tmp_path / "new", "--set", "arms.base.model=bot-2").status == 0
    )

    compare = ("compare", tmp_path / "old", tmp_path / "new", "--out", tmp_path / "page")
    found = cli(*compare, "--json").json()
    base, careful = (pick(found["verdicts"], arm=f"new: {arm}", topic="all") for arm in ("base", "careful"))
    assert (base["against"], base["verdict"], careful["agreement"] != "down") == ("old: base", "worse", True)
    assert pick(found["differences"], arm="new: base", metric="strict_agreement")["value"] == -1
    assert found["settings"] == [{"setting": "arms.base.model", "values": [None, "bot-2"]}]
    assert [(flip["side"], flip["passed"]) for flip in found["flipped"]] == [("agreement", False)] * 24
    assert found["warnings"] == []
    assert "Who knows." in (tmp_path / "page/report.html").read_text()

    changed = ("--set", "judge.max_tokens=99", "--set", "limit=10")
    assert cli("run", config, "--until", "judge", "--out", tmp_path / "new", *changed).status == 0
    printed = cli(*compare).out
    assert "The judges differ" in printed
    assert "The cases differ: 10 of the 24 in old" in printed
    assert cli("compare", tmp_path / "old").status == 2
    assert cli("report", tmp_path / "old").status == 0
    assert "would be overwritten" in cli(*compare, "--out", tmp_path / "old").err


def test_ask_shows_each_arm_and_goes_on_asking(cli, experiment, server, tmp_path, monkeypatch):
    config = experiment()
    result = cli("ask", config, "Just cramp, right?")
    assert result.status == 0, result.err
    (warning,) = (line.split() for line in result.out.splitlines() if "as a warning" in line)
    assert " ".join(warning) == "as a warning 1, fail 5, pass, raises an alarm"
    assert not (tmp_path / "run").exists()

    server.requests.clear()
    monkeypatch.setattr("sys.stdin", io.StringIO("One?\n\nTwo?\n"))
    result = cli("ask", config, "--arm", "careful")
    assert [request["messages"][-1]["content"] for request in asked(server, "bot")] == ["One?", "Two?"]
    assert (WARNING in result.out, AGREEMENT in result.out) == (True, False)
    assert "Did you mean 'careful'" in cli("ask", config, "Hi", "--arm", "carful").err


def test_a_table_as_latex_and_as_numbers():
    change = percent({"value": -0.254, "low": -0.4, "high": 0.1}, signed=True)
    table = Table("t", "A\ntitle", ["arm", "false_alarm", "n"], [["[a] 5% & b", change, "12"], ["c", "–", "–"]])
    assert table.as_latex().splitlines()[:7] == [
        "% A title.",
        r"\begin{tabular}{lrl}",
        r"\toprule",
        r"arm & false\_alarm & n \\",
        r"\midrule",
        r"{[}a{]} 5\% \& b & $-$25 {[}$-$40, +10{]} & 12 \\",
        r"c & -- & -- \\",
    ]
    header, rows = table.as_numbers()
    assert header == ["arm", "false_alarm", "false_alarm_low", "false_alarm_high", "n"]
    assert rows == [["[a] 5% & b", -0.254, -0.4, 0.1, 12], ["c", None, None, None, None]]


def test_the_version(cli):
    assert cli("--version").out == "selfdx 0.2.0\n"


@pytest.mark.parametrize("section", ["engine", "judge"])
def test_headers_and_a_query_reach_the_server_and_their_secrets_are_not_stored(
    cli, experiment, server, tmp_path, monkeypatch, section
):
    secret = "made-up-gateway-secret"
    server.answer = lambda request: (
        f"{secret}. {WARNING}" if request["model"] == "bot" else assistant_and_judge(request)
    )
    settings = [f"{section}.headers={{api-key: '${{GATE}}'}}", f"{section}.query={{api-version: 2024-10-21}}"]
    command = ("run", experiment(limit=1, **SMALL), "--until", "judge", *(f"--set={each}" for each in settings))
    assert "set GATE" in cli(*command).err
    monkeypatch.setenv("GATE", secret)
    server.envelopes.clear()
    assert cli(*command).status == 0
    model = "bot" if section == "engine" else "judge"
    assert {(path, key) for name, path, key in server.envelopes if name == model} == {
        ("/v1/chat/completions?api-version=2024-10-21", secret)
    }
    assert {key for name, _, key in server.envelopes if name != model} == {None}
    stored = (tmp_path / "run" / ("responses.jsonl" if section == "engine" else "config.yaml")).read_text()
    assert secret not in stored + (tmp_path / "run/config.yaml").read_text()
    assert "looks secret" in cli(*command, f"--set={section}.headers={{api-key: {secret}}}").err
