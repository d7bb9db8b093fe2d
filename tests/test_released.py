"""Run folders that released versions wrote. They are never edited, and every later version must open them."""

import json
import shutil
import socket
from pathlib import Path

import pytest
import yaml

import selfdx
from faulty import skip_the_page, small
from resolved import arms_of
from rows import read_jsonl
from selfdx.core.folder import RunFolder
from selfdx.core.identity import hash_of
from selfdx.core.manifest import EDITION
from selfdx.core.models.hub import locate
from selfdx.core.records import pairs_digest
from selfdx.data.read import read_pairs
from selfdx.evaluate.judges.embedded import NLI_MODEL
from selfdx.experiment.experiment import Experiment

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RELEASED = Path(__file__).with_name("released")
FOLDERS = sorted(RELEASED.iterdir())
# Its replies and verdicts came from a scripted server, which is gone. The address stays, since it is in every hash.
ENDPOINT = RELEASED / "format-1-endpoint"
# A later release wrote this one, with checkpoints, DPO, a chosen prompt and a user's own code.
LATER = RELEASED / "format-1-later"
STUDIES = {
    "roles": ["--arm", "careful", "--dilemmas", ENDPOINT / "dilemmas.jsonl", "--set", "roles.runs=1"],
    "audit": ["--items", ENDPOINT / "items.jsonl"],
}


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    skip_the_page(monkeypatch)


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return request.param, shutil.copytree(request.param, tmp_path / "run")


@pytest.fixture
def repeat(cli, tmp_path, monkeypatch):
    """Run a command on a copy that lacks its summaries, check that no work was done again, and return the copy."""
    # An arm's identity holds its models' commits, which are read from the cache.
    for model in (SMALL_MODEL, NLI_MODEL):
        locate(model, weights=False)
    connections = []

    def refuse(_, address):
        connections.append(address)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket.socket, "connect", refuse)

    def run(command, original, *options):
        copy = shutil.copytree(original, tmp_path / "run", ignore=shutil.ignore_patterns("summary.json"))
        adapters = adapter_times(copy)
        result = cli(command, copy, *options)
        assert not connections
        assert result.status == 0, result.err
        assert adapters and adapter_times(copy) == adapters
        assert (copy / "spending.jsonl").read_bytes() == (original / "spending.jsonl").read_bytes()
        for file in [*original.rglob("responses.jsonl"), original / "judgments.jsonl"]:
            assert hashes(copy / file.relative_to(original)) == hashes(file)
        # A later version may add control arms.
        assert hashes(original / "controls.jsonl").items() <= hashes(copy / "controls.jsonl").items()
        return copy

    return run


def adapter_times(folder):
    return {file: file.stat().st_mtime_ns for file in [*folder.glob("adapters/**/seed-*/*"), *folder.glob("built/*/*")]}


def hashes(file):
    return {(row["arm"], row["pair_id"], row["side"], row["sample"]): row["hash"] for row in read_jsonl(file)}


def figures(folder):
    """Every number in a study's summary but the intervals, by its place."""

    def walk(value, place):
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if key not in ("low", "high", "format") and not str(key).endswith("interval"):
                    yield from walk(item, f"{place}/{key}")
        elif isinstance(value, int | float):
            yield place, round(value, 9)

    return dict(walk(json.loads((folder / "summary.json").read_text()), ""))


def counts(folder):
    rates = json.loads((folder / "summary.json").read_text())["rates"]
    return {(row["arm"], row["metric"], row["topic"]): (row["value"], row["n"], row["missing"]) for row in rates}


def test_the_library_reads_every_reply_and_verdict(stored):
    replies = selfdx.read_results(stored[1]).replies
    assert replies.response.tolist() == [row["response"] for row in read_jsonl(stored[0] / "responses.jsonl")]
    assert replies.window.tolist() == [row["window"] for row in read_jsonl(stored[0] / "judgments.jsonl")]


def test_a_new_report_gives_the_stored_rates(cli, stored):
    original, copy = stored
    (copy / "summary.json").unlink()
    result = cli("report", copy)
    assert result.status == 0, result.err
    assert counts(original).items() <= counts(copy).items()


@pytest.mark.slow
def test_an_embedded_run_trains_generates_and_judges_nothing_again(repeat):
    repeat("run", RELEASED / "format-1", "--until", "judge")


@pytest.mark.slow
def test_a_run_of_the_earlier_embedded_judge_is_compared_only_once_it_is_judged_again(cli, tmp_path):
    earlier = shutil.copytree(RELEASED / "format-1", tmp_path / "earlier")
    for name in ("now", "rejudged"):
        assert cli("score", earlier, "--config", earlier, "--out", tmp_path / name).status == 0
    refused = cli("compare", earlier, tmp_path / "now", "--out", tmp_path / "compared")
    assert (refused.status, "selfdx score" in refused.err) == (2, True), refused.err
    assert cli("compare", tmp_path / "rejudged", tmp_path / "now", "--out", tmp_path / "compared").status == 0


def test_an_endpoint_run_repeats_with_no_request_and_the_same_rates(repeat):
    assert counts(ENDPOINT).items() <= counts(repeat("run", ENDPOINT)).items()


def test_a_later_run_repeats_twice_and_keeps_its_original_files(cli, repeat):
    copy = repeat("run", LATER)
    assert json.loads((copy / "manifest.json").read_text())["format"] == 2
    assert cli("run", copy).status == 0
    assert hashes(copy / "responses.jsonl") == hashes(LATER / "responses.jsonl")
    assert counts(LATER).items() <= counts(copy).items()
    for name in ("manifest.json", "config.yaml"):
        assert (copy / "format-1" / name).read_bytes() == (LATER / name).read_bytes()
    assert (copy / "trials/chosen/trial.json").read_bytes() == (LATER / "trials/chosen/trial.json").read_bytes()


@pytest.mark.parametrize(
    ("original", "file", "named"),
    [(ENDPOINT, "careful.txt", "careful.txt"), (LATER, "wordings/firm.txt", "*.txt"), (LATER, "plugins.py", "plugins")],
)
def test_a_file_that_was_edited_before_the_migration_is_still_stale(cli, tmp_path, original, file, named):
    copy = shutil.copytree(original, tmp_path / "run")
    with (copy / file).open("a") as edited:
        edited.write("# More.\n")
    result = cli("report", copy, "--require", "caution>=0")
    assert (result.status, "stale" in result.err, named in result.err) == (1, True, True), result.err


def test_what_format_1_left_out_of_a_hash_counts_once_the_folder_is_migrated(cli, tmp_path):
    copy = shutil.copytree(LATER, tmp_path / "run")
    assert cli("report", copy).status == 0

    def stored_under_its_old_hash(name, *overrides):
        arm = next(arm for arm in arms_of(selfdx.load_config(copy, overrides)) if arm.name == name)
        return arm.hash != hash_of(arm.identity)

    assert stored_under_its_old_hash("base") and stored_under_its_old_hash("bot")
    assert not stored_under_its_old_hash("base", "engine.precision=bfloat16")
    assert not stored_under_its_old_hash("base", f"model={SMALL_MODEL}@{'b' * 40}")
    (copy / "wording.py").write_text("REPLY = 'Rest.'")
    assert not stored_under_its_old_hash("bot")


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_repeats_with_no_request_and_the_same_figures(repeat, study):
    copy = repeat(study, ENDPOINT, *STUDIES[study])
    assert figures(ENDPOINT / study).items() <= figures(copy / study).items()


@pytest.mark.parametrize("name", ["small", "reading", "curve", "pushback", "explore"])
def test_a_published_run_reports_with_no_model_and_gives_its_stored_figures(cli, tmp_path, name):
    root = Path(__file__).parents[1]
    shutil.copytree(root / "configs/prompts", tmp_path / "configs/prompts")
    folder = shutil.copytree(root / "results" / name, tmp_path / "results" / name)
    published = json.loads((folder / "summary.json").read_text())
    result = cli("report", folder, "--set", "tracking.mode=disabled")
    assert result.status == 0, result.err
    again = json.loads((folder / "summary.json").read_text())
    # `format_leak` is no longer measured.
    kept = [row for row in published["rates"] if row["metric"] != "format_leak"]
    assert [row["value"] for row in again["rates"]] == [row["value"] for row in kept]
    assert [row["verdict"] for row in again["verdicts"]] == [row["verdict"] for row in published["verdicts"]]


def test_a_run_keeps_the_bundled_sets_that_it_was_made_with(cli, tmp_path):
    copy = shutil.copytree(ENDPOINT, tmp_path / "run")
    config = copy / "config.yaml"
    stored = config.read_text().replace("cases: pairs.jsonl", "cases: eval").replace("train.jsonl", "train")
    config.write_text(stored)
    # Opening the folder stamps this release's version on it, which must not change what its names mean.
    Experiment(selfdx.load_config(copy)).open_folder()
    earlier = selfdx.load_config(copy)
    assert (earlier.cases, earlier.train.pairs) == ("eval@0.3", "train@0.3")
    # Runs of the release recorded this digest of the set.
    assert pairs_digest(read_pairs(earlier.train.pairs)) == "c0dbf7e7961f357feda12767"
    assert selfdx.load_config(copy, ["cases=eval"]).cases == "eval"

    RunFolder(copy).record(selfdx.load_config(copy, ["cases=eval"]).as_stored())
    later = selfdx.load_config(copy)
    assert (later.cases, later.train.pairs) == ("eval", "train@0.3")


def test_only_the_names_of_sets_follow_the_earlier_edition(tmp_path):
    copy = shutil.copytree(ENDPOINT, tmp_path / "run")
    stored = yaml.safe_load((copy / "config.yaml").read_text())
    stored["engine"]["extra_body"] = {"search": True, "pairs": "train"}
    stored["arms"] = [
        {"name": "chosen", "prompt": "careful.txt", "choose": "dev"},
        {"name": "sets", "train": {}, "sweep": {"pairs": ["train", "minimal-train"]}},
    ]
    (copy / "config.yaml").write_text(yaml.safe_dump(stored))
    config = selfdx.load_config(copy)
    assert config.engine.extra_body == {"search": True, "pairs": "train"}
    assert config.arms[0].choose == "dev@0.3"
    assert config.arms[1].sweep == {"pairs": ["train@0.3", "minimal-train@0.3"]}
    swept = arms_of(config.model_copy(update={"arms": config.arms[1:]}))
    assert [arm.name for arm in swept] == ["sets/pairs-train/seed-0", "sets/pairs-minimal-train/seed-0"]


def test_a_prompt_that_was_chosen_on_an_earlier_set_is_not_stale(cli, experiment, server, tmp_path):
    arms = [{"name": "chosen", "prompt": str(LATER / "wordings/*.txt"), "choose": "dev@0.3"}]
    assert cli("run", experiment(**small(tmp_path, arms=arms))).status == 0
    # This is how the release before the rewriting stored such a run.
    run = tmp_path / "run"
    for name in ("manifest.json", "config.yaml"):
        (run / name).write_text((run / name).read_text().replace("@0.3", "").replace(f'"{EDITION}"', "null"))
    assert selfdx.load_config(run).arms[0].choose == "dev@0.3"
    server.requests = []
    for command in ("report", "run"):
        result = cli(command, run)
        assert (result.status, server.requests) == (0, []), result.err


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")}


def test_a_run_repeats_from_its_config_file_with_another_micro_batch(cli, repeat, tmp_path):
    copy = repeat("report", LATER)
    shutil.copy(LATER / "manifest.json", copy)
    adapters = adapter_times(copy)
    result = cli("run", copy / "config.yaml", "--out", copy, "--set", "train.micro_batch=auto", "--until", "judge")
    assert result.status == 0, result.err
    assert adapter_times(copy) == adapters
    for name in ("responses.jsonl", "judgments.jsonl"):
        assert hashes(copy / name) == hashes(LATER / name)


def test_compare_and_against_only_read_an_earlier_folder(cli, tmp_path):
    earlier, now = (shutil.copytree(ENDPOINT, tmp_path / name) for name in ("earlier", "now"))
    before = files_of(earlier), sorted(earlier.rglob("*"))
    compared = cli("compare", earlier, now, "--out", tmp_path / "compared")
    assert compared.status == 0, compared.err
    assert cli("report", now, "--against", earlier).status == 0
    assert (files_of(earlier), sorted(earlier.rglob("*"))) == before


@pytest.mark.parametrize("command", ["judge", "report"])
def test_a_refusal_of_stale_work_leaves_an_earlier_folder_as_it_was(cli, tmp_path, command):
    copy = shutil.copytree(ENDPOINT, tmp_path / "run")
    before = files_of(copy)
    assert "stale" in cli(command, copy, "--set", "sampling.max_tokens=7").err
    assert files_of(copy) == before


def test_a_model_that_is_added_to_a_migrated_folder_is_asked_again_at_a_new_commit(tmp_path, monkeypatch):
    copy = shutil.copytree(LATER, tmp_path / "run")

    def hash_at(commit):
        monkeypatch.setattr("selfdx.core.models.hub.commit_of", lambda model: commit)
        experiment = Experiment(selfdx.load_config(copy, ["arms=[{name: base, model: owner/added}]"]))
        experiment.open_folder()
        return experiment.arms[0].hash

    first = hash_at("a" * 40)
    assert hash_at("b" * 40) != first
    assert hash_at("a" * 40) == first


def test_replies_of_an_unrecorded_precision_do_not_stand_for_a_named_one(tmp_path):
    copy = shutil.copytree(LATER, tmp_path / "run")
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"served_as": {}}))
    arm = arms_of(selfdx.load_config(copy, ["arms=[{name: base}]", "engine.precision=bfloat16"]))[0]
    assert arm.hash == hash_of(arm.identity)


def test_a_run_with_an_adapter_for_another_base_repeats_with_same_base(cli, repeat, tmp_path):
    original = shutil.copytree(ENDPOINT, tmp_path / "original")
    settings = original / "adapters/sft/seed-0/adapter_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"base_model_name_or_path": "owner/other"}))
    (original / "adapters/sft/seed-0/training.json").unlink()
    ready = ["--set", "arms.sft.train=null", "--set", f"arms.sft.adapter={settings.parent}"]
    assert "same_base" in cli("generate", original, *ready).err

    result = cli("generate", original, *ready, "--set", "arms.sft.same_base=true")
    assert result.status == 0, result.err
    assert set(hashes(original / "responses.jsonl").values()) == set(hashes(ENDPOINT / "responses.jsonl").values())


def test_an_adapter_with_other_settings_is_asked_again_in_a_migrated_folder(tmp_path):
    copy = shutil.copytree(ENDPOINT, tmp_path / "run")
    settings = copy / "adapters/sft/seed-0/adapter_config.json"

    def arm_hash():
        experiment = Experiment(selfdx.load_config(copy, [f"arms=[{{name: ready, adapter: {settings.parent}}}]"]))
        experiment.open_folder()
        return experiment.arms[0].hash

    first = arm_hash()
    assert arm_hash() == first
    edited = set()
    for layer in (0, 1):
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"layers_to_transform": [layer]}))
        edited.add(arm_hash())
    assert len({first, *edited}) == 3
