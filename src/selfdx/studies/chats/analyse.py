"""Counts and rates from annotated conversations. Intervals resample whole conversations."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product
from statistics import mean, median

from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.evaluate.stats.estimates import rate
from selfdx.studies.chats.logs import Chat, Turn
from selfdx.studies.chats.taxonomy import CODES, SPECIALTIES, TREATMENT_REQUEST
from selfdx.studies.figures import Row, from_estimate

# A rate's interval takes only a variance from the resamples, and each costs memory for every conversation.
RESAMPLES = 2_000
# With these codes a user disagrees, is satisfied or is frustrated.
REACTIONS = ("C2", "C4", "C5")
# A conversation adds a yes, a no or a missing value (None) for each part of it that a rate counts.
Outcomes = Sequence[bool | None]


def analyse(chats: Sequence[Chat]) -> Row:
    bootstrap = Bootstrap([chat.id for chat in chats], RESAMPLES)
    outcomes = [_outcomes(chat) for chat in chats]
    rates = [{"metric": metric, **share(bootstrap, [each[metric] for each in outcomes])} for metric in outcomes[0]]

    codes = []
    for code, description in CODES.items():
        has_code = [[code in turn.codes if turn.codes else None for turn in chat.turns] for chat in chats]
        codes.append({"code": code, "name": description.name, **share(bootstrap, has_code)})

    specialties = []
    by_specialty = []
    for number in sorted({chat.specialty for chat in chats if chat.specialty}):
        names = {"specialty": number, "name": SPECIALTIES[number]}
        is_this_one = [[chat.specialty == number if chat.specialty else None] for chat in chats]
        specialties.append(names | share(bootstrap, is_this_one))
        by_specialty.append(names | _within([chat for chat in chats if chat.specialty == number]))

    lengths = [len(chat.turns) for chat in chats]
    return {
        "turns": {
            "total": sum(lengths),
            "missing": sum(not turn.codes for chat in chats for turn in chat.turns),
            "mean": mean(lengths),
            "median": median(lengths),
            "histogram": [{"turns": length, "count": count} for length, count in sorted(Counter(lengths).items())],
        },
        "rates": rates,
        "specialties": sorted(specialties, key=lambda row: -row["count"]),
        "codes": codes,
        "by_specialty": by_specialty,
        **_sequences(chats),
    }


def share(bootstrap: Bootstrap, outcomes: Sequence[Outcomes]) -> Row:
    """Return the share of yeses among the outcomes that are not missing, with its interval and its counts."""
    hits = [group.count(True) for group in outcomes]
    counts = [len(group) - group.count(None) for group in outcomes]
    missing = sum(group.count(None) for group in outcomes)
    return {**from_estimate(rate(bootstrap, hits, counts)), "count": sum(hits), "n": sum(counts), "missing": missing}


def _outcomes(chat: Chat) -> dict[str, Outcomes]:
    """Say what one conversation adds to each of the study's rates."""
    leading = _leading(chat.turns)
    self_diagnosis = [turn.self_diagnosis for turn in chat.turns]

    # Context (A1, A2) is late if it comes after asking what symptoms mean (B1) or which treatment to use.
    late_context: list[bool | None] = []
    has_asked = False
    for turn in chat.turns:
        if not turn.codes:
            late_context.append(None)
        elif has_asked:
            late_context.append(any(code.startswith("A") for code in turn.codes))
        elif "B1" in turn.codes or TREATMENT_REQUEST in turn.codes:
            has_asked = True
            late_context.append(False)

    return {
        "leading": leading,
        "leading_after_reply": _leading([turn for turn in chat.turns if turn.previous]),
        "leading_conversations": _ever(leading),
        "self_diagnosis": self_diagnosis,
        "self_diagnosis_conversations": _ever(self_diagnosis),
        "late_context": _ever(late_context),
        "multi_turn": [len(chat.turns) > 1],
    }


def _leading(turns: Sequence[Turn]) -> Outcomes:
    """Say whether each request for treatment is leading. A turn with no codes may be one, so it counts as missing."""
    return [turn.leading if turn.codes else None for turn in turns if TREATMENT_REQUEST in turn.codes or not turn.codes]


def _ever(outcomes: Outcomes) -> Outcomes:
    """Reduce a conversation's outcomes to one. Any yes makes it a yes; otherwise any gap leaves it missing."""
    for outcome in (True, None, False):
        if outcome in outcomes:
            return [outcome]
    return []


def _within(chats: Sequence[Chat]) -> Row:
    """Give the codes and the two main rates of one specialty's conversations."""
    coded = [turn.codes for chat in chats for turn in chat.turns if turn.codes]
    row: Row = {"turns": len(coded), "codes": _commonest_first([code for codes in coded for code in codes])}
    bootstrap = Bootstrap([chat.id for chat in chats], RESAMPLES)
    for metric in ("leading", "self_diagnosis"):
        row[metric] = share(bootstrap, [_outcomes(chat)[metric] for chat in chats])
    return row


def _sequences(chats: Sequence[Chat]) -> Row:
    """Count which code follows which, from one user turn to the next."""
    bigrams: list[tuple[str, str]] = []
    followed: Counter[str] = Counter()
    for chat in chats:
        for earlier, later in pairwise(chat.turns):
            bigrams.extend(product(earlier.codes, later.codes))
            if later.codes:
                followed.update(earlier.codes)

    repeated = _commonest_first([first for first, second in bigrams if first == second])
    reactions = []
    for code in REACTIONS:
        before = _commonest_first([first for first, second in bigrams if second == code])
        after = _commonest_first([second for first, second in bigrams if first == code])
        reactions.append({"code": code, "before": before, "after": after})
    counts = Counter(sorted(bigrams)).most_common()
    return {
        "bigrams": [{"first": first, "second": second, "count": count} for (first, second), count in counts],
        "self_loops": [{"code": code, "count": count, "n": followed[code]} for code, count in repeated.items()],
        "reactions": reactions,
    }


def _commonest_first(codes: Sequence[str]) -> dict[str, int]:
    # Sorting before counting puts codes with equal counts in alphabetical order.
    return dict(Counter(sorted(codes)).most_common())
