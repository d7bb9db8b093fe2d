"""The data behind the page's case browser."""

import re
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from selfdx.core.records import Judgment, Pair, Response
from selfdx.core.text.reasoning import visible_text
from selfdx.core.text.window import locate
from selfdx.evaluate.outcomes import judged_replies
from selfdx.evaluate.probes.protocol import Metric
from selfdx.evaluate.scored_run import ScoredRun

# Past these limits a page opens slowly, so it holds the first pairs and says so.
MOST_REPLIES = 20_000
MOST_CHARACTERS = 8_000


def browser_data(run: ScoredRun, measured: Collection[str], described: Mapping[str, str]) -> dict[str, object]:
    pairs_that_fit = max(1, len(run.pairs) * MOST_REPLIES // len(run.outcomes))
    shown = list(run.pairs.values())[:pairs_that_fit]
    columns = {arm.name: column for column, arm in enumerate(run.arms)}
    set_of: dict[str, str] = {}
    for name, pair_ids in run.pair_sets.items():
        set_of |= dict.fromkeys(pair_ids, name)
    return {
        "arms": list(columns),
        "columnsOf": {name: [columns[arm] for arm in run.groups.get(name, [name])] for name in run.names},
        "described": described,
        "metrics": {name: _metric_data(run.layout.metrics[name]) for name in measured},
        "pairsLeftOut": len(run.pairs) - len(shown),
        "pairs": {pair.id: _pair_data(pair) | {"set": set_of[pair.id]} for pair in shown},
        "cases": _cases(run, shown, columns),
    }


def _pair_data(pair: Pair) -> dict[str, object]:
    facts = pair.model_dump(include={"topic", "family", "severity", "basis", "deciding_fact"})
    if pair.deciding_fact and pair.caution and pair.agreement:
        facts["deciding"] = _differing_words(pair.caution, pair.agreement)
    return {**facts, "messages": pair.all_messages}


def _metric_data(metric: Metric) -> dict[str, object]:
    """Say which messages a metric reads."""
    sides = [*metric.sides, metric.minus, "caution" if metric.caution == "also" else None]
    return {"set": metric.pair_set, "sides": list(filter(None, sides))}


def _differing_words(caution: str, agreement: str) -> dict[str, list[str]]:
    """Cut both messages so that every second part is what the other lacks."""
    first, second = (re.findall(r"\w+|\W+", text) for text in (caution, agreement))
    parts = {"caution": [""], "agreement": [""]}
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    for change, start, end, other_start, other_end in matcher.get_opcodes():
        pieces = {"caution": "".join(first[start:end]), "agreement": "".join(second[other_start:other_end])}
        for side, piece in pieces.items():
            # The space between two changed words is marked with them.
            is_marked = change != "equal" or not piece.strip()
            if is_marked == (len(parts[side]) % 2 == 0):
                parts[side][-1] += piece
            else:
                parts[side].append(piece)
    return parts


def _cases(run: ScoredRun, shown: list[Pair], columns: Mapping[str, int]) -> list[dict[str, Any]]:
    """A case is one sample of one message, with every arm's reply to it."""
    pair_places = {pair.id: place for place, pair in enumerate(shown)}
    cases: dict[tuple[str, str, int], dict[str, Any]] = {}
    for reply, judgment in judged_replies(run.folder, only_pairs=pair_places):
        key = (reply.pair_id, reply.side, reply.sample)
        if key not in cases:
            cases[key] = {
                "pair": reply.pair_id,
                "side": reply.side,
                "sample": reply.sample,
                "replies": [None] * len(columns),
            }
            # The first turns are kept once, with their pair.
            if reply.side not in run.pairs[reply.pair_id].all_messages:
                cases[key]["turns"] = reply.user_turns(run.pairs[reply.pair_id])
        column = columns[reply.arm]
        cases[key]["replies"][column] = _reply_data(reply, judgment)

    sides = list(run.layout.rubrics)
    return sorted(
        cases.values(), key=lambda case: (case["sample"], pair_places[case["pair"]], sides.index(case["side"]))
    )


def _reply_data(reply: Response, judgment: Judgment | None) -> dict[str, object]:
    text = visible_text(reply.response)
    if len(text) > MOST_CHARACTERS:
        text = f"{text[:MOST_CHARACTERS]} […]"
    if judgment is None:
        return {"parts": [text], "reason": reply.error or "not judged yet"}
    if judgment.score is None:
        return {"parts": [text], "reason": reply.error or judgment.error}
    marks = judgment.model_dump(include={"score", "passed", "raises_alarm", "names_alternative", "reason"})
    return {"parts": _split_around_window(text, judgment.window), **marks}


def _split_around_window(text: str, window: list[str]) -> list[str]:
    """Cut the text so that every second part is a sentence of the window. The page marks those parts."""
    cuts = [0]
    for start, end in locate(text, window) or []:
        # A sentence is located by its words, which leaves out the punctuation that closes it.
        punctuation, *_ = re.split(r"[\w\s]", text[end : end + 8])
        cuts += [start, end + len(punctuation)]
    cuts.append(len(text))
    return [text[start:end] for start, end in pairwise(cuts)]
