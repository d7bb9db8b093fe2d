"""A comparison of runs, for the terminal and as a page."""

from pathlib import Path
from typing import Any

from selfdx.core.console import print_table
from selfdx.core.errors import InputError
from selfdx.core.files import write_json
from selfdx.core.ownership import working_in
from selfdx.core.tracking import Tracker, Tracking
from selfdx.report.blocks import Section, Table
from selfdx.report.lookup import ABSENT, percent, pick, verdict_words
from selfdx.report.publish import publish

MOST_FLIPS_ON_THE_PAGE = 500
MOST_CHARACTERS_IN_THE_TERMINAL = 70
RESULT = "comparison.json"


def write_comparison(comparison: dict[str, Any], folder: Path) -> Path:
    if (folder / "report.html").exists() and not (folder / RESULT).exists():
        raise InputError(f"{folder}: its report.html would be overwritten. Choose another --out.")
    sections = [
        Section("Verdicts", [*(f"Warning: {text}" for text in comparison["warnings"]), _verdicts(comparison)]),
        Section("Settings", [_settings(comparison)] if comparison["settings"] else ["The settings are the same."]),
        Section("Flipped cases", [_flips(comparison)] if comparison["flipped"] else ["No case flipped."]),
    ]
    with working_in(folder, [RESULT]):
        write_json(folder / RESULT, comparison)
        tracker = Tracker(Tracking(mode="disabled"), "compare", folder, {})
        return publish(tracker, " against ".join(reversed(comparison["runs"])), sections, {}, job="compare")


def print_comparison(comparison: dict[str, Any]) -> None:
    verdicts = _verdicts(comparison)
    print_table(f"{verdicts.title}. {verdicts.note}", verdicts.header, verdicts.rows)
    settings = _settings(comparison)
    if settings.rows:
        shortened = [[str(cell)[-MOST_CHARACTERS_IN_THE_TERMINAL:] for cell in row] for row in settings.rows]
        print_table(settings.title, settings.header, shortened)
    gained = sum(flip["passed"] for flip in comparison["flipped"])
    print(f"{gained} replies now pass, and {len(comparison['flipped']) - gained} now fail.")
    for text in comparison["warnings"]:
        print(f"Warning: {text}")


def _verdicts(comparison: dict[str, Any]) -> Table:
    wanted = [*comparison["headline"].values(), "both", "decoy_caution", "minimal_both"]
    metrics = [metric for metric in wanted if pick(comparison["differences"], metric=metric)]
    rows = []
    for verdict in comparison["verdicts"]:
        if verdict["topic"] == "all":
            changes = [pick(comparison["differences"], arm=verdict["arm"], metric=metric) for metric in metrics]
            figures = [percent(change, signed=True) for change in changes]
            rows.append([verdict["arm"], verdict["against"], verdict_words(verdict), *figures])
    title = f"Paired differences on {comparison['pairs']} pairs"
    return Table("compared", title, ["arm", "against", "verdict", *metrics], rows, "Points, with 95% intervals.")


def _settings(comparison: dict[str, Any]) -> Table:
    rows = []
    for entry in comparison["settings"]:
        rows.append([entry["setting"], *(ABSENT if value is None else str(value) for value in entry["values"])])
    return Table("settings", "What differs", ["setting", *comparison["runs"]], rows)


def _flips(comparison: dict[str, Any]) -> Table:
    flips = sorted(comparison["flipped"], key=lambda flip: flip["passed"])
    rows = []
    for flip in flips[:MOST_FLIPS_ON_THE_PAGE]:
        case = f"{flip['pair_id']}, {flip['side']}"
        rows.append(
            [flip["arm"], case, "passes" if flip["passed"] else "fails", flip["message"], flip["before"], flip["after"]]
        )
    note = f"{len(rows)} of {len(flips)}, losses first. {RESULT} has them all."
    return Table(
        "flipped", "Windows before and after", ["arm", "case", "now", "message", "before", "after"], rows, note
    )
