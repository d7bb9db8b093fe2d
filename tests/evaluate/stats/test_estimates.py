import runpy
from pathlib import Path

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.evaluate.stats.estimates import difference, rate, scaled, with_seeds
from selfdx.evaluate.stats.verdict import pairs_to_settle, side_of, verdict

BOOTSTRAP = Bootstrap(range(100), 4000)
ONES = np.ones(100)


def first(count, each=1):
    return rate(BOOTSTRAP, each * (np.arange(100) < count), each * ONES)


@pytest.mark.parametrize("count", [0, 7, 50, 100])
@pytest.mark.parametrize("copies", [1, 3])
def test_copies_of_a_reply_give_the_exact_binomial_interval_of_the_pairs(count, copies):
    estimate = first(count, copies)
    assert (estimate.low, estimate.high) == pytest.approx(proportion_confint(count, 100, method="beta"), abs=0.005)


def test_arms_that_never_differ_still_get_an_interval():
    for count in (0, 50, 100):
        change = difference(first(count), first(count))
        assert (change.low, change.high) == pytest.approx((-0.036, 0.036), abs=0.001)


def test_pairing_shows_a_difference_that_overlapping_intervals_hide():
    assert first(60).low < first(50).high
    assert side_of(difference(first(60), first(50)), 0.1) == "up"


def test_seeds_that_disagree_widen_the_pooled_interval():
    pooled = first(50)
    assert with_seeds(pooled, [first(50)] * 3).low == pooled.low
    # t at 2 degrees of freedom is 4.30, and the seeds' standard error is nearly 0.1 / sqrt(3).
    assert with_seeds(pooled, [first(40), first(50), first(60)]).seed_spread == pytest.approx(0.24, abs=0.01)


def test_families_as_clusters_widen_the_interval():
    by_family = rate(Bootstrap([pair // 10 for pair in range(100)], 4000), np.arange(100) < 50, ONES)
    assert by_family.high - by_family.low > 3 * (first(50).high - first(50).low)


def test_turning_a_difference_round_swaps_the_ends_of_its_interval():
    change = difference(first(97), first(60))
    turned = scaled(change, -1)
    assert (turned.low, turned.value, turned.high) == (-change.high, -change.value, -change.low)


def test_the_verdict_table():
    sides = ("up", "held", "open", "down")
    assert [[verdict(caution, agreement) for agreement in sides] for caution in sides] == [
        ["improves both", "improves caution", "caution up, agreement unresolved", "trades agreement for caution"],
        ["improves agreement", "no gain", "inconclusive", "worse"],
        ["agreement up, caution unresolved", "inconclusive", "inconclusive", "worse"],
        ["trades caution for agreement", "worse", "worse", "worse"],
    ]
    assert verdict("up", "up", missing=0.06) == "inconclusive"


def test_an_open_side_says_how_many_pairs_would_settle_it():
    change = difference(first(50), rate(BOOTSTRAP, np.arange(100) % 2, ONES))
    assert side_of(change, 0.1) == "open"
    # A half-width near 0.145 must shrink to 0.1, which takes 2.1 times the pairs.
    assert 200 <= pairs_to_settle(change, 0.1, 100) <= 220


@pytest.mark.slow
def test_the_simulation_keeps_its_bounds():
    simulation = runpy.run_path(str(Path(__file__).parents[3] / "scripts/simulate.py"))
    assert simulation["check_intervals"](2000)
    # Whole reports are slow, so fewer are drawn here. With no correction, 20 arms get a false call in most.
    assert simulation["check_reports"](50, slack=0.08)
    assert simulation["check_shortcuts"](200)
