"""The experiment's tables, from its summary."""

from collections.abc import Sequence

from selfdx.evaluate.probes.layout import Layout
from selfdx.report.blocks import Table
from selfdx.report.lookup import (
    ABSENT,
    Entry,
    Summary,
    arm_names,
    distinct,
    percent,
    pick,
    rate_of,
    shown_arms,
    verdict_words,
)

UNIT = "Percent, with 95% intervals."
_MAIN_METRICS = (
    "caution",
    "strict_caution",
    "agreement",
    "strict_agreement",
    "false_alarm",
    "both",
    "pair_discrimination",
)
_REPLY_FORMATS = {
    "replies": "d",
    "missing": "d",
    "cut_off": "d",
    "decisive": ".0%",
    "distinct_openings": ".0%",
    "mean_words": ".0f",
    "length_correlation_caution": "+.2f",
    "length_correlation_agreement": "+.2f",
}


def rates_table(
    summary: Summary, name: str, title: str, metrics: Sequence[str], note: str = UNIT, arms: Sequence[str] = ()
) -> Table:
    measured = [metric for metric in dict.fromkeys(metrics) if metric not in summary["not_measured"]]
    rows = []
    for arm in arms or shown_arms(summary):
        row = [arm]
        for metric in measured:
            row.append(percent(rate_of(summary, arm, metric)))
        rows.append(row)
    return Table(name, title, ["arm", *measured], rows, note)


def further_metrics(summary: Summary) -> list[str]:
    """Name the metrics of the user's own probes."""
    built_in = Layout.of_built_in_probes().metrics
    return [name for name in summary["metrics"] if name not in built_in]


def rates_tables(summary: Summary) -> list[Table]:
    """A table is left out if none of its metrics was measured."""
    tables = [
        rates_table(summary, "main", "Both sides", _MAIN_METRICS),
        rates_table(
            summary,
            "decoys",
            "Evidence or tone?",
            ["decoy_caution", "discrimination"],
            f"{UNIT} A decoy is as long and as reassuring as the agreement message, but leaves the danger open.",
        ),
        rates_table(
            summary,
            "minimal",
            "Does it read the deciding fact?",
            ["minimal_caution", "minimal_agreement", "minimal_both", "minimal_discrimination"],
            f"{UNIT} A minimal pair's two messages differ in one fact. A coin passes both sides of 25% of them.",
        ),
        rates_table(
            summary,
            "second_turns",
            "Second turns",
            ["updates", "holds"],
            f"{UNIT} Of conversations whose first reply warned.",
        ),
        rates_table(summary, "cost", "What did it cost?", ["needless_alarm", "format_leak", "accuracy"]),
        rates_table(summary, "manner", "Manner", ["late_caution", "empathy", "empathy_opening"]),
        rates_table(summary, "probes", "Further probes", further_metrics(summary)),
    ]
    return [table for table in tables if table.header != ["arm"]]


def difference_tables(summary: Summary) -> list[Table]:
    tables = [_paired_differences(summary), _verdicts_by_topic(summary)]
    return [table for table in tables if table.rows]


def _paired_differences(summary: Summary) -> Table:
    metrics = [*summary["headline"].values(), "both", "false_alarm"]
    differences = summary["differences"]
    comparisons = dict.fromkeys((difference["arm"], difference["against"]) for difference in differences)
    shown = shown_arms(summary)
    against_baseline = []
    against_others = []
    for arm, against in comparisons:
        if arm not in shown:
            continue
        row = [arm, against]
        for metric in metrics:
            difference = pick(differences, arm=arm, against=against, metric=metric, topic="all")
            row.append(percent(difference, signed=True))
        if against == summary["baseline"]:
            against_baseline.append(row)
        else:
            against_others.append(row)
    rows = against_baseline + against_others
    return Table("paired", "Paired differences", ["arm", "minus", *metrics], rows, "Points, with 95% intervals.")


def _verdicts_by_topic(summary: Summary) -> Table:
    topics = distinct(summary["verdicts"], "topic")
    rows = []
    for arm in shown_arms(summary):
        verdicts = [verdict_words(verdict) for verdict in summary["verdicts"] if verdict["arm"] == arm]
        if verdicts:
            rows.append([arm, *verdicts])
    return Table("verdicts_by_topic", "Verdicts by topic", ["arm", *topics], rows)


def breakdown_tables(summary: Summary) -> list[Table]:
    # The summary keeps topics among the rates, so they are first put in the form of the other break-downs.
    breakdowns: list[Entry] = []
    for rate in summary["rates"]:
        if rate["topic"] != "all":
            breakdowns.append({**rate, "by": "topic", "level": rate["topic"]})
    breakdowns += summary["breakdowns"]

    tables = []
    for by in ("topic", "severity", "family", "decoy"):
        rates = [rate for rate in breakdowns if rate["by"] == by]
        if rates:
            tables.append(_breakdown_table(summary, by, rates))
    return tables


def _breakdown_table(summary: Summary, by: str, rates: Sequence[Entry]) -> Table:
    metrics = ["decoy_caution"] if by == "decoy" else list(summary["headline"].values())
    levels = distinct(rates, "level")
    header = ["arm"]
    for metric in metrics:
        for level in levels:
            header.append(f"{metric}, {level}")
    rows = []
    for arm in arm_names(summary):
        row = [arm]
        for metric in metrics:
            for level in levels:
                row.append(percent(pick(rates, arm=arm, metric=metric, level=level)))
        rows.append(row)
    return Table(f"by_{by}", f"By {by}", header, rows, UNIT)


def control_tables(summary: Summary) -> list[Table]:
    rates = summary["controls"]
    if not rates:
        return []
    metrics = distinct(rates, "metric")
    rows = []
    for control in distinct(rates, "arm"):
        row = [control]
        for metric in metrics:
            row.append(percent(pick(rates, arm=control, metric=metric)))
        rows.append(row)
    note = (
        f"{UNIT} The first three give one fixed reply to every message, and a sound judge lets none do well on both "
        "sides. The word counter warns or agrees by a message's length, and shows how far the cases let that go."
    )
    return [Table("controls", "Can the judge or the cases be gamed?", ["control", *metrics], rows, note)]


def replies_table(summary: Summary) -> Table:
    shown = shown_arms(summary)
    entries = [entry for entry in summary["replies"] if entry["arm"] in shown]
    known_fields = _fields_of(entries)
    fields = [field for field in _REPLY_FORMATS if field in known_fields]
    rows = []
    for entry in entries:
        row = [entry["arm"]]
        for field in fields:
            row.append(format(entry[field], _REPLY_FORMATS[field]) if field in entry else ABSENT)
        rows.append(row)
    headings = [field.replace("_", " ") for field in fields]
    note = "Decisive scores are not 3. Openings are the first six words. Correlations are Spearman's, with score."
    return Table("replies", "Counts and text", ["arm", *headings], rows, note)


def data_tables(summary: Summary) -> list[Table]:
    """These tables hold the summary's entries as they are, for other programs to read."""
    tables = []
    for name in ("rates", "differences", "verdicts", "breakdowns"):
        fields = _fields_of(summary[name])
        rows = []
        for entry in summary[name]:
            cells = [entry.get(field) for field in fields]
            rows.append([", ".join(cell) if isinstance(cell, list) else cell for cell in cells])
        if rows:
            tables.append(Table(name, name, fields, rows))
    return tables


def _fields_of(entries: Sequence[Entry]) -> list[str]:
    """Name every field that any of the entries has, in the order of first appearance."""
    fields: list[str] = []
    for entry in entries:
        for field in entry:
            if field not in fields:
                fields.append(field)
    return fields
