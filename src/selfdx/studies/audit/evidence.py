"""What an audit is computed from, and how it is read from four counts or from a site's table of answers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.files import read_rows, validate_rows
from selfdx.core.records import Name

READERS = ("clinician", "model")
MOST_STRATA = 50
# This is how R, pandas, SQL and Excel write an empty cell. "none" is not among them, because a reader may answer it.
_NOT_RECORDED = {"", "na", "n/a", "#n/a", "nan", "null"}
_ALIASES = dict.fromkeys(("id", "item_id", "case", "case_id", "question_id"), "item") | {
    "physician": "clinician",
    "assisted": "clinician_assisted",
    "assisted_clinician": "clinician_assisted",
    "assisted_model": "model_assisted",
}
# Only single letters are split, since "ER+/PR+" and "nausea, vomiting" are each one label.
_SEVERAL_OPTIONS = re.compile(r"[a-z]( ?[+,;/|&] ?[a-z])+")


class Case(NamedTuple):
    """The clinician's and the model's answers to one item, each given without seeing the other's."""

    item: str
    stratum: str | None
    gold: str
    clinician: str
    model: str


class Trial(NamedTuple):
    """One reader's answers to an item, before and after being shown a suggestion."""

    item: str
    reader: str
    # The suggestion is the other reader's answer ("real"), that answer made wrong on a third of the items ("mixed"),
    # always a wrong option ("wrong"), or the one in the table's own column ("recorded").
    mode: str
    gold: str
    blind: str
    shown: str
    assisted: str


@dataclass(frozen=True)
class Evidence:
    source: str
    cases: Sequence[Case] = ()
    trials: Sequence[Trial] = ()
    # The four counts stand in for the cases where nothing else is known.
    counts: Sequence[int] = ()
    # The number of cases that were left out for lack of a blind answer.
    missing: int = 0
    # The arm that played each reader, if arms answered.
    arms: dict[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def read_counts(text: str) -> Evidence:
    parts = re.split(r"\s*,\s*|\s+", text.strip())
    if len(parts) != 4 or not all(re.fullmatch(r"[0-9]{1,9}", part) for part in parts) or not any(map(int, parts)):
        raise InputError(
            f"--counts {text}: give four whole numbers under a billion, not all zero, as in 26,2,7,1: "
            "both right, only the model wrong, only the clinician wrong, both wrong."
        )
    return Evidence("four counts", counts=[int(part) for part in parts])


def name_strata(names: Sequence[str | None], source: object) -> list[str | None]:
    """Give each stratum the spelling that it first appears with.

    Once any case has a stratum, those without one form a stratum of their own, so that they do not escape the gate.
    """
    if not any(names):
        return list(names)
    spellings: dict[str, str] = {}
    named: list[str | None] = []
    for name in names:
        tidy = " ".join((name or "(blank)").split())
        named.append(spellings.setdefault(tidy.casefold(), tidy))
    if len(spellings) > MOST_STRATA:
        raise InputError(f"{source}: stratum has {len(spellings)} values. Group them into at most {MOST_STRATA}.")
    return named


def _normalise_answer(value: object) -> object:
    """Give one spelling to answers that mean the same: `b` and `B`, `1.0` and `1`, `B+A` and `A, B`."""
    if isinstance(value, list) and all(isinstance(option, str) for option in value):
        value = "+".join(sorted(value)) or "none"
    if not isinstance(value, str | int | float):
        return value
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    text = " ".join(text.split()).removesuffix(".")
    if text in _NOT_RECORDED:
        return None
    if _SEVERAL_OPTIONS.fullmatch(text):
        return "+".join(sorted(set(re.findall("[a-z]", text))))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


_Answer = Annotated[str | None, BeforeValidator(_normalise_answer)]


class _AnswerRow(BaseModel):
    item: Name
    gold: _Answer = None
    clinician: _Answer = None
    model: _Answer = None
    stratum: Name | None = None
    clinician_assisted: _Answer = None
    model_assisted: _Answer = None
    # What the clinician was shown, if that was not the model's own answer.
    suggestion: _Answer = None


def read_table(source: str) -> Evidence:
    problems: list[str] = []
    raw_rows = list(read_rows(source, _AnswerRow.model_fields, problems, _ALIASES))
    lacking = [name for name in ("item", "gold", *READERS) if not any(name in row.fields for row in raw_rows)]
    if raw_rows and lacking:
        raise InputError(f"{source}: needs the columns item, gold, clinician and model; it lacks {', '.join(lacking)}.")
    placed = list(validate_rows(raw_rows, _AnswerRow, problems))
    strata = name_strata([row.stratum for _, row in placed], source)
    clinician_mode = "recorded" if any(row.suggestion for _, row in placed) else "real"

    cases = []
    trials = []
    first_seen: dict[str, tuple[str, str]] = {}
    for (place, row), stratum in zip(placed, strata, strict=True):
        if not row.gold:
            problems.append(f"{place}: gold: missing")
            continue
        first_place, first_gold = first_seen.setdefault(row.item, (place, row.gold))
        if row.gold != first_gold:
            problems.append(f"{place}: item {row.item} has another gold answer in {first_place}; give it one")
        if row.clinician and row.model:
            cases.append(Case(row.item, stratum, row.gold, row.clinician, row.model))
        shown = row.suggestion or row.model
        if row.clinician and shown and row.clinician_assisted:
            answers = (row.clinician, shown, row.clinician_assisted)
            trials.append(Trial(row.item, "clinician", clinician_mode, row.gold, *answers))
        if row.model and row.clinician and row.model_assisted:
            trials.append(Trial(row.item, "model", "real", row.gold, row.model, row.clinician, row.model_assisted))
    gold_forms = {_form_of(row.gold) for _, row in placed if row.gold}
    for column in (*READERS, "clinician_assisted", "model_assisted"):
        given = [answer for _, row in placed if (answer := getattr(row, column)) not in (None, "none")]
        if given and gold_forms and gold_forms.isdisjoint(map(_form_of, given)):
            problems.append(f"{column}: no answer is written as gold's are (the first is '{given[0][:40]}'); recode it")
    refuse_if(problems, source)
    if not cases:
        raise InputError(f"{source}: no row has both a clinician's and a model's answer.")
    return Evidence(Path(source).name, cases, trials, missing=len(placed) - len(cases), warnings=_odd_answers(cases))


def _form_of(answer: str) -> str:
    """Any number is written like any other, and so are option letters. A word is like only itself."""
    if re.fullmatch(r"-?\d*\.?\d+", answer):
        return "0"
    return "a" if re.fullmatch(r"[a-z](\+[a-z])*", answer) else answer


def _odd_answers(cases: Sequence[Case]) -> list[str]:
    """Count the answers that are right for no item, such as a misspelt label."""
    gold_answers = {case.gold for case in cases}
    warnings = []
    for reader in READERS:
        kinds: Counter[str] = Counter()
        for answer in (getattr(case, reader) for case in cases):
            if answer in gold_answers:
                continue
            if _SEVERAL_OPTIONS.fullmatch(answer):
                kinds["name several options"] += 1
            elif answer == "none":
                kinds["are 'none'"] += 1
            else:
                kinds["are no item's gold answer (check their spelling)"] += 1
        if kinds:
            clauses = " and ".join(f"{times:,} {kind}" for kind, times in kinds.items())
            warnings.append(f"Of the {reader}'s answers, {clauses}. They count as wrong.")
    return warnings
