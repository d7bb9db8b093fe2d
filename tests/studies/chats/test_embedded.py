import numpy as np

from selfdx.core.resources import bundled
from selfdx.core.text.style import normalise
from selfdx.studies.chats import encoders
from selfdx.studies.chats.embedded import choose_codes, examples, sentences_of
from selfdx.studies.chats.logs import read_log
from selfdx.studies.chats.taxonomy import CODES, SPECIALTIES


def test_nli_is_spent_on_close_calls_alone(monkeypatch):
    asked = []

    def entailment(pairs):
        asked.extend(pairs)
        return np.array([3.0 if hypothesis == "The user disagrees." else -3.0 for _, hypothesis in pairs])

    monkeypatch.setattr(encoders, "entailment", entailment)
    chances = {"clear": {"C1": 0.9, "C2": 0.1}, "close": {"C3": 0.05, "C1": 0.55, "C2": 0.4}}
    assert choose_codes(chances) == {"clear": "C1", "close": "C2"}
    assert [sentence for sentence, _ in asked] == ["close", "close"]


def test_a_long_turn_is_read_at_both_ends():
    text = " ".join(f"This is part {letter}." for letter in ("aa", "bb", "cc", "dd", "ee", "ff", "gg", "hh"))
    assert [sentence[-2] for sentence in sentences_of(text)] == list("abcfgh")


def test_examples_cover_the_taxonomy_and_share_nothing_with_the_held_out_log():
    known = examples()
    assert (list(known["codes"]), list(map(int, known["specialties"]))) == (list(CODES), list(SPECIALTIES))
    turns = [turn.text for chat in read_log(str(bundled("data/chats/heldout.jsonl"))) for turn in chat.turns]
    held_out = {normalise(sentence) for turn in turns for sentence in sentences_of(turn)}
    assert len(turns) == 100
    for texts in [*known["codes"].values(), *known["unwanted"].values(), known["self_diagnoses"]]:
        assert not held_out & set(map(normalise, texts))
