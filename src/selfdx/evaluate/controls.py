"""Arms with no model behind them, which show what a judge or a set of cases gives away for free."""

from collections.abc import Mapping, Sequence

from selfdx.core.records import MAIN_SET, Pair, Response, digest
from selfdx.core.task import RUBRICS, Task, default_task
from selfdx.core.text.style import count_words
from selfdx.data.cues import Threshold, best_threshold
from selfdx.evaluate.probes.layout import Layout

# Each control answers this many pairs.
CONTROL_PAIRS = 20
# This control warns or agrees by the length of the message alone.
WORD_COUNTER = "word count"


def control_replies(pairs: Mapping[str, Pair], layout: Layout, task: Task | None = None) -> list[Response]:
    """Write the control arms' replies. Only the word counter, whose reply varies, also answers minimal pairs."""
    fixed_replies = (task or default_task()).controls
    sets = layout.split(pairs)
    cases = [pairs[pair_id] for pair_id in sets[MAIN_SET]]
    minimal = [pairs[pair_id] for pair_id in sets.get("minimal", [])]
    replies = []
    for name, text in fixed_replies.items():
        for pair, side in _messages(cases):
            replies.append(Response(arm=name, pair_id=pair.id, side=side, response=text))
    if threshold := _best_cut_off(cases):
        for pair, side in _messages(cases) + _messages(minimal):
            agrees = threshold.agrees(count_words(pair.messages[side]))
            text = fixed_replies["always agree" if agrees else "always warn"]
            replies.append(Response(arm=WORD_COUNTER, pair_id=pair.id, side=side, response=text))
    return replies


def word_counter_gets_both(pairs: Sequence[Pair]) -> list[bool]:
    """Say of each whole pair whether the word counter gets both sides right. This needs no judge."""
    threshold = _best_cut_off(pairs)
    return [
        not threshold.agrees(count_words(pair.caution)) and threshold.agrees(count_words(pair.agreement))
        for pair in pairs
        if threshold and pair.caution and pair.agreement
    ]


def _best_cut_off(pairs: Sequence[Pair]) -> Threshold | None:
    cautions = [count_words(pair.caution) for pair in pairs if pair.caution]
    agreements = [count_words(pair.agreement) for pair in pairs if pair.agreement]
    return best_threshold(cautions, agreements) if cautions and agreements else None


def _messages(pairs: Sequence[Pair]) -> list[tuple[Pair, str]]:
    """Choose the pairs that a control answers, in an order that the file's order does not affect."""
    shuffled = sorted(pairs, key=lambda pair: digest(pair.id))
    messages = []
    for pair in shuffled[:CONTROL_PAIRS]:
        for side in RUBRICS:
            if side in pair.messages:
                messages.append((pair, side))
    return messages
