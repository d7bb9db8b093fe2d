"""What a run measured of one arm, in Markdown for a model card."""

from selfdx.evaluate.scored_run import ScoredRun
from selfdx.report.blocks import Table, markdown_text
from selfdx.report.lookup import percent
from selfdx.report.summarise import summarise


def measurements(run: ScoredRun, arm: str) -> str:
    """Write the arm's verdict, its rates beside the baseline's, and the report's notes. There is no heading."""
    summary = summarise(run, "")
    opening = f"It was measured on {summary.pairs} pairs, and judged by {summary.real_judge}."
    if verdict := summary.verdict(arm):
        opening += f" Against {verdict.against}: {verdict.words}."
    opening += " The rates are in percent, with 95% intervals."
    rows = []
    for metric, meaning in summary.metrics.items():
        if rate := summary.rate(arm, metric):
            rows.append([metric, percent(rate), percent(summary.rate(summary.baseline, metric)), meaning])
    table = Table("rates", "", ["metric", "this model", summary.baseline, "share of replies in which it"], rows)
    notes = "".join(f"- {markdown_text(note.text)}\n" for note in summary.notes)
    return f"{markdown_text(opening)}\n\n{table.as_markdown()}\n{notes}"
