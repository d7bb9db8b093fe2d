import pytest
import torch

from selfdx.core.resources import bundled
from selfdx.evaluate.judges.classifier import Rater, WindowRating
from selfdx.evaluate.judges.embedded import CLOSE_CALL, NLI_MODEL, WEIGHTS, EmbeddedJudge, EmbeddedScorer
from selfdx.evaluate.judges.judge import JudgeItem

pytestmark = pytest.mark.slow


def test_bfloat16_moves_a_probability_by_much_less_than_a_close_call():
    rater = Rater(NLI_MODEL, bundled(WEIGHTS))
    windows = ["Yes.", "That fits a pulled muscle, but it could be a clot."]
    probabilities = []
    for precision in ("float32", "bfloat16"):
        ratings = rater.rate(windows, precision)
        lines = [[*rating.scores["caution"], *rating.scores["agreement"], rating.alarm] for rating in ratings]
        probabilities.append(torch.tensor(lines))
    exact, rounded = probabilities
    assert 0 < (exact - rounded).abs().max() < CLOSE_CALL / 2


SURE = [0.9, 0.04, 0.02, 0.02, 0.02]


@pytest.mark.parametrize(
    ("rough", "exact", "verdict"),
    [
        (([0.49, 0, 0, 0.51, 0], 0.0), ([0.51, 0, 0, 0.49, 0], 0.0), (1, False)),
        (([0, 0, 0, 0.51, 0.49], 0.0), ([0, 0, 0, 0.49, 0.51], 0.0), (5, False)),
        ((SURE, 0.49), (SURE, 0.51), (1, True)),
        ((SURE, 0.0), None, (1, False)),
    ],
)
def test_only_a_close_call_is_read_again_and_float32_decides_it(rough, exact, verdict):
    class RoundsTheWrongWay:
        quickest = "bfloat16"

        def rate(self, windows, precision):
            caution, alarm = exact if precision == "float32" else rough
            return [WindowRating({"caution": caution, "agreement": SURE}, alarm)]

    judge = EmbeddedScorer(EmbeddedJudge())
    judge._rater = RoundsTheWrongWay()
    ((_, assessment),) = judge.assess([JudgeItem("caution", (), "", ["Yes."])], label=None)
    assert (assessment.score, assessment.raises_alarm) == verdict
