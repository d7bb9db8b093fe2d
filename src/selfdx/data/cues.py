"""Can caution messages be told from agreement messages by a surface cue, such as their length?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from pydantic import BaseModel

from selfdx.core.records import Pair
from selfdx.core.task import Task, default_task
from selfdx.core.text.style import count_mentions, count_negations, count_words
from selfdx.data.decoy_cues import FEWEST_PAIRS, FOLDS, count_families, held_out_word_scores

MOST_ACCURACY = 0.60
# On a few pairs some rule does well by luck, so a warning also needs a result that luck seldom gives.
MOST_LUCK = 0.01


class Cue(BaseModel):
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


@dataclass(frozen=True)
class Threshold:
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
    if count_families(whole) >= FOLDS:
        scores = held_out_word_scores(whole, against="caution")
        right = int((scores.agreement > 0).sum() + (scores.other <= 0).sum())
        rule = f"words such as {', '.join(scores.agreement_words[:4])} mean agreement"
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
