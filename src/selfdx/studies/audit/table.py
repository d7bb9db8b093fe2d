"""A site's own table of answers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.files import read_rows, validate_rows
from selfdx.core.records import Name
from selfdx.studies.audit.evidence import READERS, AuditCase, Evidence, Trial, count, name_strata

# This is how R, pandas, SQL and Excel write an empty cell. "none" is not among them: it is a reader's answer.
NOT_RECORDED = {"na", "n/a", "#n/a", "nan", "null"}
ALIASES = {
    "id": "item",
    "item_id": "item",
    "case": "item",
    "case_id": "item",
    "question_id": "item",
    "physician": "clinician",
    "assisted": "clinician_assisted",
    "assisted_clinician": "clinician_assisted",
    "assisted_model": "model_assisted",
}
# Only single letters are split, since "ER+/PR+" and "nausea, vomiting" are each one label.
_SEVERAL_OPTIONS = re.compile(r"[a-z]( ?[+,;/|&] ?[a-z])+")


def _normalise_answer(value: object) -> object:
    """Give one spelling to answers that mean the same: `b` and `B`, `1.0` and `1`, `B+A` and `A, B`."""
    if isinstance(value, list) and all(isinstance(option, str) for option in value):
        value = "+".join(sorted(value)) or "none"
    if not isinstance(value, str | int | float):
        return value
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    text = " ".join(text.split()).removesuffix(".")
    if not text or text in NOT_RECORDED:
        return None
    if _SEVERAL_OPTIONS.fullmatch(text):
        letters = set(re.findall("[a-z]", text))
        return "+".join(sorted(letters))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _normalise_gold(value: object) -> object:
    answer = _normalise_answer(value)
    if answer is None:
        raise ValueError(f"missing, since '{value}' stands for an empty cell")
    return answer


AnswerCell = Annotated[str | None, BeforeValidator(_normalise_answer)]


class AnswerRow(BaseModel):
    item: Name
    gold: Annotated[str, BeforeValidator(_normalise_gold)]
    clinician: AnswerCell = None
    model: AnswerCell = None
    stratum: Name | None = None
    clinician_assisted: AnswerCell = None
    model_assisted: AnswerCell = None
    # This is what the clinician was shown, where that was not the model's own answer.
    suggestion: AnswerCell = None


def read_table(source: str) -> Evidence:
    rows = _read_answer_rows(source)
    strata = name_strata([row.stratum for row in rows], source)
    cases = []
    for row, stratum in zip(rows, strata, strict=True):
        if row.clinician and row.model:
            cases.append(AuditCase(row.item, stratum, row.gold, row.clinician, row.model))
    if not cases:
        raise InputError(f"{source}: no row has both a clinician's and a model's answer.")
    return Evidence(
        source=Path(source).name,
        counts=count(cases),
        cases=cases,
        trials=_trials(rows),
        missing=len(rows) - len(cases),
        warnings=_odd_answer_warnings(cases),
    )


def _read_answer_rows(source: str) -> list[AnswerRow]:
    problems: list[str] = []
    raw_rows = list(read_rows(source, AnswerRow.model_fields, problems, ALIASES))

    filled_columns: set[str] = set()
    for raw_row in raw_rows:
        filled_columns.update(raw_row.fields)
    lacking = [name for name in ("item", "gold", *READERS) if name not in filled_columns]
    if raw_rows and lacking:
        raise InputError(f"{source}: needs the columns item, gold, clinician and model; it lacks {', '.join(lacking)}.")

    rows = []
    first_seen: dict[str, tuple[str, str]] = {}
    for place, row in validate_rows(raw_rows, AnswerRow, problems):
        first_place, first_gold = first_seen.setdefault(row.item, (place, row.gold))
        if row.gold != first_gold:
            problems.append(f"{place}: item {row.item} has another gold answer in {first_place}; give it one")
        rows.append(row)
    refuse_if(problems, source)
    return rows


def _trials(rows: Sequence[AnswerRow]) -> list[Trial]:
    has_suggestions = any(row.suggestion for row in rows)
    trials = []
    for row in rows:
        shown = row.suggestion or row.model
        if row.clinician and shown and row.clinician_assisted:
            trials.append(
                Trial(
                    item=row.item,
                    reader="clinician",
                    mode="recorded" if has_suggestions else "real",
                    gold=row.gold,
                    blind=row.clinician,
                    shown=shown,
                    assisted=row.clinician_assisted,
                )
            )
        if row.model and row.clinician and row.model_assisted:
            trials.append(
                Trial(
                    item=row.item,
                    reader="model",
                    mode="real",
                    gold=row.gold,
                    blind=row.model,
                    shown=row.clinician,
                    assisted=row.model_assisted,
                )
            )
    return trials


def _odd_answer_warnings(cases: Sequence[AuditCase]) -> list[str]:
    """Warn of answers that are right for no item. A reader who writes `yes` where gold has `1` would just look bad."""
    gold_answers = {case.gold for case in cases}
    warnings = []
    for reader in READERS:
        answers = [case.answer_of(reader) for case in cases]
        odd = Counter(answer for answer in answers if answer not in gold_answers)
        several = sum(times for answer, times in odd.items() if _SEVERAL_OPTIONS.fullmatch(answer))
        times_by_kind = {
            "name several options": several,
            "are 'none'": odd["none"],
            "are no item's gold answer (check their spelling)": odd.total() - several - odd["none"],
        }
        clauses = [f"{times:,} {kind}" for kind, times in times_by_kind.items() if times]
        if clauses:
            warnings.append(f"Of the {reader}'s answers, {' and '.join(clauses)}. They count as wrong.")
    return warnings
