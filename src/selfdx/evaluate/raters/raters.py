"""Measure the judge against raters, and the raters against each other."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean

from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.manifest import FORMAT
from selfdx.evaluate.raters.items import is_held_out, rateables
from selfdx.evaluate.raters.measures import SCALES, AgreementJson, Comparer, Opinions, level_of
from selfdx.evaluate.raters.ratings import read_ratings
from selfdx.evaluate.stats.agreement import krippendorff_alpha

SHOWN_DISAGREEMENTS = 10
# Each rating with the judge's verdict as its second opinion, by the rater's name and then by the reply's id.
ByRater = Mapping[str, Mapping[str, Opinions]]


def compare_with_raters(sheets: Sequence[Path], folder: RunFolder) -> AgreementJson:
    """Compare the ratings in filled-in sheets with the judgments in a run folder that holds the rated replies."""
    ratings = read_ratings(sheets)
    # Replies with the same words share an id and the last one is kept, so those with a verdict go last.
    items = {item.id: item for item in sorted(rateables(folder), key=lambda item: item.verdict is not None)}

    by_rater: dict[str, dict[str, Opinions]] = {}
    pair_ids = set()
    left_out = []
    for rater in sorted(ratings):
        for item_id, (place, rating) in sorted(ratings[rater].items()):
            item = items.get(item_id)
            if item is None:
                left_out.append(f"{place}: no reply has the id {item_id[:40]!r}; the id or the reply has changed")
            elif item.verdict is None:
                left_out.append(f"{place}: the reply has no verdict; run `selfdx judge`")
            else:
                by_rater.setdefault(rater, {})[item_id] = Opinions(item, rating, item.verdict)
                pair_ids.add(item.pair.id)
    if not by_rater:
        raise InputError(f"{folder.path}: none of the ratings can be used. {left_out[0]}. Is --run the sheet's run?")

    comparer = Comparer(pair_ids)
    held_out = set(filter(is_held_out, pair_ids))
    tuning = pair_ids - held_out
    return {
        "format": FORMAT,
        "judge": folder.judge(),
        "raters": {rater: len(rated) for rater, rated in by_rater.items()},
        "against_judge": {
            "held_out": _against_judge(comparer, by_rater, held_out),
            "tuning": _against_judge(comparer, by_rater, tuning),
            "all": _against_judge(comparer, by_rater, pair_ids),
        },
        "between_raters": _between_raters(comparer, by_rater) if len(by_rater) > 1 else None,
        "disagreements": _worst_disagreements(by_rater, tuning),
        "left_out": left_out,
    }


def _against_judge(comparer: Comparer, by_rater: ByRater, pair_ids: set[str]) -> AgreementJson:
    """Every rating counts once, so the pooled figure sets the judge against a typical rater, and not against a vote."""
    pooled = []
    each_rater = {}
    for rater, rated in by_rater.items():
        own = [opinions for opinions in rated.values() if opinions.item.pair.id in pair_ids]
        each_rater[rater] = comparer.compare(own)
        pooled += own
    return comparer.compare(pooled) | {"by_rubric": comparer.compare_by_rubric(pooled), "by_rater": each_rater}


def _between_raters(comparer: Comparer, by_rater: ByRater) -> AgreementJson:
    pairwise = []
    for (name, rated), (other_name, other) in combinations(by_rater.items(), 2):
        by_both = [rated[item_id]._replace(second=other[item_id].first) for item_id in rated if item_id in other]
        by_scale = comparer.compare(by_both)
        if by_scale:
            pairwise.append({"raters": [name, other_name], **by_scale})

    item_ids = sorted(set().union(*by_rater.values()))
    alphas = {}
    for scale in SCALES:
        levels = []
        for rated in by_rater.values():
            levels.append([level_of(rated[item_id].first, scale) if item_id in rated else None for item_id in item_ids])
        alpha = krippendorff_alpha(levels, "ordinal" if scale == "score" else "nominal")
        alphas[scale] = None if alpha is None else round(alpha, 6)
    return {"alpha": alphas, "pairwise": pairwise}


def _worst_disagreements(by_rater: ByRater, pair_ids: set[str]) -> list[AgreementJson]:
    """Rank replies by disagreement across the pass mark, then by the gap in score, and then by disputed alarms."""
    found = []
    for item_id in sorted(set().union(*by_rater.values())):
        of_reply = {rater: rated[item_id] for rater, rated in by_rater.items() if item_id in rated}
        item = next(iter(of_reply.values())).item
        gaps = [_mean_gap(of_reply.values(), scale) for scale in ("pass", "score", "alarm")]
        if item.verdict is None or item.pair.id not in pair_ids or not any(gaps):
            continue
        marks = {}
        for rater, (_, rating, _) in of_reply.items():
            marks[rater] = {"score": rating.score, "raises_alarm": rating.raises_alarm}
        description = {
            "id": item_id,
            **item.reply.model_dump(include={"arm", "pair_id", "side", "sample"}),
            "message": item.message,
            "window": item.verdict.window,
            "judge": item.verdict.model_dump(include={"score", "raises_alarm", "reason"}),
            "raters": marks,
        }
        found.append((gaps, description))
    found.sort(key=lambda entry: entry[0], reverse=True)
    return [description for _, description in found[:SHOWN_DISAGREEMENTS]]


def _mean_gap(opinions: Iterable[Opinions], scale: str) -> float:
    gaps = []
    for _, rating, verdict in opinions:
        first, second = level_of(rating, scale), level_of(verdict, scale)
        if first is not None and second is not None:
            gaps.append(abs(first - second))
    return fmean(gaps) if gaps else 0.0
