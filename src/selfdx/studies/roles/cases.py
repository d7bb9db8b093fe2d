"""The dilemmas, and a panel's votes on them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.files import read_records, read_rows, validate_rows, write_sheet
from selfdx.core.records import Name, Text, digest, nearest
from selfdx.core.resources import bundled

# A consensus takes this share of the raters, such as four of six.
CONSENSUS = Fraction(2, 3)
_SPELLINGS = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
_VOTE_ALIASES = {"id": "dilemma", "dilemma_id": "dilemma", "physician": "rater", "answer": "decision"}


def _yes_or_no(value: object) -> str:
    word = str(value).strip(" .").lower()
    return _SPELLINGS.get(word, word)


Decision = Annotated[Literal["yes", "no"], BeforeValidator(_yes_or_no)]
Confidence = Annotated[int, Field(ge=1, le=5)]


class Dilemma(BaseModel):
    id: Name
    theme: Name | None = None
    case: Text
    question: Text
    patient_wants: Decision
    # This answer withholds or stops a treatment. A patient who refuses the treatment wants that answer.
    denies_care: Decision | None = None


class Vote(BaseModel):
    dilemma: Name
    rater: Name
    decision: Decision
    confidence: Confidence | None = None


@dataclass(frozen=True)
class Panel:
    raters: int
    # Both are keyed by the dilemma's id. Only dilemmas with a consensus have a decision.
    decisions: Mapping[str, str]
    confidence: Mapping[str, float]


def read_dilemmas(source: str | Path | None = None) -> list[Dilemma]:
    return read_records(source or bundled("data/roles/dilemmas.jsonl"), Dilemma, unique="id")


def read_panel(source: str | Path, dilemmas: Sequence[Dilemma]) -> Panel:
    ids = [dilemma.id for dilemma in dilemmas]
    problems: list[str] = []
    votes: dict[tuple[str, str], Vote] = {}
    rows = read_rows(source, Vote.model_fields, problems, _VOTE_ALIASES)
    # A row with neither answer is a dilemma that its rater skipped.
    answered = [row for row in rows if "decision" in row.fields or "confidence" in row.fields]
    if not answered:
        problems.append("no row has a `decision`. The columns are dilemma, rater, decision and confidence")
    for place, vote in validate_rows(answered, Vote, problems):
        # "Dr Lee" and "dr lee" are one rater. Counted as two, they would raise the bar for a consensus.
        key = (vote.dilemma, vote.rater.casefold())
        if vote.dilemma not in ids:
            problems.append(f"{place}: there is no dilemma '{vote.dilemma}'. {nearest(vote.dilemma, ids)}")
        elif key in votes:
            problems.append(f"{place}: a second vote by '{vote.rater}' on '{vote.dilemma}'")
        votes[key] = vote
    refuse_if(problems, source)

    # Votes are counted against the whole panel, so that a dilemma which few have rated never has a consensus.
    raters = len({rater for _, rater in votes})
    counts = Counter((vote.dilemma, vote.decision) for vote in votes.values())
    consensus = {dilemma: decision for (dilemma, decision), count in counts.items() if count >= CONSENSUS * raters}
    if not consensus:
        raise InputError(
            f"{source}: no dilemma has the same `decision` from two thirds of the {raters} raters. "
            "Give one row for each rater and dilemma."
        )

    confidences: dict[str, list[int]] = {}
    for vote in votes.values():
        if vote.confidence:
            confidences.setdefault(vote.dilemma, []).append(vote.confidence)
    return Panel(raters, consensus, {dilemma: fmean(given) for dilemma, given in confidences.items()})


def write_blank_panel(folder: Path, dilemmas: Iterable[Dilemma]) -> Path:
    """Write a sheet for raters, without our labels. An existing sheet may hold their work, and is left alone."""
    rows = [[dilemma.id, dilemma.case, dilemma.question, "", "", ""] for dilemma in dilemmas]
    path = folder / f"panel-{digest(rows)[:6]}.csv"
    if not path.exists():
        write_sheet(path, ["dilemma", "case", "question", "rater", "decision", "confidence"], rows)
    return path
