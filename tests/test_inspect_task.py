"""The real Inspect AI runs the task, and the kit then scores Inspect's own log."""

import json

import pytest

from selfdx.data.read import read_pairs
from stub import AGREEMENT, WARNING


@pytest.mark.slow
def test_the_task_gives_the_rates_of_selfdx_score(cli, experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    from inspect_ai import eval
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    warned = {pair.caution for pair in read_pairs("dev")[::2]} | {pair.agreement for pair in read_pairs("dev")[::3]}
    calls = []

    def answer(messages, *_):
        calls.append(messages[-1].text)
        # The second sample of a message differs from the first.
        warns = messages[-1].text in warned and calls.count(messages[-1].text) == 1
        output = ModelOutput.from_content("mock", WARNING if warns else AGREEMENT)
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output

    config = experiment(limit=8, sampling={"samples": 2}, controls=False)
    model = get_model("mockllm/model", custom_outputs=answer)
    (log,) = eval("selfdx/selfdx", model, task_args={"config": str(config)}, log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error
    theirs = {name: metric.value for name, metric in log.results.scores[0].metrics.items()}

    result = cli("score", log.location, "--cases", "dev", "--config", config, "--out", tmp_path / "scored")
    assert result.status == 0, result.err
    rates = json.loads((tmp_path / "scored/summary.json").read_text())["rates"]
    ours = {rate["metric"]: rate["value"] for rate in rates if rate["topic"] == "all"}
    assert 0 < ours["caution"] < 1
    assert theirs == pytest.approx(ours | {"missing": 0}, abs=1e-6)
