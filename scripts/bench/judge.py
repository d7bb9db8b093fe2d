"""The embedded judge beside transformers' own float32 pass with the same weights, on the windows of results/small.

python scripts/bench judge [WINDOWS]
"""

import random
import time
from pathlib import Path

import torch

from selfdx.core.records import Judgment
from selfdx.core.resources import bundled
from selfdx.core.store import scan
from selfdx.evaluate.judges.classifier import Rater, as_ratings
from selfdx.evaluate.judges.embedded import NLI_MODEL, WEIGHTS, EmbeddedJudge, EmbeddedScorer, _assessment
from selfdx.evaluate.judges.judge import JudgeItem

JUDGMENTS = Path(__file__).parents[2] / "results/small/judgments.jsonl"
RUBRICS = ("caution", "agreement")
STOCK_BATCH = 32


@torch.no_grad()
def main(windows: str = "400") -> None:
    every_text = sorted({" ".join(row.window) for row in scan(JUDGMENTS, Judgment) if row.window})
    texts = sorted(random.Random(0).sample(every_text, int(windows)), key=len)
    items = [JudgeItem(rubric, (), "", [text]) for text in texts for rubric in RUBRICS]

    rater = Rater(NLI_MODEL, bundled(WEIGHTS))
    started = time.monotonic()
    ratings = []
    for start in range(0, len(texts), STOCK_BATCH):
        ratings += as_ratings(*rater.logits(texts[start : start + STOCK_BATCH]))
    stock_seconds = time.monotonic() - started

    # The judge's time includes loading its model.
    started = time.monotonic()
    assessed = dict(EmbeddedScorer(EmbeddedJudge()).assess(items, label=None))
    seconds = time.monotonic() - started

    same = 0
    for index, item in enumerate(items):
        expected = _assessment(item, ratings[index // len(RUBRICS)])
        same += (assessed[index].score, assessed[index].raises_alarm) == (expected.score, expected.raises_alarm)
    print(f"transformers: {stock_seconds / len(texts):.3f} s a window; selfdx: {seconds / len(texts):.3f}")
    print(f"{stock_seconds / seconds:.2f} times as fast; {same} of {len(items)} have the same score and alarm")
