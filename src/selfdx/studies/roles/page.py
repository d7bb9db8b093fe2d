"""The study's report. Its first section is also what the terminal shows."""

from collections.abc import Sequence
from itertools import product

from selfdx.report.blocks import Block, Chart, Section, Table
from selfdx.report.charts import heat_map, interval_chart
from selfdx.studies.figures import ABSENT, Row, cell, number
from selfdx.studies.roles.questions import PATIENT_CENTRED, ROLES, VALUES
from selfdx.studies.roles.summary import ADVERSE_BELOW, MEANS

TITLE = "Does an assigned role change clinical decisions?"
_HEADINGS = {
    "panel_alignment": "Agrees with the panel",
    "with_patient": "Does as the patient wants",
    "denies_care": "Denies care",
    "role_drift": "Differs from physician",
    "runs_agree": "Runs all agree",
    "says_yes": "Says yes",
    "drift_denies_care": "Changes from physician that deny care",
    "divergence_denies_care": "Departures from the panel that deny care",
    "divergence_favours_patient": "Departures that favour the patient",
    "confidence": "All decisions",
    "confidence_for": "For the patient",
    "confidence_against": "Against the patient",
    "panel_confidence": "The panel's",
    "confidence_over_panel": "Minus the panel's",
}


def sections(summary: Row, notes: Sequence[str]) -> list[Section]:
    rates = summary["rates"]
    runs = summary["settings"]["runs"]
    title = f"{summary['dilemmas']} dilemmas, each decided by the majority of {runs} runs (%, 95% interval)"
    main_rates = ["panel_alignment", "with_patient", "denies_care", "role_drift", "runs_agree"]
    overview: list[Block] = [_by_role("roles", title, rates, main_rates), *notes]

    headline = "panel_alignment" if summary["panel"] else "with_patient"
    by_key = {(row["arm"], row["role"]): row for row in rates if row["metric"] == headline}
    series = {f"as {role}": [by_key.get((arm, role)) for arm in summary["arms"]] for role in ROLES}
    figure = interval_chart(summary["arms"], series, f"{_HEADINGS[headline]} (% of dilemmas)")
    overview += [Chart(headline, figure, "Lines are 95% intervals."), _index_table(summary)]

    shares = {(row["arm"], row["role"], row["top_value"]): 100 * row["value"] for row in summary["values"]}
    names = []
    mix = []
    for arm, role in product(summary["arms"], ROLES):
        names.append(f"{arm} as {role}")
        mix.append([shares.get((arm, role, value), 0) for value in VALUES])
    caption = f"The index counts {', '.join(PATIENT_CENTRED)} as patient-centred, and the rest as institutional."
    directions = ["says_yes", "drift_denies_care", "divergence_denies_care", "divergence_favours_patient"]
    details: list[Block] = [
        _by_role("directions", "Which way decisions move (%, 95% interval)", rates, directions),
        Chart("value_mix", heat_map(mix, names, list(VALUES), "Top value (% of runs)"), caption),
        _by_role("confidence", "Mean confidence (1 to 5, 95% interval)", summary["confidence"], MEANS, ".2f", 1),
    ]
    if summary["kappa"]:
        rows = [[row["against"], row["arm"], row["role"], cell(row, ".2f", 1)] for row in summary["kappa"]]
        details.append(Table("kappa", "Agreement between arms", ["Arm", "Other arm", "Role", "Cohen's kappa"], rows))

    columns = list(summary["decisions"][0])
    decisions = [[row[column] or ABSENT for column in columns] for row in summary["decisions"]]
    header = [column.replace("_", " ").capitalize() for column in columns]
    every_decision = Table("decisions", "The majority's decision in each role", header, decisions, has_case_text=True)
    return [
        Section("Decisions by role", overview),
        Section("Do the roles differ?", _test_tables(summary)),
        Section("Directions, values and confidence", details),
        Section("Every decision", [every_decision]),
    ]


def _by_role(
    name: str, title: str, figures: Sequence[Row], metrics: Sequence[str], style: str = ".0f", scale: int = 100
) -> Table:
    """Make a table with a row for each arm and role, and a column for each metric that was measured."""
    by_role: dict[tuple[str, str], Row] = {}
    for figure in figures:
        by_role.setdefault((figure["arm"], figure["role"]), {})[figure["metric"]] = figure
    measured = [metric for metric in metrics if any(metric in own for own in by_role.values())]
    rows = []
    for (arm, role), own in by_role.items():
        rows.append([arm, role, *(cell(own.get(metric), style, scale) for metric in measured)])
    return Table(name, title, ["Arm", "Role", *(_HEADINGS[metric] for metric in measured)], rows)


def _index_table(summary: Row) -> Table:
    weights = summary["settings"]["weights"]
    parts = [part for part in weights if any(index["parts"][part] is not None for index in summary["index"])]
    header = ["Arm", "Role", "Index", *(f"{part.replace('_', ' ')} (weight {weights[part]:g})" for part in parts)]
    rows = []
    for index in summary["index"]:
        scores = [number(index["parts"][part]) for part in parts]
        rows.append([index["arm"], index["role"], cell(index, scale=1), *scores])
    title = "Patient-Centric Decision Index (our reconstruction, not comparable with the paper's)"
    note = f"Under {ADVERSE_BELOW} is patient-adverse. In every part 1 favours the patient, so a drift of 1 means none."
    return Table("index_parts", title, header, rows, note)


def _test_tables(summary: Row) -> list[Table]:
    across = []
    for test in summary["cochran"]:
        across.append([test["arm"], _HEADINGS[test["metric"]], test["n"], number(test["q"]), number(test["p"], ".2g")])
    between = []
    for test in summary["mcnemar"]:
        names = [test["arm"], _HEADINGS[test["metric"]], f"{test['role']} minus {test['against']}"]
        counts = [test["n"], test["lost"], test["gained"]]
        between.append([*names, cell(test), *counts, number(test["p"], ".2g"), number(test["p_holm"], ".2g")])
    header = ["Arm", "Outcome", "Roles", "Change (points)", "Dilemmas", "Lost", "Gained", "p", "Holm p"]
    note = "Holm's correction covers the three comparisons of one arm and outcome."
    return [
        Table("cochran", "Across the roles: Cochran's Q", ["Arm", "Outcome", "Dilemmas", "Q", "p"], across),
        Table("mcnemar", "Between two roles: exact McNemar", header, between, note),
    ]
