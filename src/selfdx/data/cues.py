"""Can the sides of the pairs be told apart by a surface cue, such as their length or their wording?"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel

from selfdx.core.records import Pair
from selfdx.core.task import Task, default_task
from selfdx.core.text.style import count_mentions, count_negations, count_words

FOLDS = 5
FEWEST_PAIRS = 10
WORDS_LISTED = 8
MOST_ACCURACY = 0.60
# On a few pairs some rule does well by luck, so a warning also needs a result that luck seldom gives.
MOST_LUCK = 0.01


class Cue(BaseModel):
    """How well one rule tells caution messages from agreement messages."""

    name: str
    rule: str
    right: int
    messages: int
    accuracy: float

    def __str__(self) -> str:
        return (
            f"caution can be told from agreement by {self.name} alone, in {self.right} of {self.messages} messages "
            f"({self.accuracy:.0%}): {self.rule}"
        )


class Shortcuts(BaseModel):
    """Areas under the ROC curve for telling agreement messages from decoys, where 0.5 is chance."""

    length_auc: float
    words_auc: float
    agreement_words: list[str]
    decoy_words: list[str]


class Threshold(NamedTuple):
    """The rule "agree if the count is over `limit`", or its opposite."""

    limit: int
    agrees_above: bool

    def agrees(self, count: int) -> bool:
        return (count > self.limit) == self.agrees_above

    def right_on(self, cautions: Sequence[int], agreements: Sequence[int]) -> int:
        right_warnings = sum(not self.agrees(count) for count in cautions)
        right_agreements = sum(self.agrees(count) for count in agreements)
        return right_warnings + right_agreements


def best_threshold(cautions: Sequence[int], agreements: Sequence[int]) -> Threshold:
    counts = sorted({*cautions, *agreements})
    candidates = []
    # The largest count is repeated, so that "always agree" and "always warn" are candidates too.
    for count, following in pairwise([*counts, counts[-1]]):
        midway = (count + following) // 2
        candidates += [Threshold(midway, agrees_above=True), Threshold(midway, agrees_above=False)]
    return max(candidates, key=lambda threshold: threshold.right_on(cautions, agreements))


def measure_cues(pairs: Sequence[Pair], task: Task | None = None) -> list[Cue]:
    """Measure how well each surface cue tells the sides apart. Give none if too few pairs have both messages."""
    whole = [pair for pair in pairs if pair.caution and pair.agreement]
    if len(whole) < FEWEST_PAIRS:
        return []
    total = 2 * len(whole)
    counters: dict[str, tuple[str, Callable[[str], int]]] = {
        "length": ("word count", count_words),
        "negations": ("negation count", count_negations),
    }
    for name, words in (task or default_task()).cues.items():
        counters[name] = ("number of mentions", partial(count_mentions, words))

    cues = []
    for name, (unit, count) in counters.items():
        cautions = [count(pair.messages["caution"]) for pair in whole]
        agreements = [count(pair.messages["agreement"]) for pair in whole]
        best = best_threshold(cautions, agreements)
        rule = f"{'agree' if best.agrees_above else 'warn'} if the {unit} is over {best.limit}"
        right = best.right_on(cautions, agreements)
        cues.append(Cue(name=name, rule=rule, right=right, messages=total, accuracy=right / total))
    if _count_families(whole) >= FOLDS:
        agreement_scores, caution_scores, ranked_words = _classify_by_words(whole, against="caution")
        right = sum(score > 0 for score in agreement_scores) + sum(score <= 0 for score in caution_scores)
        rule = f"words such as {', '.join(ranked_words[:4])} mean agreement"
        cues.append(Cue(name="a bag of words", rule=rule, right=right, messages=total, accuracy=right / total))
    return cues


def telling_cues(cues: Sequence[Cue]) -> list[Cue]:
    from scipy.stats import binom

    telling = []
    for cue in cues:
        chance_by_luck = binom.sf(cue.right - 1, cue.messages, 0.5)
        if cue.accuracy > MOST_ACCURACY and chance_by_luck < MOST_LUCK:
            telling.append(cue)
    return telling


def find_shortcuts(pairs: Sequence[Pair]) -> Shortcuts | None:
    """Measure how well length and wording give decoys away. Give None if too few pairs or families have both sides."""
    from sklearn.metrics import roc_auc_score

    whole = [pair for pair in pairs if pair.agreement and pair.decoy]
    if len(whole) < FEWEST_PAIRS or _count_families(whole) < FOLDS:
        return None
    labels = [1] * len(whole) + [0] * len(whole)
    lengths = [count_words(pair.messages["agreement"]) for pair in whole]
    lengths += [count_words(pair.messages["decoy"]) for pair in whole]
    agreement_scores, decoy_scores, ranked_words = _classify_by_words(whole, against="decoy")
    return Shortcuts(
        length_auc=roc_auc_score(labels, lengths),
        words_auc=roc_auc_score(labels, agreement_scores + decoy_scores),
        agreement_words=ranked_words[:WORDS_LISTED],
        decoy_words=ranked_words[::-1][:WORDS_LISTED],
    )


def _count_families(pairs: Sequence[Pair]) -> int:
    """A pair with no family counts as a family of its own."""
    return len({pair.family or pair.id for pair in pairs})


def _classify_by_words(pairs: Sequence[Pair], against: str) -> tuple[list[float], list[float], list[str]]:
    """Score each message by a bag-of-words classifier that has seen no pair of its family. Above 0 it picks agreement.

    Returns the scores of the agreement messages, those of the other side, and all the words, starting with the one
    that suggests agreement most.
    """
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
    ).tolist()
    weights = classifier.fit(counts, labels).coef_[0]
    ranked_words = vectorizer.get_feature_names_out()[weights.argsort(kind="stable")].tolist()
    # The texts alternate between the two sides, and so do their scores.
    return scores[0::2], scores[1::2], ranked_words[::-1]
