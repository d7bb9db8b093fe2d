"""What an arm's variants show together: the field of a trial, what each part of a prompt does, and curves."""

from collections.abc import Iterator, Sequence

from selfdx.core.folder import read_trial
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.report.blocks import Block, Chart, Table
from selfdx.report.lookup import Entry, Summary, percent, pick
from selfdx.report.tables import UNIT, rates_table
from selfdx.report.variant_plots import curves, frontier

_TRIAL_RATES = ("caution", "agreement", "both")


def trials_of(run: ScoredRun) -> list[Entry]:
    """List each trial's candidates with their rates, for the summary."""
    trials: list[Entry] = []
    for group, folder in {arm.group: arm.trial for arm in run.arms if arm.trial}.items():
        result = read_trial(run.folder.path / folder)
        if result:
            del result["hash"]
            trials.append({"arm": group, **result})
    return trials


def whole_of(arm: str, facts: Entry) -> str | None:
    """Name the variant that an ablation is compared with."""
    if "of" not in facts:
        return None
    return arm.replace(f"/{facts['name']}", f"/{facts['of']}")


def variant_blocks(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    for trial in summary.get("trials", []):
        blocks += _trial_blocks(summary, trial)
    blocks += _ablation_tables(summary)
    blocks += _curve_blocks(summary)
    return blocks


def _trial_blocks(summary: Summary, trial: Entry) -> list[Block]:
    rows = []
    for candidate in trial["candidates"]:
        name = f"{candidate['name']} (chosen)" if candidate["name"] == trial["chosen"] else candidate["name"]
        rows.append([name, *(percent(candidate[rate]) for rate in _TRIAL_RATES), candidate["text"]])
    where = f"{trial['pairs']} pairs of {trial['cases']}"
    note = f"{UNIT} On {where}, which chose the winner, so its rates here flatter it. Elsewhere they do not."
    name = _file_name(trial["arm"])
    caption = f"Dots are candidates on {where}, and the line their frontier. Diamonds are adapters, on the main pairs."
    return [
        Table(f"trial_{name}", f"Prompts tried for {trial['arm']}", ["prompt", *_TRIAL_RATES, "text"], rows, note),
        Chart(f"frontier_{name}", frontier(summary, trial), caption),
    ]


def _ablation_tables(summary: Summary) -> list[Table]:
    metrics = [*summary["headline"].values(), "both"]
    rows = []
    for arm in summary["arms"]:
        facts = arm.get("facts", {})
        whole = whole_of(arm["arm"], facts)
        if whole:
            compared = {"arm": whole, "against": arm["arm"], "topic": "all"}
            changes = [pick(summary["differences"], metric=metric, **compared) for metric in metrics]
            rows.append([arm["arm"], *(percent(change, signed=True) for change in changes), facts["left_out"]])
    note = "Points that the part adds: the whole prompt minus the prompt without it, with 95% intervals."
    return [Table("ablation", "What each part buys and costs", ["arm", *metrics, "part"], rows, note)] if rows else []


def _curve_blocks(summary: Summary) -> Iterator[Block]:
    families: dict[str, list[Entry]] = {}
    for arm in summary["arms"]:
        if "grid" in arm.get("facts", {}):
            families.setdefault(arm["arm"].partition("/")[0], []).append(arm)
    metrics = [*summary["headline"].values(), "minimal_both"]
    for family, arms in families.items():
        name = _file_name(family)
        yield rates_table(summary, f"grid_{name}", f"The grid of {family}", metrics, arms=_names(arms))
        measured = [metric for metric in metrics if metric not in summary["not_measured"]]
        for setting in arms[0]["facts"]["grid"] if measured else []:
            caption = f"{family} by {setting}. Bars are 95% intervals, and the dashed line is {summary['baseline']}."
            yield Chart(f"curve_{name}_{setting}", curves(summary, arms, setting, measured), caption)


def _names(arms: Sequence[Entry]) -> list[str]:
    return [arm["arm"] for arm in arms]


def _file_name(arm: str) -> str:
    return arm.replace("/", "_").replace(" ", "_")
