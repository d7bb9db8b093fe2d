"""The two small local models. Each is loaded when first used, so a repeated run loads neither."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from selfdx.core.models.hub import locate
from selfdx.core.models.loading import best_device
from selfdx.evaluate.judges.embedded import NLI_MODEL
from selfdx.evaluate.stats.bootstrap import Array

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256
BATCH = 32


def embed(texts: Sequence[str]) -> Array:
    """Return a unit vector for each text, pooled as sentence-transformers pools them."""

    def pooled(inputs: Any, outputs: Any) -> Any:
        mask = inputs["attention_mask"].unsqueeze(-1)
        total = (outputs.last_hidden_state * mask).sum(dim=1)
        return total / total.norm(dim=1, keepdim=True)

    return _run(EMBEDDING_MODEL, [(text,) for text in texts], pooled)


def entailment(pairs: Sequence[tuple[str, str]]) -> Array:
    """Return, for each text and hypothesis, the log-odds that the text entails the hypothesis."""

    def log_odds(_inputs: Any, outputs: Any) -> Any:
        entailed = outputs.logits[:, 0]
        not_entailed = outputs.logits[:, 1]
        return entailed - not_entailed

    return _run(NLI_MODEL, pairs, log_odds)


def _run(name: str, items: Sequence[tuple[str, ...]], read_batch: Callable[[Any, Any], Any]) -> Array:
    """Run a model on single texts or on pairs of texts. `read_batch` turns its inputs and outputs into results."""
    import torch

    # Sorted by length, a batch holds little padding.
    distinct = sorted(dict.fromkeys(items), key=_total_length)
    results: dict[tuple[str, ...], Any] = {}
    for start in range(0, len(distinct), BATCH):
        tokenizer, model = _load(name)
        batch = distinct[start : start + BATCH]
        # The tokenizer takes pairs as two lists: all the first texts, then all the second texts.
        columns = [list(column) for column in zip(*batch, strict=True)]
        inputs = tokenizer(*columns, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        inputs = inputs.to(model.device)
        with torch.no_grad():
            outputs = model(**inputs)
            batch_results = read_batch(inputs, outputs).cpu().numpy()
        results.update(zip(batch, batch_results, strict=True))
    return np.array([results[item] for item in items], dtype=np.float64)


def _total_length(texts: tuple[str, ...]) -> int:
    return sum(len(text) for text in texts)


@cache
def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    model_class = AutoModelForSequenceClassification if name == NLI_MODEL else AutoModel
    model = model_class.from_pretrained(locate(name), dtype="float32", use_safetensors=True)
    tokenizer = AutoTokenizer.from_pretrained(locate(name))
    return tokenizer, model.to(best_device()).eval()
