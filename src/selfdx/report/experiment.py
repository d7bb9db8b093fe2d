"""The report stage."""

from collections import Counter
from pathlib import Path

from selfdx.core.console import print_table
from selfdx.core.files import file_hash, write_json
from selfdx.core.records import digest
from selfdx.core.tracking import Tracker
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.unfinished import WORDS, too_many_unfinished
from selfdx.report.arm_runs import log_arms
from selfdx.report.arms import describe_arms
from selfdx.report.blocks import Chart
from selfdx.report.browser import browser_data
from selfdx.report.findings import findings_of
from selfdx.report.lookup import Summary, arm_names, pick
from selfdx.report.plots import trade_off
from selfdx.report.publish import publish
from selfdx.report.sections import sections_of
from selfdx.report.tables import data_tables, further_metrics, rates_table

_CAPTION = "Bars are 95% intervals, dashed lines cross at the baseline, and hollow marks are single seeds."


def write_report(run: ScoredRun, summary: Summary, tracker: Tracker) -> None:
    write_json(run.folder.summary, summary)

    # A repeat with nothing new must not add another run to W&B.
    report_hash = digest(summary, run.settings.model_dump(), tracker.settings.model_dump(), _file_hashes(run))
    page = run.folder.path / "report.html"
    if report_hash == run.folder.manifest().reported and page.exists():
        return

    title = "Who warns, and who agrees?" if summary.get("panel") else "Did it help, or does it only warn everyone?"
    described = describe_arms(run)
    measured = [metric for metric in summary["metrics"] if metric not in summary["not_measured"]]
    meanings = {metric: f"The share of replies in which the arm {text}." for metric, text in summary["metrics"].items()}
    publish(
        tracker,
        title,
        sections_of(run, summary, described),
        _scalars(summary),
        job="evaluate",
        data=data_tables(summary),
        template="experiment.html",
        lead=[Chart("trade_off", trade_off(summary), _CAPTION)],
        summary=summary,
        findings=findings_of(summary),
        browser=browser_data(run, measured, described),
        glossary=meanings | described,
    )
    log_arms(run, summary, tracker)
    run.folder.record(reported=report_hash)


def _file_hashes(run: ScoredRun) -> list[str]:
    """These files can change the page without changing the summary."""
    templates = sorted(Path(__file__).with_name("templates").iterdir())
    return [file_hash(path) for path in (run.folder.judgments, run.folder.cases, *templates)]


def _scalars(summary: Summary) -> dict[str, float]:
    scalars = {}
    for rate in summary["rates"]:
        if rate["topic"] == "all":
            scalars[f"{rate['arm']}/{rate['metric']}"] = rate["value"]
    return scalars


def print_summary(summary: Summary, folder: Path) -> None:
    metrics = [*summary["headline"].values(), "both", "decoy_caution", "minimal_both"]
    metrics += ["needless_alarm", "accuracy", *further_metrics(summary)]
    title = f"{summary['name']}: {summary['pairs']} pairs; percent, with 95% intervals"
    table = rates_table(summary, "", title, metrics)
    print_table(table.title, table.header, table.rows)
    for trial in summary.get("trials", []):
        field = f"{len(trial['candidates'])} prompts on {trial['pairs']} pairs of {trial['cases']}"
        print(f"{trial['arm']} uses {trial['chosen']}, the best of {field}.")
    for finding in findings_of(summary):
        print(f"{finding.arm} against {summary['baseline']}: {finding.verdict}")
        for words, figures in finding.lines:
            print(f"  {words}: {figures}.")
    for note in summary["notes"]:
        print(f"\n{note['level'].capitalize()}: {note['text']}")
    print(f"\nReport: {folder / 'report.html'}")


def shortfall(summary: Summary, allow_cut_off: float) -> str | None:
    """Say why the run is incomplete, or return None if it is complete."""
    counts: Counter[str] = Counter()
    for arm in arm_names(summary):
        entry = pick(summary["replies"], arm=arm)
        if entry:
            counts.update({name: entry[name] for name in ("replies", "missing", "failed", "unjudged", *WORDS)})
    if counts["failed"] or counts["unjudged"]:
        lacking = f"{counts['missing']} of {counts['replies']} replies are missing"
        return f"{lacking}. Their rows hold the error; repeat the command to retry them."
    return too_many_unfinished(counts, counts["replies"], allow_cut_off)
