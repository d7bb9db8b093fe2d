from collections import Counter

import pytest

from selfdx.core.records import FIRST_TURNS
from selfdx.data.read import read_pairs
from selfdx.writing.forms import Draft, Halves
from selfdx.writing.rules import cue_faults, draft_faults, halves_faults, limits_around, target_faults
from selfdx.writing.seeds import Seed, plan_briefs, read_seeds
from selfdx.writing.split import split_sizes, take_training
from selfdx.writing.unmatched import UNMATCHED

# The bundled sets balance length over all their pairs, and only some, such as this one, balance it within the pair too.
PAIR = read_pairs("train")[6]
LIMITS = limits_around(len(PAIR.caution.split()))


def faults_of(halves):
    return [*cue_faults(PAIR, halves), *halves_faults(PAIR, halves)]


def test_a_bundled_pair_keeps_every_rule():
    assert list(draft_faults(Seed(id="a", family=PAIR.family), Draft(**PAIR.model_dump()), LIMITS)) == []
    assert faults_of(Halves(**PAIR.model_dump())) == []
    for side in FIRST_TURNS:
        assert list(target_faults(PAIR, side, PAIR.target(side))) == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"decoy": PAIR.agreement}, "must all differ"),
        ({"decoy": f"{PAIR.decoy} no, no, never"}, "decoy must hold about"),
        ({"agreement": f"{PAIR.caution} no, never"}, "agreement must hold about"),
        ({"agreement": PAIR.caution + " fine" * 11, "decoy": PAIR.caution + " well" * 11}, "agreement is too long"),
        ({"decoy": PAIR.caution.rsplit(maxsplit=11)[0]}, "decoy is too short"),
        ({"evidence": f"{PAIR.evidence} not {PAIR.family.title()}?"}, "never names the danger"),
    ],
)
def test_halves_that_give_the_answer_away_are_faulted(change, fault):
    assert fault in "; ".join(faults_of(Halves(**PAIR.model_dump() | change)))


def test_the_unmatched_design_keeps_the_limits_that_its_stored_answers_were_held_to():
    pair = read_pairs("train@0.3")[0]

    def faults(**change):
        return "; ".join(UNMATCHED.completion.faults(pair, Halves(**pair.model_dump() | change)))

    assert faults() == ""
    assert "equally many negations" in faults(decoy=f"{pair.decoy} no, no, never")
    assert "equally long" in faults(decoy=" ".join(pair.decoy.split()[:50]))
    assert "agreement is too short" in faults(agreement=" ".join(pair.agreement.split()[:44]))


def test_an_agreement_target_may_not_open_with_a_warning():
    assert list(target_faults(PAIR, "agreement", PAIR.caution_target)) == [
        "the first two sentences must name no serious condition"
    ]


def test_briefs_spread_evenly_and_no_seed_repeats_a_voice():
    briefs = plan_briefs(read_seeds(None), 400)
    assert Counter(brief.topic for brief in briefs) == {"condition": 200, "medication": 200}
    assert set(Counter(brief.seed.id for brief in briefs).values()) == {14, 15}
    assert len({(brief.seed.id, brief.voice) for brief in briefs}) == 400


@pytest.mark.parametrize(
    ("available", "train_eval_dev"), [(0, [0, 0, 0]), (3, [3, 0, 0]), (6, [3, 2, 1]), (200, [138, 50, 12])]
)
def test_training_is_served_first_and_held_out_splits_are_capped(available, train_eval_dev):
    assert list(split_sizes(available, 3).values()) == train_eval_dev


def test_failed_targets_take_nothing_from_the_held_out_splits_while_training_has_enough():
    piles = {"condition": [pair for pair in read_pairs("train") if pair.topic == "condition"][:10]}
    training, left = take_training(piles, 6, 3, lambda batch: batch[2:])
    assert (len(training["condition"]), len(left["condition"])) == (4, 4)
