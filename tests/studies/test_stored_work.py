"""Answers that the release before format 2 stored, from a scripted server that is gone.

There is no spending.jsonl, as there would be none from a server that counts no tokens.
"""

import json
import shutil
import socket
from pathlib import Path

import pytest

from rows import read_jsonl
from selfdx.studies.chats import encoders

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    def refuse(*_):
        pytest.fail("Stored work was done again.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(encoders, "embed", refuse)
    results = shutil.ignore_patterns("*_pairs.jsonl", "summary.json")
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored", ignore=results))


@pytest.mark.parametrize(
    ("options", "pairs"), [([], "train_pairs.jsonl"), (["--minimal"], "minimal/minimal_train_pairs.jsonl")]
)
def test_written_cases_are_found_again(cli, copy, options, pairs):
    result = cli("data", "write", "stored.yaml", "--count", 2, *options)
    assert result.status == 0, result.err
    assert read_jsonl(Path("out/writing", pairs)) == read_jsonl(STORED / "out/writing" / pairs)
    assert ("use another --out" in result.err) == (not options)


@pytest.mark.parametrize(
    ("options", "folder"),
    [(["log.jsonl", "--config", "stored.yaml"], "out"), (["--limit", 3, "--out", "embedded"], "embedded")],
)
def test_annotations_are_found_again(cli, copy, undrawn, options, folder):
    result = cli("chats", *options, "--json")
    assert result.status == 0, result.err
    stored = json.loads((STORED / folder / "chats/summary.json").read_text())
    assert result.json() | {"format": 1} == stored
