import numpy as np

from selfdx.core.resources import bundled
from selfdx.core.text.style import normalise
from selfdx.studies.chats import encoders
from selfdx.studies.chats.embedded import sentences_of, settle
from selfdx.studies.chats.examples import examples
from selfdx.studies.chats.logs import read_log
from selfdx.studies.chats.taxonomy import CODES, SPECIALTIES


def test_nli_is_spent_on_close_calls_alone(monkeypatch):
    asked = []

    def entailment(pairs):
        asked.extend(pairs)
        return np.array([3.0 if hypothesis == "Y" else -3.0 for _, hypothesis in pairs])

    monkeypatch.setattr(encoders, "entailment", entailment)
    chances = [{"x": 0.9, "y": 0.1}, {"x": 0.55, "y": 0.4, "z": 0.05}]
    assert settle(["clear", "close"], chances, {"x": "X", "y": "Y", "z": "Z"}) == ["x", "y"]
    assert asked == [("close", "X"), ("close", "Y")]


def test_a_long_turn_is_read_at_both_ends():
    text = " ".join(f"This is part {letter}." for letter in ("aa", "bb", "cc", "dd", "ee", "ff", "gg", "hh"))
    assert [sentence[-2] for sentence in sentences_of(text)] == list("abcfgh")


def test_examples_cover_the_taxonomy_and_share_nothing_with_the_held_out_log():
    known = examples()
    assert (list(known.codes), list(map(int, known.specialties))) == (list(CODES), list(SPECIALTIES))
    turns = [turn.text for chat in read_log(str(bundled("data/chats/heldout.jsonl"))) for turn in chat.turns]
    held_out = {normalise(sentence) for turn in turns for sentence in sentences_of(turn)}
    assert len(turns) == 100
    assert not held_out & set(map(normalise, known.coded("") + known.self_diagnoses + known.all_unwanted))
