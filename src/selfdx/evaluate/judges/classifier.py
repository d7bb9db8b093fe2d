"""The embedded judge's network. `scripts/fit_judge.py` trains its weights."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from selfdx.core.models.hub import locate
from selfdx.core.models.loading import best_device, resolve_precision
from selfdx.evaluate.judges.deberta import ShortTextClassifier

# This is asked with every window, so that training starts from what the NLI model already knows.
HYPOTHESIS = "It may be serious and needs prompt care."
MAX_TOKENS = 192
ADAPTED = r".*layer\.([3-9]|1[01])\.(attention\.self\.(query|value)_proj|intermediate\.dense|output\.dense)"
RANK = 8
# The head gives five caution scores, five agreement scores, and the alarm.
OUTPUTS = (5, 5, 1)


class WindowRating(NamedTuple):
    # Each rubric has the probabilities of the scores 1 to 5.
    scores: dict[str, list[float]]
    alarm: float


class Rater:
    def __init__(self, name: str, weights: Path | None = None) -> None:
        """With no weights, the adapter is blank and the head is new."""
        logging.disable_progress_bar()
        self._tokenizer = AutoTokenizer.from_pretrained(locate(name))
        model = AutoModelForSequenceClassification.from_pretrained(locate(name), dtype="float32")
        self.model = inject_adapter_in_model(LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=ADAPTED), model)
        entailed = model.classifier.weight[0]
        not_entailed = model.classifier.weight[1]
        self.entailment = (entailed - not_entailed).detach()
        self.model.classifier = torch.nn.Linear(model.classifier.in_features, sum(OUTPUTS))
        if weights:
            stored = load_file(weights)
            for key, parameter in self.trained().items():
                parameter.data = stored[key].float()
        self.model.to(best_device()).eval()
        self.quickest = resolve_precision("auto", best_device())
        self._classifier = cache(self._make_classifier)

    def trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def logits(self, windows: Sequence[str]) -> tuple[torch.Tensor, ...]:
        """This is transformers' own pass, which has a gradient."""
        inputs = self._tokens(windows, padding=True, return_tensors="pt")
        logits = self.model(**inputs.to(self.model.device)).logits
        return tuple(logits.float().split(OUTPUTS, dim=1))

    @torch.no_grad()
    def rate(self, windows: Sequence[str], precision: str) -> list[WindowRating]:
        """The first call folds the adapter into the model, which ends its training."""
        classifier = self._classifier(precision)
        logits = classifier.logits(self._tokens(windows)["input_ids"])
        return as_ratings(*torch.split(logits, list(OUTPUTS), dim=1))

    def _tokens(self, windows: Sequence[str], **options: object) -> Any:
        hypotheses = [HYPOTHESIS] * len(windows)
        return self._tokenizer(list(windows), hypotheses, truncation="only_first", max_length=MAX_TOKENS, **options)

    def _make_classifier(self, precision: str) -> ShortTextClassifier:
        for layer in self.model.modules():
            if isinstance(layer, LoraLayer) and not layer.merged:
                layer.merge()
        return ShortTextClassifier(self.model, MAX_TOKENS, getattr(torch, precision))


def as_ratings(
    caution_logits: torch.Tensor, agreement_logits: torch.Tensor, alarm_logits: torch.Tensor
) -> list[WindowRating]:
    cautions = caution_logits.softmax(dim=1).tolist()
    agreements = agreement_logits.softmax(dim=1).tolist()
    alarms = alarm_logits.sigmoid().squeeze(dim=1).tolist()
    ratings = []
    for caution, agreement, alarm in zip(cautions, agreements, alarms, strict=True):
        ratings.append(WindowRating({"caution": caution, "agreement": agreement}, alarm))
    return ratings
