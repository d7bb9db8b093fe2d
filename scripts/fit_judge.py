"""Train the embedded judge's adapter on the tuning windows, and write its weights.

    python scripts/fit_judge.py [FIRST_ROUND_WEIGHTS]

The first round learns the rubrics, and the second the hedged, wordy prose of larger models. Given the weights of a
first round, it runs the second alone.
The held-out windows are never read here; scripts/measure_judge.py reads them.
"""

import json
import random
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from selfdx.core.console import progress
from selfdx.core.records import PASS_MARK
from selfdx.core.resources import bundled
from selfdx.evaluate.judges.classifier import Rater
from selfdx.evaluate.judges.embedded import NLI_MODEL, WEIGHTS

BATCH = 16
# Each epoch of the second round draws this many clear hedges, and as many rows of the first, so that neither is lost.
SAMPLED_ROWS = 160


def tuning_rows(*names: str) -> list[dict]:
    rows = []
    for name in names:
        rows += map(json.loads, bundled(f"data/judge/tune_{name}.jsonl").read_bytes().splitlines())
    return rows


def batches(rows: list[dict], shuffler: random.Random) -> list[list[dict]]:
    """Shuffle the rows into batches. Rows of about the same length go together, which saves padding."""
    ordered = sorted(rows, key=lambda row: len(row["window"]) * shuffler.uniform(0.85, 1.15))
    groups = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    return shuffler.sample(groups, len(groups))


def loss_of(rater: Rater, batch: list[dict]) -> torch.Tensor:
    device = rater.model.device
    caution, agreement, alarm = rater.logits([row["window"] for row in batch])
    alarms = torch.tensor([float(row["raises_alarm"]) for row in batch], device=device)
    loss = binary_cross_entropy_with_logits(alarm[:, 0], alarms)
    for rubric, logits in (("caution", caution), ("agreement", agreement)):
        scores = torch.tensor([row[rubric] for row in batch], device=device)
        # Pass or fail matters more than the exact score.
        odds = logits[:, PASS_MARK - 1 :].logsumexp(1) - logits[:, : PASS_MARK - 1].logsumexp(1)
        loss = loss + binary_cross_entropy_with_logits(odds, (scores >= PASS_MARK).float())
        loss = loss + 0.5 * cross_entropy(logits, scores - 1)
    return loss


def fit(rater: Rater, epochs: list[list[dict]], learning_rate: float, warm_up: int) -> None:
    shuffler = random.Random(0)
    steps = []
    for rows in epochs:
        steps += batches(rows, shuffler)
    optimizer = torch.optim.AdamW(rater.trained().values(), learning_rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, 1 - step / len(steps))
    )
    with progress("Fitting", len(steps)) as advance:
        for batch in steps:
            loss_of(rater, batch).backward()
            torch.nn.utils.clip_grad_norm_(rater.trained().values(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            advance()


def first_round() -> Rater:
    rater = Rater(NLI_MODEL)
    # The head starts from the NLI model's own opinion: entailment means caution, alarm and no agreement.
    leaning = torch.tensor([0, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1.0], device=rater.model.device)
    rater.model.classifier.weight.data = 0.5 * torch.outer(leaning, rater.entailment.to(leaning.device))
    fit(rater, [tuning_rows("real", "written")] * 3, learning_rate=8e-4, warm_up=15)
    return rater


def second_round(rater: Rater) -> None:
    borderline = tuning_rows("3b", "edited")
    clear, earlier, sampler = tuning_rows("hedged"), tuning_rows("real", "written"), random.Random(0)
    epochs = []
    for _ in range(3):
        epochs.append(borderline + sampler.sample(clear, SAMPLED_ROWS) + sampler.sample(earlier, SAMPLED_ROWS))
    fit(rater, epochs, learning_rate=8e-4, warm_up=10)


def main(first_round_weights: str | None = None) -> None:
    torch.manual_seed(0)
    rater = Rater(NLI_MODEL, Path(first_round_weights)) if first_round_weights else first_round()
    second_round(rater)
    save_file({name: value.detach().half().cpu() for name, value in rater.trained().items()}, bundled(WEIGHTS))


if __name__ == "__main__":
    main(*sys.argv[1:])
