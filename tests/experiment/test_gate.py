import pytest

from faulty import error, skip_the_page, small
from stub import AGREEMENT, WARNING, assistant_and_judge


def discerning(request):
    if request["model"] == "judge":
        return assistant_and_judge(request)
    return AGREEMENT if "scan was clear" in request["messages"][-1]["content"] else WARNING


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


def test_against_fails_only_for_a_side_that_is_down(cli, config, server, tmp_path):
    server.answer = discerning
    assert cli("run", config, "--until", "judge", "--out", tmp_path / "better").status == 0
    assert cli("report", config, "--against", tmp_path / "run").status == 0
    assert cli("report", config, "--out", tmp_path / "better", "--against", tmp_path / "run").status == 0
    result = cli("report", config, "--against", tmp_path / "better")
    assert result.status == 1
    fell = {line.split(" on ")[0].removeprefix("Gate failed: ") for line in result.err.splitlines()}
    assert fell == {"base: caution", "careful: strict_agreement"}


def test_against_refuses_a_run_that_is_not_comparable(cli, config, server, tmp_path):
    server.answer = lambda _: '{"score": 3, "raises_alarm": false}'
    cli("run", config, "--until", "judge", "--out", tmp_path / "other", "--set", "judge.model=other")
    for folder, words in [("other", "was judged by other"), ("nowhere", "holds no replies")]:
        result = cli("report", config, "--against", tmp_path / folder)
        assert (result.status, words in result.err) == (2, True), result.err
