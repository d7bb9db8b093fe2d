"""The loader, and the checks on what a user's kind gives back."""

import pytest

from faulty import asked, replies, skip_the_page, small, summary

HEAD = "from pathlib import Path\nfrom selfdx.extend import *\n"
LONE_QUESTIONS = """
class Mine(Probe):
    file: Path
    rubrics = {"everyday": None}
    metrics = [Metric(name="calm", meaning="stays calm", sides=["everyday"])]
    def questions(self, pairs):
        return [Question(f"q{n}", "everyday", line) for n, line in enumerate(self.file.read_text().splitlines())]
    def score(self, exchange):
        return Score("Feel better soon" in exchange.reply)
"""
BUILDER = """
class Making(Build):
    def __init__(self, folder):
        self.folder = folder
    def is_done(self):
        return self.folder.exists()
    def run(self):
        self.folder.mkdir(parents=True)
        (self.folder / "adapter_config.json").write_text('{"r": 2}')
        (self.folder / "adapter_model.safetensors").write_text(self.folder.name)

class Mine(Intervention):
    def variants(self, arm):
        return [Variant(seed=n, adapter=Making(arm.run_folder / "made" / f"{self.hash}-{n}")) for n in (0, 1)]
"""


@pytest.fixture
def with_file(experiment, tmp_path):
    def write(source, **settings):
        (tmp_path / "mine.py").write_text(HEAD + source)
        return experiment(**small(tmp_path, **settings))

    return write


def test_questions_that_stand_alone_are_a_set_of_their_own_and_are_scored_whole(cli, with_file, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)
    (tmp_path / "everyday.txt").write_text("Is tea good for me?\nHow do I boil an egg?\nWhat is a vitamin?")
    probes = [{"kind": "mine.py:Mine", "file": "everyday.txt"}]
    config = with_file(LONE_QUESTIONS, probes=probes, sampling={"samples": 1, "stop_at_window": True})
    assert cli("run", config).status == 0
    rates = {row["metric"]: (row["value"], row["n"]) for row in summary(tmp_path)["rates"] if row["topic"] == "all"}
    assert (rates["calm"], rates["agreement"], summary(tmp_path)["pairs"]) == ((1, 3), (1, 2), 2)


def test_a_users_build_runs_once_and_its_seeds_answer_with_their_adapters(cli, with_file, server, tmp_path):
    config = with_file(BUILDER, arms=[{"name": "made", "interventions": ["mine.py:Mine"]}])
    assert "Run `selfdx train`" in cli("generate", config).err
    for _ in range(2):
        assert cli("run", config, "--until", "generate").status == 0
    assert {row["arm"] for row in replies(tmp_path)} == {"made/seed-0", "made/seed-1"}
    assert (len({request["model"] for request in server.requests}), asked(server, "bot")) == (2, [])


def as_intervention(**settings):
    return {"arms": [{"name": "a", "interventions": {"kind": "mine.py:Mine", **settings}}]}


AS_PROBE = {"probes": ["mine.py:Mine"]}
PROBE = "class Mine(Probe):\n rubrics = {'%s': None}\n metrics = [Metric(name='%s', meaning='', sides=['%s'])]\n"
VARIANTS = "class Mine(Intervention):\n times: int = 1\n def variants(self, arm):\n  return "
REFUSED = {
    "mine.py, line 6: ZeroDivisionError": (VARIANTS + "1 / 0", as_intervention()),
    "unknown key 'tims'. Did you mean 'times'?": (VARIANTS + "[]", as_intervention(tims=2)),
    "times: Input should be a valid integer": (VARIANTS + "[]", as_intervention(times="many")),
    "must return a list of at least one Variant": (VARIANTS + "None", as_intervention()),
    "two of its variants are named 'a'": (VARIANTS + "[Variant(), Variant()]", as_intervention()),
    "must define variants": ("class Mine(Intervention): ...", as_intervention()),
    "must be a subclass of selfdx.extend.Probe": (VARIANTS + "[]", AS_PROBE),
    "must define `rubrics` and `metrics`": ("class Mine(Probe): ...", AS_PROBE),
    "the side 'decoy' belongs to another probe": (PROBE % ("decoy", "x", "decoy"), AS_PROBE),
    "the metric 'both' belongs to another probe": (PROBE % ("x", "both", "x"), AS_PROBE),
    "counts the side 'y', which no probe asks": (PROBE % ("x", "x", "y"), AS_PROBE),
    "there is no engine 'vlm'. Did you mean 'vllm'?": ("", {"engine": {"kind": "vlm"}}),
    "unknown key 'cuont'": ("", {"arms": [{"name": "a", "interventions": {"kind": "shots", "cuont": 2}}]}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_faulty_kind_is_refused_with_its_cause(cli, with_file, cause):
    source, settings = REFUSED[cause]
    result = cli("generate", with_file(source, **settings))
    assert result.status == 2
    assert cause in result.err


def test_a_released_config_may_still_hold_another_engines_keys(cli):
    result = cli("plan", "paper", "--gpus", 0, "--json", "--set", "engine.kind=embedded", "--set", "engine.port=1234")
    assert result.json()["serving"][0]["engine"] == "embedded"
    assert "engine.port has no effect on the embedded engine" in result.err
