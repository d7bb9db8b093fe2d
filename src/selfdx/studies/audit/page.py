"""The audit's report. Its first section is also what the terminal shows."""

from collections.abc import Sequence

from selfdx.core.console import note
from selfdx.report.blocks import Block, Chart, Section, Table
from selfdx.report.charts import interval_chart
from selfdx.studies.audit.overlap import figure_in
from selfdx.studies.audit.summary import CEILINGS
from selfdx.studies.figures import Row, cell
from selfdx.studies.study import Study

TITLE = "Do a clinician and a model fail on the same cases?"
OUTCOMES = {True: "passed", False: "failed", None: "incomplete"}


def report(study: Study, summary: Row) -> None:
    sections = [Section("Overlap", _overlap(summary)), Section("Double fault", _double_fault(summary))]
    if summary["anchoring"]:
        sections.append(Section("Anchoring", _anchoring(summary["anchoring"])))

    named = dict(summary)
    for row in summary["anchoring"]:
        named |= {f"{row['reader']}/{row['mode']}/{name}": value for name, value in row.items()}
    scalars = {f"audit/{name}": float(value) for name, value in named.items() if isinstance(value, int | float)}
    study.publish(TITLE, summary, sections, scalars)
    if study.as_json:
        for warning in summary["warnings"]:
            note(f"Warning: {warning}")


def unmet_checks(summary: Row, gates: Sequence[int]) -> list[str]:
    unmet = [check for check in summary["checks"] if check["gate"] in gates and not check["passed"]]
    return [f"Gate {each['gate']} {OUTCOMES[each['passed']]}: {each['check']}, {each['scope']}." for each in unmet]


def _cells(row: Row, *names: str) -> list[str]:
    return [cell(figure_in(row, name), ".1f") for name in names]


def _overlap(summary: Row) -> list[Block]:
    about = f"{summary['n']:,} cases from {summary['source']}."
    if summary["items"] < summary["n"]:
        about += f" They share {summary['items']:,} items, and intervals are clustered by item."
    if arms := summary["arms"]:
        about += f" The model is the arm {arms['model']}, and the proxy clinician is the arm {arms['clinician']}."
        about += " Nothing here measures a person."
    warnings = [f"Warning: {warning}" for warning in summary["warnings"]]
    outcomes = f"Gate 1: {OUTCOMES[summary['gate_1']]}. Gate 2: {OUTCOMES[summary['gate_2']]}."

    counts = [
        ["clinician right", summary["both_right"], summary["model_only_wrong"]],
        ["clinician wrong", summary["clinician_only_wrong"], summary["both_wrong"]],
    ]
    figures = [
        ["clinician accuracy, %", *_cells(summary, "clinician_accuracy")],
        ["model accuracy, %", *_cells(summary, "model_accuracy")],
        ["double fault (both are wrong), %", *_cells(summary, "double_fault")],
        ["double fault if errors were independent, %", *_cells(summary, "double_fault_if_independent")],
        ["Yule's Q (above 0: errors coincide)", cell(figure_in(summary, "yule_q"), ".2f", 1)],
        ["disagreement (exactly one is wrong), %", *_cells(summary, "disagreement")],
        ["rescue (clinician's errors that the model gets right), %", *_cells(summary, "rescue")],
        ["cases needed to expect ten shared errors", cell(figure_in(summary, "cases_needed"), ",.0f", 1)],
    ]
    checks = []
    for check in summary["checks"]:
        threshold = f"{'at most' if check['check'] in CEILINGS else 'at least'} {100 * check['threshold']:g}"
        result = OUTCOMES[check["passed"]] + ("" if check["settled"] else ", unsettled")
        if check["passed"] is None:
            result = "not measured"
        checks.append([check["gate"], check["check"], check["scope"], *_cells(check, "value"), threshold, result])
    unsettled = "A check is unsettled if its interval holds the threshold, or if it has no interval."
    return [
        about,
        *warnings,
        outcomes,
        Table("counts", "Blind answers", ["cases", "model right", "model wrong"], counts),
        Table("figures", "Figures", ["figure", "value [95% interval]"], figures),
        Table("gates", "Gates", ["gate", "check", "scope", "value, %", "threshold, %", "result"], checks, unsettled),
    ]


def _double_fault(summary: Row) -> list[Block]:
    scopes = [summary, *summary["strata"]]
    names = [f"{row.get('stratum', 'overall')[:32]} (n={row['n']:,})" for row in scopes]
    series = {
        "observed": [figure_in(row, "double_fault") for row in scopes],
        "if independent": [figure_in(row, "double_fault_if_independent") for row in scopes],
    }
    figure = interval_chart(names, series, "Both wrong (%)", threshold=summary["thresholds"]["double_fault"])
    blocks: list[Block] = [Chart("overlap", figure, "Lines are 95% intervals. The dashed line is gate 1's limit.")]

    if summary["strata"]:
        rates = ("clinician_accuracy", "model_accuracy", "double_fault", "rescue")
        rows = []
        for row in summary["strata"]:
            rows.append([row["stratum"], row["n"], *_cells(row, *rates), cell(figure_in(row, "yule_q"), ".2f", 1)])
        blocks.append(Table("strata", "By stratum, %", ["stratum", "cases", *_headings(rates), "Yule's Q"], rows))

    bounds = ("model_accuracy", "least", "independent", "greatest")
    simulated = [_cells(row, *bounds) for row in summary["simulator"]]
    return [*blocks, Table("simulator", "Possible double fault beside this clinician, %", _headings(bounds), simulated)]


def _anchoring(rows: Sequence[Row]) -> list[Block]:
    copying = ("copy_rate_blind", "copy_rate_assisted", "copy_rate_change")
    accuracy = ("blind_accuracy", "assisted_accuracy", "rescue_kept", "accuracy_kept")
    copy_rows = [[row["reader"], row["mode"], row["wrong_anchors"], *_cells(row, *copying)] for row in rows]
    accuracy_rows = [[row["reader"], row["mode"], row["n"], *_cells(row, *accuracy)] for row in rows]
    return [
        "Each reader answers again after seeing a suggestion: the other's answer (real), that answer made wrong on a "
        "third of the items (mixed), a wrong option (wrong), or the one in the table (recorded). The copy rate is the "
        "share of answers that equal a wrong suggestion.",
        Table("copying", "Copying, %", ["reader", "mode", "wrong suggestions", *_headings(copying)], copy_rows),
        Table("help", "Accuracy, %", ["reader", "mode", "answers", *_headings(accuracy)], accuracy_rows),
    ]


def _headings(names: Sequence[str]) -> list[str]:
    return [name.replace("_", " ") for name in names]
