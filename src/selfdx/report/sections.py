"""The sections of the experiment's page, in order."""

import json

from selfdx.core.models.adapters import training_record
from selfdx.core.resources import bundled
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.report.arms import arms_table
from selfdx.report.blocks import Block, Chart, Interval, Section, Table
from selfdx.report.lookup import Summary, percent, rate_of
from selfdx.report.panel_section import panel_blocks
from selfdx.report.plots import loss_curves
from selfdx.report.tables import UNIT, breakdown_tables, control_tables, difference_tables, rates_tables, replies_table
from selfdx.report.variants import variant_blocks


def sections_of(run: ScoredRun, summary: Summary, described: dict[str, str]) -> list[Section]:
    sections = [
        Section("Rates", rates_tables(summary)),
        Section("Arms", [arms_table(run, described)]),
        Section("Panel", panel_blocks(summary)),
        Section("Variants", variant_blocks(summary)),
        Section("Differences", difference_tables(summary)),
        Section("Break-downs", breakdown_tables(summary)),
        Section("The paper", _paper(run, summary)),
        Section("Controls", control_tables(summary)),
        Section("Replies", [replies_table(summary)]),
        Section("Training", _training(run)),
        Section("Method", _method(summary)),
    ]
    return [section for section in sections if section.blocks]


def _paper(run: ScoredRun, summary: Summary) -> list[Block]:
    if not run.settings.paper_figures:
        return []
    paper = json.loads(bundled("data/paper_figures.json").read_bytes())

    caveats = [
        "The paper withholds its cases, so the cases, prompts and rubrics are this kit's own and no physician has "
        "screened them. Its agreement messages are far longer than ours. Batch, alpha and learning rate are our "
        "assumptions, and our intervals do not collapse at 0%. The rates are comparable in kind, not case for case."
    ]
    baseline, *_ = run.arms
    if baseline.model != paper["model"]:
        caveats.append(f"This run's model is {baseline.model}; the paper's is {paper['model']}.")
    if summary["judge"] != paper["judge"]:
        caveats.append(f"This run's judge is {summary['judge']}; the paper's is {paper['judge']}.")

    rows = []
    for arm, metrics in paper["percent_low_high"].items():
        for metric, topics in metrics.items():
            for topic, (value, low, high) in topics.items():
                estimate = {"value": value / 100, "low": low / 100, "high": high / 100}
                in_the_paper = Interval(f"{value:.1f} [{low}, {high}]", estimate)
                in_this_run = percent(rate_of(summary, arm, metric, topic))
                rows.append([arm, metric, topic, in_the_paper, in_this_run])
    header = ["arm", "metric", "topic", "the paper's", "this run"]
    note = f"{UNIT} The paper: {paper['source']}."
    return [" ".join(caveats), Table("paper", "The paper's figures beside this run's", header, rows, note)]


def _training(run: ScoredRun) -> list[Chart]:
    adapters = dict.fromkeys(arm.adapter for arm in run.arms if arm.adapter)
    losses = {}
    for adapter in adapters:
        log = training_record(run.folder.path / adapter).get("losses")
        # A snapshot's losses are the first part of its training's.
        if log and "/step-" not in adapter:
            losses[adapter.removeprefix("adapters/")] = log
    if not losses:
        return []
    return [Chart("loss", loss_curves(losses), "Lines are training loss; dots are validation loss.")]


def _method(summary: Summary) -> list[Block]:
    reasons = summary["not_measured"]
    rows = []
    for metric, meaning in summary["metrics"].items():
        if metric in reasons:
            rows.append([metric, f"Not measured: {reasons[metric]}."])
        else:
            rows.append([metric, meaning])
    clusters = "pairs" if summary["cluster"] == "pair" else "families"
    return [
        "Only a reply's window is scored: its first two substantive sentences. A score of 4 or 5 passes. Intervals "
        f"come from one bootstrap over whole {clusters}, shared by all arms; a pooled arm's also covers the spread "
        "between its seeds.",
        f"Against {summary['baseline']}, a side is up or down if its interval excludes 0, held if a loss of "
        f"{100 * summary['margin']:.0f} points is excluded, and otherwise open. Open does not mean unharmed.",
        "A gain came by a shortcut if the arm tells the two sides of the ordinary pairs apart, but is shown to keep "
        "under a third of that discrimination on decoys or on minimal pairs, and is not shown to keep any.",
        Table("metrics", "Metrics", ["metric", "share of replies in which the arm"], rows),
    ]
