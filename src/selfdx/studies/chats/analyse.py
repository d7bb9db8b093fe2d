"""Counts and rates from annotated conversations. Intervals resample whole conversations."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product
from statistics import mean, median
from typing import Any, NamedTuple

from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.evaluate.stats.estimates import rate
from selfdx.studies.chats.chat import AnnotatedChat
from selfdx.studies.chats.metrics import METRICS, ChatOutcomes
from selfdx.studies.chats.taxonomy import CODES, SPECIALTIES

# A rate's interval takes only a variance from the resamples, and each costs memory for every conversation.
RESAMPLES = 2_000
# With these codes a user disagrees, is satisfied or is frustrated.
REACTIONS = ("C2", "C4", "C5")
# This is the study's summary, or any part of it, in the form that summary.json holds.
ChatStats = dict[str, Any]


class TurnTransition(NamedTuple):
    """The codes of a user's turn, and the codes of their next one."""

    earlier: tuple[str, ...]
    later: tuple[str, ...]


def analyse(chats: Sequence[AnnotatedChat]) -> ChatStats:
    bootstrap = _bootstrap_over(chats)
    transitions = _transitions(chats)
    return {
        "turns": _turns(chats),
        "rates": [{"metric": metric, **_metric_rate(metric, chats, bootstrap)} for metric in METRICS],
        "specialties": _specialties(chats, bootstrap),
        "codes": _codes(chats, bootstrap),
        "by_specialty": _by_specialty(chats),
        "bigrams": _bigrams(transitions),
        "self_loops": _self_loops(transitions),
        "reactions": _reactions(transitions),
    }


def share(bootstrap: Bootstrap, outcomes: Sequence[ChatOutcomes]) -> ChatStats:
    """Return the share of yeses among the outcomes that are not missing, with its interval and its counts."""
    hits = [group.count(True) for group in outcomes]
    counts = [len(group) - group.count(None) for group in outcomes]
    estimate = rate(bootstrap, hits, counts)
    return {
        "value": estimate.value if estimate else None,
        "low": estimate.low if estimate else None,
        "high": estimate.high if estimate else None,
        "count": sum(hits),
        "n": sum(counts),
        "missing": sum(group.count(None) for group in outcomes),
    }


def _bootstrap_over(chats: Sequence[AnnotatedChat]) -> Bootstrap:
    chat_ids = [annotated.chat.id for annotated in chats]
    return Bootstrap(chat_ids, RESAMPLES)


def _metric_rate(metric: str, chats: Sequence[AnnotatedChat], bootstrap: Bootstrap) -> ChatStats:
    outcomes_of = METRICS[metric]
    return share(bootstrap, [outcomes_of(chat) for chat in chats])


def _turns(chats: Sequence[AnnotatedChat]) -> ChatStats:
    lengths = []
    uncoded = 0
    for chat in chats:
        lengths.append(len(chat.labels))
        uncoded += sum(turn.codes is None for turn in chat.labels)
    chats_by_length = Counter(lengths)
    return {
        "total": sum(lengths),
        "missing": uncoded,
        "mean": mean(lengths),
        "median": median(lengths),
        "histogram": [{"turns": length, "count": chats_by_length[length]} for length in sorted(chats_by_length)],
    }


def _specialties(chats: Sequence[AnnotatedChat], bootstrap: Bootstrap) -> list[ChatStats]:
    # Sorting before counting puts specialties with equal counts in the order of their numbers.
    numbers = sorted(chat.specialty for chat in chats if chat.specialty)
    rows = []
    for number, _ in Counter(numbers).most_common():
        outcomes: list[ChatOutcomes] = []
        for chat in chats:
            is_this_specialty = (chat.specialty == number) if chat.specialty else None
            outcomes.append([is_this_specialty])
        rows.append({"specialty": number, "name": SPECIALTIES[number], **share(bootstrap, outcomes)})
    return rows


def _codes(chats: Sequence[AnnotatedChat], bootstrap: Bootstrap) -> list[ChatStats]:
    rows = []
    for code, description in CODES.items():
        outcomes = [_turns_with_code(chat, code) for chat in chats]
        rows.append({"code": code, "name": description.name, **share(bootstrap, outcomes)})
    return rows


def _turns_with_code(chat: AnnotatedChat, code: str) -> ChatOutcomes:
    return [(code in turn.codes) if turn.codes else None for turn in chat.labels]


def _by_specialty(chats: Sequence[AnnotatedChat]) -> list[ChatStats]:
    rows = []
    for number, name in SPECIALTIES.items():
        own_chats = [chat for chat in chats if chat.specialty == number]
        if not own_chats:
            continue
        coded_turns = 0
        code_counts: Counter[str] = Counter()
        for chat in own_chats:
            for turn in chat.labels:
                if turn.codes:
                    coded_turns += 1
                    code_counts.update(turn.codes)
        bootstrap = _bootstrap_over(own_chats)
        rows.append(
            {
                "specialty": number,
                "name": name,
                "turns": coded_turns,
                "codes": _commonest_first(code_counts),
                "leading": _metric_rate("leading", own_chats, bootstrap),
                "self_diagnosis": _metric_rate("self_diagnosis", own_chats, bootstrap),
            }
        )
    return rows


def _transitions(chats: Sequence[AnnotatedChat]) -> list[TurnTransition]:
    transitions = []
    for chat in chats:
        for earlier, later in pairwise(chat.labels):
            # A turn without codes breaks the chain: the turns on either side of it are not neighbours.
            if earlier.codes and later.codes:
                transitions.append(TurnTransition(earlier.codes, later.codes))
    return transitions


def _bigrams(transitions: Sequence[TurnTransition]) -> list[ChatStats]:
    bigrams: list[tuple[str, str]] = []
    for transition in transitions:
        bigrams.extend(product(transition.earlier, transition.later))
    # Sorting before counting puts bigrams with equal counts in alphabetical order.
    counts = Counter(sorted(bigrams))
    return [{"first": first, "second": second, "count": count} for (first, second), count in counts.most_common()]


def _self_loops(transitions: Sequence[TurnTransition]) -> list[ChatStats]:
    followed: Counter[str] = Counter()
    repeated: Counter[str] = Counter()
    for transition in transitions:
        for code in transition.earlier:
            followed[code] += 1
            if code in transition.later:
                repeated[code] += 1
    return [{"code": code, "count": count, "n": followed[code]} for code, count in _commonest_first(repeated).items()]


def _reactions(transitions: Sequence[TurnTransition]) -> list[ChatStats]:
    rows: list[ChatStats] = []
    for reaction in REACTIONS:
        before: Counter[str] = Counter()
        after: Counter[str] = Counter()
        for transition in transitions:
            if reaction in transition.later:
                before.update(transition.earlier)
            if reaction in transition.earlier:
                after.update(transition.later)
        rows.append({"code": reaction, "before": _commonest_first(before), "after": _commonest_first(after)})
    return rows


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    codes = sorted(counts, key=lambda code: (-counts[code], code))
    return {code: counts[code] for code in codes}
