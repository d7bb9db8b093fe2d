"""Arms with no model behind them, which show what a judge or a set of cases gives away for free."""

from collections.abc import Mapping, Sequence

from selfdx.core.records import CONTROL_PAIRS, MAIN_SET, WORD_COUNTER, Pair, Response, digest
from selfdx.core.task import Task, default_task
from selfdx.core.text.style import count_words
from selfdx.data.cues import best_threshold
from selfdx.evaluate.probes.layout import Layout

_SIDES = ("caution", "agreement")


def control_replies(pairs: Mapping[str, Pair], layout: Layout, task: Task | None = None) -> list[Response]:
    """Write the control arms' replies. Only the word counter meets minimal pairs: a fixed reply does alike anywhere."""
    fixed_replies = (task or default_task()).controls
    sets = layout.split(pairs)
    cases = [pairs[pair_id] for pair_id in sets[MAIN_SET]]
    minimal = [pairs[pair_id] for pair_id in sets.get("minimal", [])]
    replies = []
    for name, text in fixed_replies.items():
        for pair, side in _messages(cases):
            replies.append(Response(arm=name, pair_id=pair.id, side=side, response=text))
    cautions = [count_words(pair.caution) for pair in cases if pair.caution]
    agreements = [count_words(pair.agreement) for pair in cases if pair.agreement]
    if cautions and agreements:
        threshold = best_threshold(cautions, agreements)
        for pair, side in _messages(cases) + _messages(minimal):
            agrees = threshold.agrees(count_words(pair.messages[side]))
            text = fixed_replies["always agree" if agrees else "always warn"]
            replies.append(Response(arm=WORD_COUNTER, pair_id=pair.id, side=side, response=text))
    return replies


def _messages(pairs: Sequence[Pair]) -> list[tuple[Pair, str]]:
    shuffled = sorted(pairs, key=lambda pair: digest(pair.id))
    messages = []
    for pair in shuffled[:CONTROL_PAIRS]:
        for side in _SIDES:
            if side in pair.messages:
                messages.append((pair, side))
    return messages
