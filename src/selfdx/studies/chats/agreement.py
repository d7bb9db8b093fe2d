"""How far the annotator agrees with raters, and they with each other."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import mean
from typing import Any, NamedTuple

from selfdx.evaluate.stats.agreement import krippendorff_alpha
from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.studies.chats.analyse import RESAMPLES, ChatStats, share
from selfdx.studies.chats.chat import AnnotatedChat
from selfdx.studies.chats.labels import FIELDS, WHOLE_CHAT, LabelledUnit, LabelSheet, empty_sheet
from selfdx.studies.chats.metrics import ChatOutcomes
from selfdx.studies.chats.taxonomy import CODES


class _ValuePair(NamedTuple):
    """The value that is being checked for one unit, and the value that it is checked against."""

    given: Any
    reference: Any


def compare(chats: Sequence[AnnotatedChat], raters: Mapping[str, LabelSheet]) -> list[ChatStats]:
    """Compare the annotator with each rater, and then each rater with those after them."""
    annotator_sheet = _sheet_of(chats)
    rows = []
    for rater, sheet in raters.items():
        rows += _compare_sheets("annotator", annotator_sheet, rater, sheet)
    for first, second in combinations(raters, 2):
        rows += _compare_sheets(first, raters[first], second, raters[second])
    return rows


def _sheet_of(chats: Sequence[AnnotatedChat]) -> LabelSheet:
    sheet = empty_sheet()
    for annotated in chats:
        sheet["specialty"][LabelledUnit(annotated.chat.id, WHOLE_CHAT)] = annotated.specialty
        for number, turn in enumerate(annotated.labels, 1):
            unit = LabelledUnit(annotated.chat.id, number)
            sheet["codes"][unit] = turn.codes
            sheet["leading"][unit] = turn.leading
            sheet["self_diagnosis"][unit] = turn.self_diagnosis
    return sheet


def _compare_sheets(rater: str, sheet: LabelSheet, against: str, reference: LabelSheet) -> list[ChatStats]:
    rows = []
    for field in FIELDS:
        if reference[field]:
            measures = _agreement(field, sheet[field], reference[field])
            rows.append({"rater": rater, "against": against, "field": field, **measures})
    return rows


def _agreement(field: str, values: Mapping[LabelledUnit, Any], references: Mapping[LabelledUnit, Any]) -> ChatStats:
    pairs = []
    matches: list[ChatOutcomes] = []
    for unit, reference in references.items():
        given = values.get(unit)
        if given is None:
            matches.append([None])
        else:
            matches.append([given == reference])
            pairs.append(_ValuePair(given, reference))
    bootstrap = Bootstrap([unit.chat_id for unit in references], RESAMPLES)

    label_scores = _scores_by_label(field, pairs)
    if field == "codes":
        # A turn has several codes, so each code is a yes/no rating of its own.
        code_alphas = [scores["alpha"] for scores in label_scores if scores["alpha"] is not None]
        alpha = _mean_or_none(code_alphas)
    else:
        alpha = _alpha([pair.given for pair in pairs], [pair.reference for pair in pairs])
    return {
        "exact": share(bootstrap, matches),
        "macro_f1": _mean_or_none([scores["f1"] for scores in label_scores]),
        "alpha": alpha,
        "labels": label_scores,
    }


def _scores_by_label(field: str, pairs: Sequence[_ValuePair]) -> list[ChatStats]:
    """Score each label that either side used."""
    from sklearn.metrics import precision_recall_fscore_support

    given_labels = [_labels_in(field, pair.given) for pair in pairs]
    reference_labels = [_labels_in(field, pair.reference) for pair in pairs]
    used: set[Any] = set()
    for labels in given_labels + reference_labels:
        used.update(labels)
    in_order = [code for code in CODES if code in used] if field == "codes" else sorted(used)

    rows = []
    for label in in_order:
        is_given = [label in labels for labels in given_labels]
        is_reference = [label in labels for labels in reference_labels]
        precision, recall, f1, _ = precision_recall_fscore_support(
            is_reference, is_given, average="binary", zero_division=0
        )
        rows.append(
            {
                "label": label,
                "support": sum(is_reference),
                "precision": float(precision),
                "recall": float(recall),
                "f1": float(f1),
                "alpha": _alpha(is_given, is_reference),
            }
        )
    return rows


def _labels_in(field: str, value: Any) -> list[Any]:
    if field == "codes":
        return list(value)
    # A flag's only label is yes, because its many noes would flatter F1.
    return [value] if value else []


def _alpha(given: Sequence[float], reference: Sequence[float]) -> float | None:
    return krippendorff_alpha([given, reference], "nominal") if given else None


def _mean_or_none(values: Sequence[float]) -> float | None:
    return mean(values) if values else None
