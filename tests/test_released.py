"""Run folders that released versions wrote. They are never edited, and every later version must open them."""

import json
import shutil
import socket
from pathlib import Path

import pytest

import selfdx
from faulty import skip_the_page
from resolved import arms_of
from rows import read_jsonl
from selfdx.core.identity import hash_of
from selfdx.core.models.hub import locate
from selfdx.evaluate.judges.embedded import NLI_MODEL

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


@pytest.mark.parametrize("name", ["small", "explore"])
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
