"""Run folders that released versions wrote. They are never edited, and every later version must open them."""

import json
import shutil
import socket
from pathlib import Path

import pytest

import selfdx
from rows import read_jsonl

RELEASED = Path(__file__).with_name("released")
FOLDERS = sorted(RELEASED.iterdir())
# Its replies and verdicts came from a scripted server, which is gone. The address stays, since it is in every hash.
ENDPOINT = RELEASED / "format-1-endpoint"
STUDIES = {
    "roles": ["--arm", "careful", "--dilemmas", ENDPOINT / "dilemmas.jsonl", "--set", "roles.runs=1"],
    "audit": ["--items", ENDPOINT / "items.jsonl"],
}


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return request.param, shutil.copytree(request.param, tmp_path / "run")


@pytest.fixture
def repeat(cli, tmp_path, monkeypatch):
    """Run a command on a copy that lacks its summaries, check that no work was done again, and return the copy."""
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
    return {file: file.stat().st_mtime_ns for file in folder.glob("adapters/*/seed-*/*")}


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


def test_an_embedded_run_trains_generates_and_judges_nothing_again(repeat):
    repeat("run", RELEASED / "format-1", "--until", "judge")


def test_an_endpoint_run_repeats_with_no_request_and_the_same_rates(repeat):
    assert counts(ENDPOINT).items() <= counts(repeat("run", ENDPOINT)).items()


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
    assert [row["value"] for row in again["rates"]] == [row["value"] for row in published["rates"]]
    assert [row["verdict"] for row in again["verdicts"]] == [row["verdict"] for row in published["verdicts"]]
