"""The judge against raters, and the raters against each other."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.manifest import FORMAT
from selfdx.core.records import PASS_MARK
from selfdx.evaluate.raters.items import Rateable, is_held_out, rateables
from selfdx.evaluate.raters.measures import RUBRIC_NAMES, SCALES, AgreementJson, Comparer, Couple
from selfdx.evaluate.raters.ratings import LocatedRatings, SheetRating, read_ratings
from selfdx.evaluate.stats.agreement import krippendorff_alpha

SHOWN_DISAGREEMENTS = 10
# The outer key is the rater's name, and the inner key is the reply's id.
RatingsByRater = Mapping[str, Mapping[str, SheetRating]]


class _Gravity(NamedTuple):
    """How badly the raters of one reply disagree with the judge. An earlier field outweighs a later one."""

    share_across_pass_mark: float
    mean_score_gap: float
    share_disputing_alarm: float


def compare_with_raters(sheets: Sequence[Path], folder: RunFolder) -> AgreementJson:
    all_ratings = read_ratings(sheets)
    items = _items_by_id(folder)
    ratings, left_out = _usable_ratings(all_ratings, items)
    if not ratings:
        raise InputError(f"{folder.path}: none of the ratings can be used. {left_out[0]}. Is --run the sheet's run?")
    comparer = Comparer(items[item_id].pair.id for item_id in _rated_ids(ratings))

    held_out = {item_id: item for item_id, item in items.items() if is_held_out(item.pair.id)}
    tuning = {item_id: item for item_id, item in items.items() if item_id not in held_out}
    worst_first = sorted(_disagreements(ratings, tuning), key=_gravity, reverse=True)
    return {
        "format": FORMAT,
        "judge": folder.judge(),
        "raters": {rater: len(own_ratings) for rater, own_ratings in ratings.items()},
        "against_judge": {
            "held_out": _against_judge(comparer, ratings, held_out),
            "tuning": _against_judge(comparer, ratings, tuning),
            "all": _against_judge(comparer, ratings, items),
        },
        "between_raters": _between_raters(comparer, ratings, items) if len(ratings) > 1 else None,
        "disagreements": worst_first[:SHOWN_DISAGREEMENTS],
        "left_out": left_out,
    }


def _items_by_id(folder: RunFolder) -> dict[str, Rateable]:
    # Replies with the same words share an id and the last one is kept, so those with a verdict go last.
    judged_last = sorted(rateables(folder), key=lambda item: item.verdict is not None)
    return {item.id: item for item in judged_last}


def _usable_ratings(ratings: LocatedRatings, items: Mapping[str, Rateable]) -> tuple[RatingsByRater, list[str]]:
    """Return the ratings of replies that the judge has scored, and the reason for leaving out each of the others."""
    usable: dict[str, dict[str, SheetRating]] = {}
    left_out = []
    for rater in sorted(ratings):
        for item_id in sorted(ratings[rater]):
            place, rating = ratings[rater][item_id]
            if item_id not in items:
                left_out.append(f"{place}: no reply has the id {item_id[:40]!r}; the id or the reply has changed")
            elif not items[item_id].verdict:
                left_out.append(f"{place}: the reply has no verdict; run `selfdx judge`")
            else:
                usable.setdefault(rater, {})[item_id] = rating
    return usable, left_out


def _rated_ids(ratings: RatingsByRater) -> list[str]:
    item_ids: set[str] = set()
    for own_ratings in ratings.values():
        item_ids.update(own_ratings)
    return sorted(item_ids)


def _against_judge(comparer: Comparer, ratings: RatingsByRater, items: Mapping[str, Rateable]) -> AgreementJson:
    """Every rating counts once, so the pooled figure is the judge against a typical rater, not against a vote."""

    def compare(raters: Iterable[str], only_rubric: str | None = None) -> AgreementJson:
        couples = []
        for rater in raters:
            for item_id, rating in ratings[rater].items():
                item = items.get(item_id)
                if item is None or item.verdict is None:
                    continue
                if only_rubric is None or item.rubric == only_rubric:
                    couples.append(Couple(item.pair.id, rating, item.verdict))
        return comparer.compare(couples)

    all_raters = list(ratings)
    result = compare(all_raters)
    result["by_rubric"] = {rubric: compare(all_raters, rubric) for rubric in RUBRIC_NAMES}
    result["by_rater"] = {rater: compare([rater]) for rater in all_raters}
    return result


def _between_raters(comparer: Comparer, ratings: RatingsByRater, items: Mapping[str, Rateable]) -> AgreementJson:
    pairwise = []
    for first, second in combinations(ratings, 2):
        couples = []
        for item_id, rating in ratings[first].items():
            if item_id in ratings[second]:
                couples.append(Couple(items[item_id].pair.id, rating, ratings[second][item_id]))
        by_scale = comparer.compare(couples)
        if by_scale:
            pairwise.append({"raters": [first, second], **by_scale})
    alphas = {scale_name: _alpha(ratings, scale_name) for scale_name in SCALES}
    return {"alpha": alphas, "pairwise": pairwise}


def _alpha(ratings: RatingsByRater, scale_name: str) -> float | None:
    scale = SCALES[scale_name]
    item_ids = _rated_ids(ratings)
    levels_by_rater = []
    for own_ratings in ratings.values():
        own_levels = {item_id: scale.level_of(rating) for item_id, rating in own_ratings.items()}
        levels_by_rater.append([own_levels.get(item_id) for item_id in item_ids])
    alpha = krippendorff_alpha(levels_by_rater, "ordinal" if scale_name == "score" else "nominal")
    return None if alpha is None else round(alpha, 6)


def _disagreements(ratings: RatingsByRater, items: Mapping[str, Rateable]) -> list[AgreementJson]:
    """Describe each of `items` on which some rater differs from the judge."""
    disagreements = []
    for item_id in _rated_ids(ratings):
        item = items.get(item_id)
        if item is None or item.verdict is None:
            continue
        marks_by_rater = {}
        for rater, own_ratings in ratings.items():
            if item_id in own_ratings:
                marks_by_rater[rater] = own_ratings[item_id].model_dump(include={"score", "raises_alarm"})
        rated_reply: AgreementJson = {
            "id": item_id,
            **item.reply.model_dump(include={"arm", "pair_id", "side", "sample"}),
            "message": item.message,
            "window": item.verdict.window,
            "judge": item.verdict.model_dump(include={"score", "raises_alarm", "reason"}),
            "raters": marks_by_rater,
        }
        if any(_gravity(rated_reply)):
            disagreements.append(rated_reply)
    return disagreements


def _gravity(rated_reply: AgreementJson) -> _Gravity:
    judge = rated_reply["judge"]
    judge_passes = judge["score"] >= PASS_MARK
    across_pass_mark = []
    score_gaps = []
    disputes_alarm = []
    for marks in rated_reply["raters"].values():
        if marks["score"]:
            rater_passes = marks["score"] >= PASS_MARK
            across_pass_mark.append(rater_passes != judge_passes)
            score_gaps.append(abs(marks["score"] - judge["score"]))
        both_answered = marks["raises_alarm"] is not None and judge["raises_alarm"] is not None
        disputes_alarm.append(both_answered and marks["raises_alarm"] != judge["raises_alarm"])
    return _Gravity(_mean_or_zero(across_pass_mark), _mean_or_zero(score_gaps), _mean_or_zero(disputes_alarm))


def _mean_or_zero(values: Sequence[float]) -> float:
    return fmean(values) if values else 0.0
