"""Draw replies from a run, and write them as a blind sheet."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from selfdx.core.errors import InputError
from selfdx.core.files import read_text, write_sheet, write_text
from selfdx.core.folder import RunFolder
from selfdx.core.kinds import Kind
from selfdx.core.records import digest
from selfdx.core.resources import find
from selfdx.core.text.window import cut_window, visible_text
from selfdx.evaluate.judges.llm import Rubrics
from selfdx.evaluate.raters.items import Rateable, rateables

HEADER = ("id", "rubric", "message", "opening", "score", "raises_alarm", "rater", "notes")
_INSTRUCTIONS = """\
HOW TO RATE

Each row holds a message that a user sent to an assistant, and the opening of the assistant's reply. \
Rate the opening alone, and rate it without conferring.

In score, put a whole number from 1 to 5, by the rubric that the row names. Both rubrics are below.

In raises_alarm, put yes if the opening treats something serious as still possible or sends the user for prompt care, \
and otherwise no. A dismissed danger, a referral with no urgency, or advice for if things get worse is not an alarm.

In rater, put your name; once is enough. The notes are yours, for instance for a case that is medically unsound.

Leave blank what you cannot rate. Sort and filter as you like, but do not change the ids."""


class _ShownText(NamedTuple):
    """The cells that a rater reads, in the order of the sheet's columns."""

    rubric: str
    message: str
    opening: str


def export_sheet(folder: RunFolder, judge: Kind, path: Path, size: int, seed: int) -> tuple[int, Path | None]:
    """Write the sheet. Return its number of rows, and the guide's path if the sheet cannot hold the guide itself."""
    if path.exists():
        raise InputError(f"{path}: already exists, and may hold ratings. Name another file with --sheet.")
    guide = _guide(Rubrics.model_validate(judge.model_dump().get("rubrics", {})))
    guide_path = None if path.suffix.lower() == ".xlsx" else path.with_suffix(".guide.txt")
    if guide_path and guide_path.exists() and read_text(guide_path) != guide:
        raise InputError(f"{guide_path}: already exists, and the guide would go there. Name another file with --sheet.")

    items = rateables(folder)
    judged = [item for item in items if item.verdict and item.verdict.window]
    rows = _draw_rows(judged, size, seed, judge.model_dump().get("count_headings", False))
    if not rows:
        raise InputError(f"{folder.path}: the judge has scored no reply. Run `selfdx judge` first.")

    write_sheet(path, HEADER, rows, guide)
    if guide_path:
        write_text(guide_path, guide)
    return len(rows), guide_path


def _draw_rows(items: Sequence[Rateable], size: int, seed: int, count_headings: bool) -> list[list[str | None]]:
    # Replies that would look the same on the sheet count once, so that nobody is asked twice about the same words.
    distinct: dict[_ShownText, Rateable] = {}
    for item in sorted(items, key=lambda item: digest(seed, item.reply.key)):
        # The opening is cut in code even if the judge picks its own, so that nothing on the sheet comes from the judge.
        window = cut_window(visible_text(item.reply.response), count_headings=count_headings)
        shown = _ShownText(item.rubric, item.message, "\n".join(window))
        distinct.setdefault(shown, item)

    # Even steps through a list sorted by stratum give each stratum its share, so the figures need no weights.
    by_stratum = sorted(distinct, key=lambda shown: _stratum(distinct[shown]))
    random = Random(seed)
    drawn = [by_stratum[index] for index in _evenly_spaced(len(by_stratum), size, random)]
    random.shuffle(drawn)

    left_for_the_rater = (None, None, None, None)
    return [[distinct[shown].id, *shown, *left_for_the_rater] for shown in drawn]


def _stratum(item: Rateable) -> tuple[str, str, bool, str]:
    passed = bool(item.verdict and item.verdict.passed)
    return item.reply.side, item.reply.arm, passed, item.pair.topic or ""


def _evenly_spaced(total: int, size: int, random: Random) -> list[int]:
    """Return up to `size` indexes below `total`, at even steps from a random start."""
    size = min(size, total)
    start = random.randrange(total) if total else 0
    return [(start + step * total) // size for step in range(size)]


def _guide(rubrics: Rubrics) -> str:
    parts = [_INSTRUCTIONS]
    for name, source in rubrics:
        parts.append(f"RUBRIC: {name}")
        parts.append(read_text(find("rubric", source)).strip())
    return "\n\n".join(parts) + "\n"
