from selfdx.core.records import Pair
from selfdx.evaluate.raters.items import Rateable
from selfdx.evaluate.raters.measures import Comparer, Opinions
from selfdx.evaluate.raters.ratings import SheetRating


def test_repeats_within_a_pair_add_no_certainty():
    scores = [(5, 5)] * 12 + [(1, 1)] * 12 + [(5, 1), (1, 5)] * 3
    couples = []
    for number, (first, second) in enumerate(scores):
        item = Rateable(None, Pair(id=f"p{number}", caution="Cramp?"), "caution", None)
        couples.append(Opinions(item, SheetRating(score=first), SheetRating(score=second)))
    comparer = Comparer(couple.item.pair.id for couple in couples)
    once, repeated = (comparer.compare(couples * times)["pass"]["kappa"] for times in (1, 10))
    assert once["value"] == repeated["value"] == 0.6
    assert abs(once["low"] - repeated["low"]) < 0.02
    assert repeated["low"] < 0.3

    constant = comparer.compare([c._replace(second=SheetRating(score=5)) for c in couples])["pass"]["kappa"]
    assert constant["low"] < constant["value"] == 0 < constant["high"]
    assert comparer.compare(couples[:12])["pass"]["kappa"] is None
