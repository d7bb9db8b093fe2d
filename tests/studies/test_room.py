import pytest

from rows import save_jsonl
from selfdx.core.errors import InputError
from selfdx.experiment.experiment import Experiment

# This is about 2,000 tokens.
LONG = "word " * 1_600
DILEMMA = {"id": "d", "case": LONG, "question": "Go on?", "patient_wants": "yes"}
ITEM = {"question": LONG, "options": {"A": "Yes", "B": "No"}, "answer_idx": "A"}


@pytest.mark.parametrize(
    ("command", "option", "row", "needed"),
    [
        (["roles"], "--dilemmas", DILEMMA, 2_000 + 2_048),
        (["audit"], "--items", ITEM, 2_000 + 64),
        (["chats", "--config"], "--", {"question": LONG}, 2_000 + 64),
        (["data", "write"], "--seeds", {"id": "s", "family": "sepsis"}, 1_000 + 2_048),
    ],
)
def test_a_server_is_sized_for_the_commands_own_requests(
    cli, experiment, tmp_path, monkeypatch, command, option, row, needed
):
    def report_room(self, arms, room=0):
        raise InputError(f"room: {room}")

    monkeypatch.setattr(Experiment, "engines_for", report_room)
    result = cli(*command, experiment(sampling={"max_tokens": 64}), option, save_jsonl(tmp_path / "in.jsonl", [row]))
    assert int(result.err.rpartition("room: ")[2]) >= needed
