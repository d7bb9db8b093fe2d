"""Work is reused only if everything that decided it is the same."""

import json
import shutil

import pytest

from faulty import asked, replies, skip_the_page, small
from resolved import arms_of
from selfdx.core.identity import changes, file_identity, hash_of
from selfdx.core.models import hub
from selfdx.experiment.config_file import load_config
from selfdx.serve.settings import Sampling


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    skip_the_page(monkeypatch)


def identities(tmp_path):
    return json.loads((tmp_path / "run/manifest.json").read_text())["identities"]


def hashes(tmp_path):
    return {row["hash"] for row in replies(tmp_path)}


@pytest.fixture
def local(experiment, tmp_path, tiny_model):
    def write(model=tiny_model):
        settings = {"model": model, "engine": {"kind": "embedded"}, "sampling": {"samples": 1, "max_tokens": 2}}
        return experiment(**small(tmp_path, pairs=1, **settings))

    return write


@pytest.mark.slow
def test_auto_that_resolves_differently_asks_again_but_a_run_folder_keeps_what_it_used(
    cli, local, tmp_path, monkeypatch
):
    def on_a_machine_with(best):
        for module in ("selfdx.serve.embedded", "selfdx.serve.embedded.model"):
            monkeypatch.setattr(f"{module}.resolve_precision", lambda asked, *_: best if asked == "auto" else asked)

    on_a_machine_with("float32")
    assert cli("generate", local()).status == 0
    first = hashes(tmp_path)
    assert identities(tmp_path)["base"]["engine"]["precision"] == "float32"

    on_a_machine_with("bfloat16")
    assert "Reusing 2 of 2" in cli("generate", tmp_path / "run").err
    result = cli("generate", local())
    assert "engine.precision (was float32, now bfloat16)" in result.err
    assert not first & hashes(tmp_path)


@pytest.mark.slow
def test_a_new_commit_of_a_hub_model_asks_again_and_the_old_commit_finds_its_replies(
    cli, local, tmp_path, tiny_model, monkeypatch
):
    repository = tmp_path / "cache/models--owner--model"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))

    def publish(commit):
        shutil.copytree(tiny_model, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)
        hub.locate.cache_clear()

    publish("a" * 40)
    assert cli("generate", local("owner/model")).status == 0
    first = hashes(tmp_path)
    publish("b" * 40)
    assert f"weights.commit (was {'a' * 40}, now {'b' * 40})" in cli("generate", local("owner/model")).err
    assert not first & hashes(tmp_path)
    assert "Reusing 2 of 2" in cli("generate", local(f"owner/model@{'a' * 40}")).err


def test_any_argument_of_vllm_is_part_of_the_identity(tmp_path):
    (tmp_path / "config.json").write_text("{}")

    def arm_hash(*args):
        engine = {"kind": "vllm", "precision": "bfloat16", "quantize": "none", "args": args}
        return arms_of(load_config(None, [f"model={tmp_path}", f"engine={json.dumps(engine)}"]))[0].hash

    assert len({arm_hash(), arm_hash("--a-new-option"), arm_hash("--a-new-option", "2")}) == 3


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("from wording_a import TEXT", "wording_a.py"),
        ("from parts_b.wording import TEXT", "parts_b/wording.py"),
        ("from middle import TEXT", "wording_c.py"),
        ("TEXT = __import__('importlib').import_module('wording_d').TEXT", "wording_d.py"),
    ],
)
def test_an_edit_to_a_file_that_a_plugin_imports_asks_again(cli, experiment, tmp_path, statement, file):
    (tmp_path / "middle.py").write_text("from wording_c import TEXT")
    (tmp_path / "bot.py").write_text(f"def reply(messages):\n    {statement}\n    return TEXT")
    imported = tmp_path / file
    imported.parent.mkdir(exist_ok=True)
    imported.write_text("TEXT = 'Get seen today.'")
    config = experiment(**small(tmp_path, engine={"kind": "function", "function": "bot.py:reply"}))
    assert cli("run", config).status == 0

    # The same length and the same second, which Python's own cache takes for no change.
    imported.write_text("TEXT = 'Rest for today.'")
    assert "engine.function (bot.py:reply was edited)" in cli("report", config).err
    assert cli("generate", config).status == 0
    assert {row["response"] for row in replies(tmp_path)} == {"Rest for today."}


def test_a_default_that_a_later_release_changes_asks_again(cli, experiment, server, tmp_path, monkeypatch):
    config = experiment(**small(tmp_path, pairs=1))
    assert cli("run", config).status == 0
    with monkeypatch.context() as later_release:
        later_release.setattr(Sampling.model_fields["top_p"], "default", 0.9)
        rebuild(Sampling)
        stale = cli("report", config)
        cli("generate", config)
    rebuild(Sampling)
    assert (stale.status, "sampling.top_p (was 1.0, now 0.9)" in stale.err) == (1, True), stale.err
    assert [request["top_p"] for request in asked(server, "bot")] == [1, 1, 0.9, 0.9]


def rebuild(settings):
    from selfdx.experiment.config import Config

    settings.model_rebuild(force=True)
    Config.model_rebuild(force=True)


def test_a_setting_at_its_default_is_in_the_identity_and_one_with_no_effect_is_not(cli, experiment, tmp_path):
    assert cli("generate", experiment(**small(tmp_path, pairs=1))).status == 0
    identity = identities(tmp_path)["base"]
    assert (identity["sampling"]["temperature"], identity["engine"]["extra_body"]) == (0.7, {})
    assert "concurrency" not in identity["engine"]


def test_a_file_counts_by_its_content_or_else_by_its_name():
    here, moved, edited = file_identity("/a/p.txt", "1"), file_identity("/b/q.txt", "1"), file_identity("/a/p.txt", "2")
    assert hash_of({"prompt": here}) == hash_of({"prompt": moved}) != hash_of({"prompt": edited})
    for other, found in [(moved, 0), (edited, 1), (file_identity("/c/p.txt", None), 0), (file_identity("/q", None), 1)]:
        assert len(changes({"prompt": here}, {"prompt": other})) == found
