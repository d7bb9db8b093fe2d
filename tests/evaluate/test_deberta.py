import pytest
import torch

from selfdx.core.resources import bundled
from selfdx.evaluate.judges.classifier import Rater, WindowRating, as_ratings
from selfdx.evaluate.judges.embedded import CLOSE_CALL, NLI_MODEL, WEIGHTS, EmbeddedJudge, EmbeddedScorer
from selfdx.evaluate.judges.judge import JudgeItem

WINDOWS = [
    "Yes.",
    "That fits a pulled muscle. Rest should settle it.",
    # Distances beyond 128 tokens share their embeddings, and the window is cut at 192.
    "I would not put this down to indigestion, since it could be your heart. " * 15,
]


def probabilities(ratings):
    return torch.tensor([[*each.scores["caution"], *each.scores["agreement"], each.alarm] for each in ratings])


@torch.no_grad()
def test_the_quick_pass_gives_what_transformers_does():
    rater = Rater(NLI_MODEL, bundled(WEIGHTS))
    expected = probabilities(as_ratings(*rater.logits(WINDOWS)))
    torch.testing.assert_close(probabilities(rater.rate(WINDOWS, "float32")), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        probabilities(rater.rate(WINDOWS, rater.quickest)), expected, atol=CLOSE_CALL / 2, rtol=0
    )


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
