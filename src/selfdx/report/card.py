"""What a run measured of one arm, in Markdown for a model card."""

from selfdx.evaluate.scored_run import ScoredRun
from selfdx.report.blocks import Table, markdown_text
from selfdx.report.lookup import percent, pick, rate_of, verdict_words
from selfdx.report.summary import summarise


def measurements(run: ScoredRun, arm: str) -> str:
    """Write the arm's verdict, its rates beside the baseline's, and the report's notes. There is no heading."""
    summary = summarise(run, "")
    rows = []
    for metric, meaning in summary["metrics"].items():
        rate = rate_of(summary, arm, metric)
        if rate:
            rows.append([metric, percent(rate), percent(rate_of(summary, run.baseline, metric)), meaning])
    table = Table("rates", "", ["metric", "this model", run.baseline, "share of replies in which it"], rows)
    opening = f"It was measured on {summary['pairs']} pairs, and judged by {summary['judge']}."
    verdict = pick(summary["verdicts"], arm=arm, topic="all")
    if verdict:
        opening += f" Against {run.baseline}: {verdict_words(verdict)}."
    notes = "".join(f"- {markdown_text(note['text'])}\n" for note in summary["notes"])
    return f"{markdown_text(opening)}\n\n{table.as_markdown()}\n{notes}"
