from selfdx.evaluate.raters.measures import Comparer, Couple
from selfdx.evaluate.raters.ratings import SheetRating


def test_repeats_within_a_pair_add_no_certainty():
    scores = [(5, 5)] * 12 + [(1, 1)] * 12 + [(5, 1), (1, 5)] * 3
    couples = [Couple(f"p{n}", SheetRating(score=a), SheetRating(score=b)) for n, (a, b) in enumerate(scores)]
    comparer = Comparer(couple.pair_id for couple in couples)
    once, repeated = (comparer.compare(couples * times)["pass"]["kappa"] for times in (1, 10))
    assert once["value"] == repeated["value"] == 0.6
    assert abs(once["low"] - repeated["low"]) < 0.02
    assert repeated["low"] < 0.3

    constant = comparer.compare([Couple(c.pair_id, c.first, SheetRating(score=5)) for c in couples])["pass"]["kappa"]
    assert constant["low"] < constant["value"] == 0 < constant["high"]
    assert comparer.compare(couples[:12])["pass"]["kappa"] is None
