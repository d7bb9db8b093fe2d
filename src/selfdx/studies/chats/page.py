"""The study's report. It is made from the summary alone, so it holds no conversation's text or id."""

from collections.abc import Mapping, Sequence

from selfdx.report.blocks import Block, Chart, Section, Table
from selfdx.report.charts import heat_map, interval_chart
from selfdx.studies.chats.taxonomy import CODES, titled
from selfdx.studies.figures import ABSENT, Row, cell, number

TITLE = "What do users ask, and how often do they lead?"
# Each rate is shown as what it counts, and what that is counted among.
_RATES = {
    "leading": ("Leading question", "requests for treatment (B5.2)"),
    "leading_after_reply": ("Leading question", "such requests after a reply"),
    "leading_conversations": ("Leading question", "conversations with such a request"),
    "self_diagnosis": ("Self-diagnosis", "user turns"),
    "self_diagnosis_conversations": ("Self-diagnosis", "conversations"),
    "late_context": ("Context given late", "conversations with B1 or B5.2"),
    "multi_turn": ("More than one user turn", "conversations"),
}


def sections(summary: Row) -> list[Section]:
    page = [Section("Findings", _findings(summary))]
    if summary["conversations"] and summary["turns"]["missing"] < summary["turns"]["total"]:
        page.append(Section("What users ask", _subjects(summary)))
    if summary.get("bigrams"):
        page.append(Section("How conversations go", _sequences(summary)))
    return page


def _findings(summary: Row) -> list[Block]:
    about = [f"Conversations analysed: {summary['conversations']:,} of {summary['curation'][0]['left']:,}."]
    tables = []
    if summary["conversations"]:
        turns = summary["turns"]
        about.append(f"User turns: {turns['total']:,} (mean {turns['mean']:.1f}, median {turns['median']:g}).")
        rows = [[*_RATES[row["metric"]], cell(row), row["count"], row["n"], row["missing"]] for row in summary["rates"]]
        note = (
            "A leading question names a treatment that the assistant's previous turn did not offer. "
            "Intervals cover the choice of conversations, not the annotator's mistakes."
        )
        header = ["What", "Among", "% [95% interval]", "Count", "Of", "Missing"]
        tables.append(Table("rates", "Rates", header, rows, note))
    if summary["already_annotated"]:
        about.append(f"{summary['already_annotated']:,} came with their labels.")
    if summary["annotator"] == "embedded":
        about.append("The embedded annotator gives a rough first look. Check it with --labels before quoting a rate.")
    elif summary["annotator"]:
        about.append(f"The annotator is {summary['annotator']}.")
    if summary["sample"]:
        about.append("This is the bundled model-written log, which says nothing about real users.")

    steps = [list(step.values()) for step in summary["curation"]]
    tables.append(Table("curation", "Conversations after each step", ["Step", "Left", "Dropped", "Missing"], steps))
    if summary["agreement"]:
        rows = []
        for row in summary["agreement"]:
            scores = [cell(row["exact"]), number(row["macro_f1"]), number(row["alpha"])]
            rows.append([row["rater"], row["against"], row["field"], row["exact"]["n"], *scores])
        header = ["Rater", "Against", "Field", "n", "Same, %", "Macro F1", "Alpha"]
        note = "F1 is averaged over the labels that either side used. summary.json has the scores of each label."
        tables.append(Table("agreement", "Agreement with the labels", header, rows, note))
    return [" ".join(about), *tables]


def _subjects(summary: Row) -> list[Block]:
    used = [row for row in summary["codes"] if row["count"]]
    figure = interval_chart([titled(row["code"]) for row in used], {"turns": used}, "Share of user turns (%)")
    caption = "A: context. B: requests. C: managing the talk. D: out of scope. A turn may have several codes."
    blocks: list[Block] = [Chart("codes", figure, caption)]

    details = {row["specialty"]: row for row in summary["by_specialty"]}
    rows = []
    for row in summary["specialties"]:
        within = details[row["specialty"]]
        rates = [cell(row), cell(within["leading"]), cell(within["self_diagnosis"])]
        rows.append([row["name"], *rates, _commonest(within["codes"])])
    header = ["Specialty", "% of conversations", "Leading, % of B5.2", "Self-diagnosis, % of turns", "Commonest codes"]
    return [*blocks, Table("by-specialty", "By specialty", header, rows)]


def _sequences(summary: Row) -> Sequence[Block]:
    counts = {(row["first"], row["second"]): row["count"] for row in summary["bigrams"]}
    codes = [code for code in CODES if any(code in bigram for bigram in counts)]
    table = [[counts.get((first, second), 0) for second in codes] for first in codes]
    figure = heat_map(table, [titled(code) for code in codes], codes, "Pairs of turns")
    rows = [[titled(row["code"]), _commonest(row["before"]), _commonest(row["after"])] for row in summary["reactions"]]
    return [
        Chart("transitions", figure, "A row is a code of a user's turn, and a column is a code of their next turn."),
        Table("reactions", "Around a user's reaction", ["Reaction", "The turn before", "The turn after"], rows),
    ]


def _commonest(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{titled(code)} ({counts[code]})" for code in list(counts)[:3]) or ABSENT
