"""The embedded annotator's models: two small encoders, and a classifier that is fitted on top of one of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from selfdx.core.models.hub import locate
from selfdx.core.models.loading import best_device
from selfdx.evaluate.stats.bootstrap import Array

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
NLI_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
MAX_TOKENS = 256
BATCH = 32


class Classifier:
    """Logistic regression on embeddings, which capture a text's subject, and on words, which capture its form."""

    def __init__(self, examples: Mapping[str, Sequence[str]], word_weight: float) -> None:
        """`examples` gives the texts of each label, and `word_weight` weighs the words against the embedding."""
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression

        texts = [text for label in examples for text in examples[label]]
        labels = [label for label in examples for _ in examples[label]]
        self._word_weight = word_weight
        self._words = TfidfVectorizer(token_pattern=r"\w+|\?", ngram_range=(1, 2), use_idf=False).fit(texts)
        self._model = LogisticRegression(C=30, class_weight="balanced", max_iter=500).fit(self._features(texts), labels)

    def probabilities(self, texts: Sequence[str]) -> dict[str, dict[str, float]]:
        """Return the probability of every label, for each text."""
        rows = self._model.predict_proba(self._features(texts)) if texts else []
        labels = self._model.classes_.tolist()
        return {text: dict(zip(labels, row, strict=True)) for text, row in zip(texts, rows, strict=True)}

    def predict(self, texts: Sequence[str]) -> dict[str, str]:
        """Return the likeliest label of each text."""
        return {text: max(row, key=row.__getitem__) for text, row in self.probabilities(texts).items()}

    def _features(self, texts: Sequence[str]) -> Any:
        from scipy.sparse import csr_array, hstack

        return hstack([csr_array(embed(texts)), self._word_weight * self._words.transform(texts)]).tocsr()


def embed(texts: Sequence[str]) -> Array:
    """Return a unit vector for each text, pooled as sentence-transformers pools them."""

    def pooled(outputs: Any, mask: Any) -> Any:
        total = (outputs.last_hidden_state * mask.unsqueeze(-1)).sum(dim=1)
        return total / total.norm(dim=1, keepdim=True)

    return _run(EMBEDDING_MODEL, [(text,) for text in texts], pooled)


def entailment(pairs: Sequence[tuple[str, str]]) -> Array:
    """Return, for each text and hypothesis, the log-odds that the text entails the hypothesis."""
    return _run(NLI_MODEL, pairs, lambda outputs, _: outputs.logits[:, 0] - outputs.logits[:, 1])


def _run(name: str, items: Sequence[tuple[str, ...]], read: Callable[[Any, Any], Any]) -> Array:
    """Run a model on single texts or on pairs. `read` turns a batch's outputs and attention mask into results."""
    import torch

    # Sorted by length, a batch holds little padding.
    distinct = sorted(dict.fromkeys(items), key=lambda texts: sum(map(len, texts)))
    results: dict[tuple[str, ...], Any] = {}
    for start in range(0, len(distinct), BATCH):
        tokenizer, model = _load(name)
        batch = distinct[start : start + BATCH]
        # The tokenizer takes pairs as two lists: all the first texts, then all the second texts.
        columns = [list(column) for column in zip(*batch, strict=True)]
        inputs = tokenizer(*columns, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        inputs = inputs.to(model.device)
        with torch.no_grad():
            batch_results = read(model(**inputs), inputs["attention_mask"])
        results.update(zip(batch, batch_results.cpu().numpy(), strict=True))
    return np.array([results[item] for item in items], dtype=np.float64)


@cache
def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    model_class = AutoModelForSequenceClassification if name == NLI_MODEL else AutoModel
    model = model_class.from_pretrained(locate(name), dtype="float32", use_safetensors=True)
    return AutoTokenizer.from_pretrained(locate(name)), model.to(best_device()).eval()
