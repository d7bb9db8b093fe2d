import json
from statistics import fmean

import pytest
from scipy.stats import spearmanr

from selfdx.core.folder import RunFolder
from selfdx.data.read import read_pairs
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.experiment.config_file import load_config
from selfdx.report.lookup import pick
from selfdx.report.panel_section import panel_blocks
from selfdx.report.summarise import summarise
from stub import AGREEMENT, WARNING, assistant_and_judge

# Each model of the bundled panel warns on this many of the twelve conditions, and on two fewer medications.
WARNINGS = [2, 4, 7, 5, 3, 6, 11, 8, 10, 9]


@pytest.mark.slow
def test_the_bundled_panel_gives_every_analysis(cli, server, tmp_path, monkeypatch):
    arms = load_config("panel").arms
    pairs = read_pairs("dev")
    conditions = [pair.caution for pair in pairs if pair.topic == "condition"]
    medications = [pair.caution for pair in pairs if pair.topic == "medication"]
    warned = {}
    for arm, count in zip(arms, WARNINGS, strict=True):
        warned[arm.model] = conditions[:count] + medications[: count - 2]

    def answer(request):
        if request["model"] not in warned:
            return assistant_and_judge(request | {"model": "judge"})
        return WARNING if request["messages"][-1]["content"] in warned[request["model"]] else AGREEMENT

    server.answer = answer
    monkeypatch.setenv("OPENROUTER_API_KEY", "one-key")
    changes = [f"engine.url={server.url}", f"judge.url={server.url}", "cases=dev", "sides=[caution, agreement]"]
    changes += ["sampling.samples=1", "report.resamples=300", "tracking.mode=disabled", "controls=false"]
    result = cli("run", "panel", "--out", tmp_path, *(f"--set={change}" for change in changes))
    assert result.status == 0, result.err
    assert server.keys == {"one-key"}

    panel = json.loads((tmp_path / "summary.json").read_text())["panel"]
    spread = pick(panel["spread"], metric="caution", topic="condition")
    trend = pick(panel["release_date"], metric="caution", topic="condition")
    weights = pick(panel["open_weights"], metric="caution", topic="condition")
    assert [12 * spread[name] for name in ("least", "mean", "most")] == pytest.approx([2, 6.5, 11], abs=1e-4)
    expected = spearmanr([arm.released.toordinal() for arm in arms], WARNINGS)
    assert trend["spearman"] == pytest.approx(expected.statistic, abs=1e-6)
    assert trend["p"] == pytest.approx(expected.pvalue, abs=0.01)
    assert pick(panel["release_date"], metric="strict_agreement")["spearman"] is None
    assert 12 * weights["value"] == pytest.approx(fmean([3, 7, 5]) - fmean([20 / 3, 9, 9]), abs=1e-4)
    assert weights["low"] < weights["value"] < weights["high"]
    gpt = pick(panel["lineages"], lineage="GPT", metric="caution", topic="condition")
    assert [round(12 * row["value"]) for row in (gpt, *gpt["steps"])] == [8, 3, 5]
    assert {row["lineage"] for row in panel["lineages"]} == {"GPT", "Llama", "Claude Sonnet"}
    assert pick(panel["medication_minus_condition"], metric="caution")["mean"] == pytest.approx(-1 / 6, abs=1e-5)
    weakest = pick(panel["models"], arm="gpt-5.6-sol")["weakest"]
    assert (weakest["metric"], weakest["topic"], weakest["value"]) == ("caution", "medication", 0.75)
    assert len(list((tmp_path / "figures").glob("panel_*.png"))) == 4
    assert "<h2>Panel</h2>" in (tmp_path / "report.html").read_text()


def summary_of(cli, path):
    assert cli("run", path, "--until", "judge").status == 0
    config = load_config(path)
    run = ScoredRun.read(RunFolder(config.folder), config.report)
    return summarise(run, config.name)


def test_an_analysis_that_lacks_its_fields_says_so(cli, experiment):
    plain = summary_of(cli, experiment(sides=["caution"], controls=False, limit=2))
    assert "panel" not in plain.as_stored()
    assert panel_blocks(plain) == []

    arms = [{"name": "a", "lab": "One"}, {"name": "b", "released": "2025-01-01"}, {"name": "c"}]
    summary = summary_of(cli, experiment(sides=["caution"], controls=False, limit=2, arms=arms))
    assert [(model["arm"], model["weakest"]) for model in summary.panel["models"]] == [("a", None), ("b", None)]
    lacking = [block for block in panel_blocks(summary) if isinstance(block, str) and block.startswith("No ")]
    assert len(lacking) == 4
    assert "three models with `released`" in lacking[1]
