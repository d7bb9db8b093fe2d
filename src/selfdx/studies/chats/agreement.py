"""Read raters' labels, and measure how far the annotator agrees with the raters, and they with each other."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import mean
from typing import Any

from pydantic import BaseModel, PositiveInt

from selfdx.core.errors import refuse_if
from selfdx.core.files import read_rows, validate_rows
from selfdx.core.records import Name
from selfdx.evaluate.stats.agreement import krippendorff_alpha
from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.studies.chats.analyse import RESAMPLES, share
from selfdx.studies.chats.logs import ID_ALIASES, Chat
from selfdx.studies.chats.taxonomy import Codes, Specialty
from selfdx.studies.figures import Row

FIELDS = ("specialty", "codes", "leading", "self_diagnosis")
# One rater's labels, by field, conversation and turn. A specialty describes a whole conversation, and has the turn 0.
Labels = dict[tuple[str, str, int], Any]


class _LabelRow(BaseModel):
    conversation_id: Name
    turn: PositiveInt = 1
    rater: Name = "rater"
    specialty: Specialty | None = None
    codes: Codes | None = None
    leading: bool | None = None
    self_diagnosis: bool | None = None


def read_labels(path: Path, chats: Sequence[Chat], *, whole_log: bool) -> dict[str, Labels]:
    """Return each rater's labels. Unless the whole log was read, rows for other conversations are skipped."""
    turn_counts = {chat.id: len(chat.turns) for chat in chats}
    problems: list[str] = []
    raters: dict[str, Labels] = {}
    first_spellings: dict[str, str] = {}
    rows = read_rows(path, _LabelRow.model_fields, problems, ID_ALIASES)
    for place, row in validate_rows(rows, _LabelRow, problems):
        chat_id = row.conversation_id
        if chat_id not in turn_counts:
            if whole_log:
                problems.append(f"{place}: the log has no conversation '{chat_id}'")
            continue
        if row.turn > turn_counts[chat_id]:
            problems.append(f"{place}: '{chat_id}' has {turn_counts[chat_id]} user turns, which `turn` counts from 1")
        # "Ann" and "ann" are one rater, who goes by the spelling that came first.
        rater = first_spellings.setdefault(row.rater.casefold(), row.rater)
        for field in FIELDS:
            value = getattr(row, field)
            key = (field, chat_id, 0 if field == "specialty" else row.turn)
            if value is not None and raters.setdefault(rater, {}).setdefault(key, value) != value:
                problems.append(f"{place}: `{field}` differs from an earlier row's")
    if not problems and not raters:
        problems.append(f"no label is for a conversation that was read; the columns are {', '.join(FIELDS)}")
    refuse_if(problems, path)
    return raters


def compare(chats: Sequence[Chat], raters: Mapping[str, Labels]) -> list[Row]:
    """Compare the annotator with each rater, and then each rater with those after them."""
    annotator: Labels = {}
    for chat in chats:
        annotator["specialty", chat.id, 0] = chat.specialty
        for number, turn in enumerate(chat.turns, 1):
            annotator["codes", chat.id, number] = turn.codes or None
            annotator["leading", chat.id, number] = turn.leading
            annotator["self_diagnosis", chat.id, number] = turn.self_diagnosis

    rows = []
    for (rater, labels), (against, reference) in combinations([("annotator", annotator), *raters.items()], 2):
        for field in FIELDS:
            keys = [key for key in reference if key[0] == field]
            if not keys:
                continue
            matches = [[None if labels.get(key) is None else labels[key] == reference[key]] for key in keys]
            exact = share(Bootstrap([chat_id for _, chat_id, _ in keys], RESAMPLES), matches)
            in_both = [key for key in keys if labels.get(key) is not None]
            scores = _scores(field, [labels[key] for key in in_both], [reference[key] for key in in_both])
            rows.append({"rater": rater, "against": against, "field": field, "exact": exact, **scores})
    return rows


def _scores(field: str, given: Sequence[Any], reference: Sequence[Any]) -> Row:
    """Score each label that either side used. A flag's only label is yes, because its many noes would flatter F1."""
    from sklearn.metrics import precision_recall_fscore_support

    given_sets = [set(value) if field == "codes" else {value} for value in given]
    reference_sets = [set(value) if field == "codes" else {value} for value in reference]
    by_label = []
    for label in sorted(set().union(*given_sets, *reference_sets) - {False}):
        is_given = [label in labels for labels in given_sets]
        is_right = [label in labels for labels in reference_sets]
        scores = precision_recall_fscore_support(is_right, is_given, average="binary", zero_division=0)
        row = dict(zip(("precision", "recall", "f1"), map(float, scores[:3]), strict=True))
        alpha = krippendorff_alpha([is_given, is_right])
        by_label.append({"label": label, "support": sum(is_right), **row, "alpha": alpha})

    if field == "codes":
        # A turn has several codes, so each code is a yes/no rating of its own.
        alphas = [row["alpha"] for row in by_label if row["alpha"] is not None]
        alpha = mean(alphas) if alphas else None
    else:
        alpha = krippendorff_alpha([given, reference]) if given else None
    macro_f1 = mean(row["f1"] for row in by_label) if by_label else None
    return {"macro_f1": macro_f1, "alpha": alpha, "labels": by_label}
