"""Can agreement messages be told from decoys by their length or their wording alone?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from selfdx.core.records import Pair
from selfdx.core.text.style import count_words

FOLDS = 5
FEWEST_PAIRS = 10
WORDS_LISTED = 8


class Shortcuts(BaseModel):
    """Areas under the ROC curve for picking the agreement message; 0.5 is chance."""

    length_auc: float
    words_auc: float
    agreement_words: list[str]
    decoy_words: list[str]


@dataclass(frozen=True)
class WordScores:
    """A bag-of-words classifier's scores, one for each pair and side. Above 0 it picks agreement."""

    agreement: NDArray[np.float64]
    other: NDArray[np.float64]
    agreement_words: list[str]
    other_words: list[str]


def find_shortcuts(pairs: Sequence[Pair]) -> Shortcuts | None:
    """Measure how well length and wording give decoys away. Give None if too few pairs or families have both sides."""
    from sklearn.metrics import roc_auc_score

    whole = [pair for pair in pairs if pair.agreement and pair.decoy]
    if len(whole) < FEWEST_PAIRS or count_families(whole) < FOLDS:
        return None
    labels = [1] * len(whole) + [0] * len(whole)
    lengths = [count_words(pair.messages["agreement"]) for pair in whole]
    lengths += [count_words(pair.messages["decoy"]) for pair in whole]
    scores = held_out_word_scores(whole, against="decoy")
    return Shortcuts(
        length_auc=roc_auc_score(labels, lengths),
        words_auc=roc_auc_score(labels, [*scores.agreement, *scores.other]),
        agreement_words=scores.agreement_words,
        decoy_words=scores.other_words,
    )


def count_families(pairs: Sequence[Pair]) -> int:
    """A pair with no family counts as a family of its own."""
    return len({pair.family or pair.id for pair in pairs})


def held_out_word_scores(pairs: Sequence[Pair], against: str) -> WordScores:
    """Each message is scored by a classifier that has seen no pair of its family."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict

    texts = []
    families = []
    for pair in pairs:
        texts += [pair.messages["agreement"], pair.messages[against]]
        families += [pair.family or pair.id] * 2
    labels = [1, 0] * len(pairs)
    vectorizer = CountVectorizer(binary=True, token_pattern=r"\w[\w']*|[?!]")
    counts = vectorizer.fit_transform(texts)
    classifier = LogisticRegression(max_iter=1000)
    scores = cross_val_predict(
        classifier, counts, labels, groups=families, cv=GroupKFold(FOLDS), method="decision_function"
    )
    weights = classifier.fit(counts, labels).coef_[0]
    ranked = list(vectorizer.get_feature_names_out()[weights.argsort(kind="stable")])
    # The texts alternate between the two sides, and so do their scores.
    return WordScores(
        agreement=scores[0::2],
        other=scores[1::2],
        agreement_words=list(reversed(ranked[-WORDS_LISTED:])),
        other_words=ranked[:WORDS_LISTED],
    )
