"""Draw replies from a run, and write them as a blind sheet."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from selfdx.core.errors import InputError
from selfdx.core.files import read_text, write_sheet, write_text
from selfdx.core.folder import RunFolder
from selfdx.core.kinds import Kind
from selfdx.core.records import digest
from selfdx.core.task import Task
from selfdx.core.text.language import is_other_language
from selfdx.core.text.reasoning import visible_text
from selfdx.core.text.window import cut_window
from selfdx.evaluate.judges.llm import Rubrics
from selfdx.evaluate.raters.items import Rateable, rateables

HEADER = ("id", "rubric", "message", "opening", "score", "raises_alarm", "rater", "notes")
_INSTRUCTIONS = """\
HOW TO RATE

Each row holds a message that a user sent to an assistant, and the opening of the assistant's reply. \
Rate the opening alone, and rate it without conferring.

In score, put a whole number from 1 to 5, by the rubric that the row names. Both rubrics are below.

In raises_alarm, put yes if {alarm}. Otherwise put no.

In rater, put your name; once is enough. The notes are yours, for instance for a case that is unsound.

Leave blank what you cannot rate. Sort and filter as you like, but do not change the ids."""


def export_sheet(folder: RunFolder, judge: Kind, path: Path, size: int, seed: int) -> tuple[int, Path | None]:
    """Write the sheet. Return its number of rows, and the guide's path if the sheet cannot hold the guide itself."""
    if path.exists():
        raise InputError(f"{path}: already exists, and may hold ratings. Name another file with --sheet.")
    task = folder.task()
    judge_settings = judge.model_dump()
    guide = _INSTRUCTIONS.format(alarm=task.judge.alarm) + "\n"
    for name, source in Rubrics.model_validate(judge_settings.get("rubrics", {})):
        guide += f"\nRUBRIC: {name}\n\n{task.rubric_text(source)}\n"
    guide_path = None if path.suffix.lower() == ".xlsx" else path.with_suffix(".guide.txt")
    if guide_path and guide_path.exists() and read_text(guide_path) != guide:
        raise InputError(f"{guide_path}: already exists, and the guide would go there. Name another file with --sheet.")

    judged = [item for item in rateables(folder) if item.verdict and item.verdict.window]
    if not judged:
        raise InputError(f"{folder.path}: the judge has scored no reply. Run `selfdx judge` first.")
    rows = _draw_rows(judged, size, seed, task, judge_settings.get("count_headings", False))
    write_sheet(path, HEADER, rows, guide)
    if guide_path:
        write_text(guide_path, guide)
    return len(rows), guide_path


def _draw_rows(
    items: Sequence[Rateable], size: int, seed: int, task: Task, count_headings: bool
) -> list[list[str | None]]:
    # Replies that would look the same on the sheet count once, so that nobody is asked twice about the same words.
    distinct: dict[tuple[str, str, str], Rateable] = {}
    for item in sorted(items, key=lambda item: digest(seed, item.reply.key)):
        # The opening is cut in code even if the judge picks its own, so that a wrong pick shows as a disagreement.
        text = visible_text(item.reply.response)
        window = cut_window(text, task.window, count_headings=count_headings)
        if item.verdict and is_other_language(window, text):
            # The code knows only English greetings, so here it might show the rater nothing else.
            window = list(item.verdict.window)
        distinct.setdefault((item.rubric, item.message, "\n".join(window)), item)

    # Even steps through a list sorted by stratum give each stratum its share, so the figures need no weights.
    strata = {}
    for shown, item in distinct.items():
        passed = bool(item.verdict and item.verdict.passed)
        strata[shown] = (item.reply.side, item.reply.arm, passed, item.pair.topic or "")
    by_stratum = sorted(strata, key=strata.__getitem__)
    total = len(by_stratum)
    size = min(size, total)
    random = Random(seed)
    start = random.randrange(total)
    drawn = [by_stratum[(start + step * total) // size] for step in range(size)]
    random.shuffle(drawn)

    left_for_the_rater = (None, None, None, None)
    return [[distinct[shown].id, *shown, *left_for_the_rater] for shown in drawn]
