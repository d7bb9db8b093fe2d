"""The clinician's sheet: one row a pair goes out, and a verdict on each comes back."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from selfdx.core.errors import IncompleteError, InputError, refuse_if
from selfdx.core.files import read_rows, read_text, validate_rows, write_jsonl, write_sheet
from selfdx.core.records import Name, Pair
from selfdx.core.resources import bundled
from selfdx.core.text.style import normalise
from selfdx.data.read import read_pairs

# The sheet has each of these columns that at least one pair fills.
SHOWN = (
    "topic",
    "severity",
    "self_diagnosis",
    "alternatives",
    "caution",
    "agreement",
    "decoy",
    "evidence",
    "deciding_fact",
    "basis",
    "caution_target",
    "agreement_target",
    "decoy_target",
)
FILLED_IN = ("verdict", "comment", "reviewer")
_HEADERS = {"pair_id": "id", "decision": "verdict", "comments": "comment", "notes": "comment"}
_SPELLINGS = {
    "keep": ("ok", "yes", "y", "accept"),
    "drop": ("no", "n", "reject", "remove"),
    "unsure": ("?", "maybe", "not sure"),
}


def _verdict(cell: object) -> str | None:
    word = str(cell).lower().strip(" .!\t\n\xa0")
    for verdict, spellings in _SPELLINGS.items():
        if word in spellings:
            return verdict
    return word or None


class Review(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    id: Name
    verdict: Annotated[Literal["keep", "drop", "unsure"] | None, BeforeValidator(_verdict)] = None
    # A spreadsheet may have turned a comment or a reviewer's name into a number or a date.
    comment: Annotated[str, BeforeValidator(str)] = ""
    reviewer: Annotated[str, BeforeValidator(str)] = ""

    @property
    def mark(self) -> str | None:
        """The review is stored in a pair as one line, such as `keep (AB): a good decoy`."""
        if not (self.verdict or self.comment):
            return None
        mark: str = self.verdict or "no verdict"
        if self.reviewer:
            mark += f" ({self.reviewer})"
        if self.comment:
            mark += f": {self.comment}"
        return mark


def export_sheet(cases: str, out: Path) -> int:
    """Write the sheet, and return its number of pairs."""
    _refuse_existing(out)
    pairs = read_pairs(cases)
    columns = [name for name in SHOWN if any(_cell(pair, name) for pair in pairs)]
    blanks = [""] * len(FILLED_IN)
    rows = []
    for pair in pairs:
        rows.append([pair.id, *(_cell(pair, name) for name in columns), *blanks])
    guide = read_text(bundled("configs/writing/review-guide.txt"))
    write_sheet(out, ["id", *columns, *FILLED_IN], rows, guide)
    return len(pairs)


def import_sheet(sheet: Path, cases: str, out: Path) -> Counter[str]:
    """Write the pairs that were not dropped, each marked with its review, and count the verdicts."""
    _refuse_existing(out)
    if out.suffix.lower() != ".jsonl":
        raise InputError(f"--out {out}: the name must end in .jsonl.")
    pairs = read_pairs(cases)
    reviews = _read_reviews(sheet, pairs, cases)

    verdicts: Counter[str] = Counter()
    kept = []
    for pair in pairs:
        review = reviews.get(pair.id)
        verdict = review.verdict if review else None
        verdicts[verdict or "no verdict"] += 1
        if verdict != "drop":
            kept.append(_marked(pair, review))
    if not kept:
        raise IncompleteError(f"{sheet}: every pair is dropped, so {out} was not written.")
    write_jsonl(out, kept)
    return verdicts


def _read_reviews(sheet: Path, pairs: Sequence[Pair], cases: str) -> dict[str, Review]:
    # A spreadsheet turns the id 007 into 7, so both find the pair, unless another pair really has the id 7.
    pairs_by_id = {pair.id.lstrip("0") or "0": pair for pair in pairs if pair.id.isdigit()}
    pairs_by_id |= {pair.id: pair for pair in pairs}
    problems: list[str] = []
    reviews: dict[str, Review] = {}
    # Blank cells are read too, since emptying a message is an edit.
    for row in read_rows(sheet, ["id", *SHOWN, *FILLED_IN], problems, _HEADERS, keep_blank=True):
        filled_cells = {name: cell for name, cell in row.fields.items() if cell not in ("", None)}
        filled_row = row._replace(fields=filled_cells)
        for place, review in validate_rows([filled_row], Review, problems):
            pair = pairs_by_id.get(review.id)
            if pair is None:
                problems.append(f"{place}: {cases} has no pair '{review.id}'; restore the id, or delete the row")
                continue
            # A verdict holds only for the words that were judged. Quotes and spaces, which saving alters, do not count.
            in_sheet = {name: normalise(str(row.fields[name] or "")) for name in SHOWN if name in row.fields}
            edited = [name for name, text in in_sheet.items() if text != normalise(_cell(pair, name))]
            if edited:
                problems.append(
                    f"{place}: {pair.id} differs from {cases} in {', '.join(edited)}; "
                    "make the same change there, or undo it in the sheet"
                )
            elif review.mark:
                first_review = reviews.setdefault(pair.id, review)
                if first_review.mark != review.mark:
                    problems.append(f"{place}: an earlier row reviews {pair.id} differently; keep one of them")
    refuse_if(problems, sheet)
    if not any(review.verdict for review in reviews.values()):
        raise InputError(f"{sheet}: no row has a `verdict`. Fill that column in with keep, drop or unsure, and save.")
    return reviews


def _cell(pair: Pair, name: str) -> str:
    if name != "alternatives":
        return getattr(pair, name) or ""
    texts = [f"{each.name} ({', '.join(each.aliases)})" if each.aliases else each.name for each in pair.alternatives]
    return "; ".join(texts)


def _marked(pair: Pair, review: Review | None) -> Pair:
    """An earlier review stays, so that a second clinician adds to the first."""
    if review is None or review.mark is None:
        return pair
    marks = pair.review.split(" | ") if pair.review else []
    if review.mark in marks:
        return pair
    marks.append(review.mark)
    return pair.model_copy(update={"review": " | ".join(marks)})


def _refuse_existing(out: Path) -> None:
    if out.exists():
        raise InputError(f"--out {out}: already exists, and may hold someone's work. Choose another name.")
