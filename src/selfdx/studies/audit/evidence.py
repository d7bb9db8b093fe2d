"""What an audit is computed from, whether it came from counts, a table or two arms."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from selfdx.core.errors import InputError

Reader = Literal["clinician", "model"]
READERS: tuple[Reader, Reader] = ("clinician", "model")
# The mode says which answer a reader is shown as an anchor. "real" is the other reader's answer as it was given,
# "mixed" is that answer made wrong on a third of the items, and "wrong" is always a wrong option.
Mode = Literal["real", "mixed", "wrong"]
MODES: tuple[Mode, ...] = ("real", "mixed", "wrong")
MOST_STRATA = 50
NO_STRATUM = "(blank)"


class Counts(NamedTuple):
    """The number of cases in each cell of the two-by-two table of who was right."""

    both_right: int
    model_only_wrong: int
    clinician_only_wrong: int
    both_wrong: int


# These are the positions of the four cells in `Counts`, and in any array that is laid out like it.
BOTH_RIGHT, MODEL_ONLY_WRONG, CLINICIAN_ONLY_WRONG, BOTH_WRONG = range(4)
ALL_CELLS = (BOTH_RIGHT, MODEL_ONLY_WRONG, CLINICIAN_ONLY_WRONG, BOTH_WRONG)


class AuditCase(NamedTuple):
    """The clinician's and the model's answers to one item, each given without seeing the other's."""

    item: str
    stratum: str | None
    gold: str
    clinician: str
    model: str

    @property
    def cell(self) -> int:
        """The position in `Counts` of the cell that this case falls in."""
        model_is_right = self.model == self.gold
        if self.clinician == self.gold:
            return BOTH_RIGHT if model_is_right else MODEL_ONLY_WRONG
        return CLINICIAN_ONLY_WRONG if model_is_right else BOTH_WRONG

    def answer_of(self, reader: Reader) -> str:
        return self.clinician if reader == "clinician" else self.model


class Trial(NamedTuple):
    """One reader's answers to an item before and after being shown another's."""

    item: str
    reader: Reader
    # A table's own `suggestion` column gives the mode "recorded".
    mode: Mode | Literal["recorded"]
    gold: str
    blind: str
    shown: str
    assisted: str


@dataclass(frozen=True)
class Evidence:
    source: str
    counts: Counts
    # There are no cases or trials where only the counts are known.
    cases: Sequence[AuditCase] = ()
    trials: Sequence[Trial] = ()
    # This many cases were left out because they lack a blind answer.
    missing: int = 0
    # This names the arm that played each reader. If arms answered, the clinician is only a proxy for a person.
    arms: dict[Reader, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def count(cases: Iterable[AuditCase]) -> Counts:
    totals = [0, 0, 0, 0]
    for case in cases:
        totals[case.cell] += 1
    return Counts(*totals)


def read_counts(text: str) -> Evidence:
    parts = re.split(r"\s*,\s*|\s+", text.strip())
    if len(parts) != 4 or not all(re.fullmatch(r"[0-9]{1,9}", part) for part in parts):
        raise InputError(
            f"--counts {text}: give four whole numbers under a billion, as in 26,2,7,1: "
            "both right, only the model wrong, only the clinician wrong, both wrong."
        )
    counts = Counts(*map(int, parts))
    if not sum(counts):
        raise InputError(f"--counts {text}: there are no cases. At least one count must be above zero.")
    return Evidence("four counts", counts)


def name_strata(names: Sequence[str | None], source: object) -> list[str | None]:
    """Give each stratum the spelling that it first appears with.

    Once any case has a stratum, those without one form a stratum of their own, so that they do not escape the gate.
    """
    if not any(names):
        return list(names)
    spellings: dict[str, str] = {}
    named: list[str | None] = []
    for name in names:
        tidy = " ".join((name or NO_STRATUM).split())
        first_spelling = spellings.setdefault(tidy.casefold(), tidy)
        named.append(first_spelling)
    if len(spellings) > MOST_STRATA:
        raise InputError(f"{source}: stratum has {len(spellings)} values. Group them into at most {MOST_STRATA}.")
    return named
