import re
from pathlib import Path

import pytest

from selfdx.core.errors import InputError
from selfdx.core.folder import save_config
from selfdx.core.resources import bundled_names
from selfdx.experiment.config_file import load_config

TEXT = "name: café\nsampling:\n  samples: 2\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, *overrides, encoding="utf-8", name="trial.yaml"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_config(tmp_path / name, overrides)

    return write_and_load


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "utf-8-sig"),
        (TEXT, "utf-16"),
        (TEXT.replace("\n", "\r\n"), "cp1252"),
        (TEXT.replace(" ", "\xa0"), "utf-8"),
        (TEXT.replace("é", "e\u0301"), "utf-8"),
        (TEXT + "budget:\n  # cost: 5\n", "utf-8"),
    ],
)
def test_every_way_of_saving_gives_the_same_config(load, text, encoding):
    assert load(text, encoding=encoding) == load(TEXT)


def test_names_stay_as_typed(load):
    config = load("name: 2026-01-05\narms: [{name: off}, {name: 3.10}, {name: 007}]", "model=1.50")
    assert [config.name, config.model] == ["2026-01-05", "1.50"]
    assert [arm.name for arm in config.arms] == ["off", "3.10", "007"]


def test_numbers_and_text_reach_other_programs_as_they_were_typed(load, tmp_path):
    text = """
    train: {trl: {adam_epsilon: 1e-8}}
    engine: {kind: vllm, args: [--seed, 007, --share, 0.90], extra_body: {min_p: 5E-2, name: 3, tag: "1e3"}}
    """
    written = load(text, "train.peft.lora_dropout=1e-1")
    save_config(written.as_stored(), tmp_path / "config.yaml")
    for config in (written, load_config(tmp_path)):
        assert (config.train.trl, config.train.peft) == ({"adam_epsilon": 1e-8}, {"lora_dropout": 0.1})
        assert config.engine.args == ("--seed", "007", "--share", "0.90")
        assert config.engine.extra_body == {"min_p": 0.05, "name": 3, "tag": "1e3"}


@pytest.mark.parametrize("key", ["pairs", "chats", "mix"])
def test_the_files_of_a_sweep_are_relative_to_the_config(load, tmp_path, key):
    config = load(f"arms: [{{name: a, train: true, sweep: {{{key}: [few.jsonl, more.jsonl]}}}}]")
    assert config.arms[0].sweep[key] == [str(tmp_path / "few.jsonl"), str(tmp_path / "more.jsonl")]


def test_a_run_folder_goes_before_a_bundled_config_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_config({"name": "mine"}, tmp_path / "small/config.yaml")
    assert load_config("small").name == "small"
    (tmp_path / "small/manifest.json").write_text("{}")
    assert load_config("small").name == "mine"


def test_the_default_name_comes_from_the_file(load):
    assert load("model: m", name="trial (1).yaml").name == "trial-1"


def test_paths_are_relative_to_the_file_and_overrides_to_the_current_folder(load, tmp_path):
    (tmp_path / "saved").mkdir()
    text = "cases: hf:saved#test\nout: ~run\narms: [{name: a, prompt: p.txt}, {name: b, prompt: prompt-1}]"
    config = load(text, "train.pairs=mine.csv")
    assert (config.cases, config.out) == (f"hf:{tmp_path / 'saved'}#test", tmp_path / "~run")
    assert [arm.prompt for arm in config.arms] == [str(tmp_path / "p.txt"), "prompt-1"]
    assert config.train.pairs == str(Path.cwd() / "mine.csv")
    assert load("cases: hf:owner/name").cases == "hf:owner/name"


def test_an_override_changes_one_arm_even_through_a_shared_anchor(load):
    config = load("arms: [{name: a, train: &t {rank: 4}}, {name: b, train: *t}]", "arms.b.train.rank=8")
    assert [arm.train for arm in config.arms] == [{"rank": 4}, {"rank": 8}]


@pytest.mark.parametrize("name", bundled_names("config"))
def test_a_run_folder_gives_back_its_config(tmp_path, name):
    config = load_config(name, out=tmp_path)
    save_config(config.as_stored(), tmp_path / "config.yaml")
    assert load_config(tmp_path).model_dump() == config.model_dump()


DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
REFUSED = {
    "unknown key 'modle'. Did you mean 'model'?": "modle: m",
    "sampling: unknown key 'temprature'. Did you mean 'temperature'?": "sampling: {temprature: 1}",
    "arms.0.train: unknown key 'rnak'. Did you mean 'rank'?": "arms: [{name: a, train: {rnak: 1}}]",
    "2 problems": "sampling: {samples: 0}\njudge: {knd: llm}",
    "line 2: not valid YAML: 'model' is set twice": "model: a\nmodel: b",
    "Indent with spaces": "sampling:\n\tsamples: 1",
    "curly quotes": "model: “m”",
    "expected settings": "",
    "limit of 32 levels": "a: " + "[" * 40 + "]" * 40,
    "100,000 values": DOUBLING,
    "limit of 1 MiB": "#" * (2**20 + 1),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_faulty_config_is_refused_with_its_cause(load, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load(REFUSED[cause])


@pytest.mark.parametrize(("override", "cause"), [("samples", "key.path=value"), ("arms.z.shots=1", "no item 'z'")])
def test_a_faulty_override_is_refused_with_its_cause(load, override, cause):
    with pytest.raises(InputError, match=cause):
        load("arms: [{name: a}]", override)


def test_a_misspelt_key_does_not_hide_other_faults(load):
    with pytest.raises(InputError, match=r"(?s)Did you mean 'model'.*sampling\.samples"):
        load("modle: m\nsampling: {samples: 0}")


def test_a_name_that_starts_with_a_tilde_is_only_a_missing_file():
    with pytest.raises(InputError, match="no such config file"):
        load_config("~$trial.yaml")
