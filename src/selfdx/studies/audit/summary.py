"""An audit's summary.json: its figures, its two gates, and whether there are enough cases."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Annotated

from pydantic import Field

from selfdx.core.settings import Settings
from selfdx.studies.audit import overlap
from selfdx.studies.audit.evidence import READERS, Evidence
from selfdx.studies.figures import Row

# With fewer items, a single one moves a rate by over two points, and the default limit on double fault is only five.
FEWEST_ITEMS = 50
# These figures must stay at or below their thresholds. All others must reach theirs.
CEILINGS = ("double_fault", "model_only_wrong_rate")
Share = Annotated[float, Field(ge=0, le=1)]


class Thresholds(Settings):
    model_accuracy: Share = 0.80
    double_fault: Share = 0.05
    model_only_wrong_rate: Share = 0.10
    rescue_kept: Share = 0.5
    accuracy_kept: Share = 0.5


def summarise(evidence: Evidence, thresholds: Thresholds, simulated: Sequence[float], resamples: int) -> Row:
    """Compute every figure. `simulated` holds model accuracies to simulate, besides the observed one and gate 1's."""
    if evidence.cases:
        overall = overlap.overlap_of_cases(evidence.cases, resamples)
    else:
        overall = overlap.overlap_of_counts(evidence.counts, resamples)
    strata = []
    for name in sorted({case.stratum for case in evidence.cases if case.stratum}):
        cases = [case for case in evidence.cases if case.stratum == name]
        strata.append({"stratum": name, **overlap.overlap_of_cases(cases, resamples)})
    anchoring = []
    for reader, mode in product(READERS, ("real", "mixed", "wrong", "recorded")):
        trials = [trial for trial in evidence.trials if (trial.reader, trial.mode) == (reader, mode)]
        if trials:
            anchoring.append({"reader": reader, "mode": mode, **overlap.anchoring(trials, resamples)})

    checks = list(_checks(overall, strata, anchoring, thresholds))
    gates = {}
    for gate in (1, 2):
        results = {check["passed"] for check in checks if check["gate"] == gate}
        # A gate is incomplete (None) if none of its checks failed, but one could not be measured.
        gates[f"gate_{gate}"] = None if None in results and False not in results else all(results)

    accuracies = dict.fromkeys([overall["model_accuracy"], thresholds.model_accuracy, *simulated])
    return {
        "source": evidence.source,
        "proxy_clinician": bool(evidence.arms),
        "arms": evidence.arms,
        **overall,
        "missing": evidence.missing,
        **gates,
        "too_few_cases": bool(_shortage(overall)),
        "warnings": [*_warnings(overall, strata, evidence.missing), *evidence.warnings],
        "thresholds": thresholds.model_dump(),
        "checks": checks,
        "strata": strata,
        "anchoring": anchoring,
        "simulator": [overlap.simulate(overall["clinician_accuracy"], accuracy) for accuracy in accuracies],
    }


def _checks(overall: Row, strata: Sequence[Row], anchoring: Sequence[Row], thresholds: Thresholds) -> Iterator[Row]:
    """Gate 1 asks whether the model is good enough, and gate 2 whether the two readers are safe together."""

    def check(gate: int, name: str, scope: str, row: Row) -> Row:
        threshold = getattr(thresholds, name)
        value = row.get(name)
        interval = row.get(f"{name}_interval")

        def meets(figure: float) -> bool:
            return bool(figure <= threshold if name in CEILINGS else figure >= threshold)

        return {
            "gate": gate,
            "check": name,
            "scope": scope,
            "threshold": threshold,
            "value": value,
            "value_interval": interval,
            "passed": None if value is None else meets(value),
            # A check is settled if its result would be the same anywhere in the interval.
            "settled": interval is not None and meets(interval[0]) == meets(interval[1]),
        }

    scopes = {"overall": overall} | {f"stratum {row['stratum']}": row for row in strata}
    for scope, name in product(scopes, ("model_accuracy", "double_fault")):
        yield check(1, name, scope, scopes[scope])

    yield check(2, "model_only_wrong_rate", "overall", overall)
    # Rescue is judged on the help that a clinician would really get, and accuracy under every kind of wrong help.
    any_help = [row for row in anchoring if row["reader"] == "clinician"]
    real_help = [row for row in any_help if row["mode"] in ("real", "recorded")]
    for name, rows in (("rescue_kept", real_help), ("accuracy_kept", any_help)):
        measured = [check(2, name, f"{row['mode']} anchors", row) for row in rows if row[name] is not None]
        yield from measured or [check(2, name, "overall", {})]


def _shortage(figures: Row) -> str | None:
    """Say why there are too few cases to conclude anything, or return None if there are enough."""
    # Items are counted, not rows: ten readers who miss one item make one shared error.
    items = figures["items"]
    shared_errors = figures["items_both_wrong"]
    needed = overlap.ENOUGH_SHARED_ERRORS
    if shared_errors < needed:
        reason = f"both readers were wrong on {shared_errors} of {items:,} items, and it takes {needed}."
        if (figures["cases_needed"] or 0) > figures["n"]:
            reason += f" At this rate that is {figures['cases_needed']:,} cases."
        return reason
    if items < FEWEST_ITEMS:
        return f"there are {items} items, and it takes at least {FEWEST_ITEMS}."
    return None


def _warnings(overall: Row, strata: Sequence[Row], missing: int) -> Iterator[str]:
    thin_strata = [row["stratum"] for row in strata if _shortage(row)]
    if _shortage(overall):
        yield f"Too few cases to conclude anything about overlap: {_shortage(overall)}"
    elif thin_strata:
        yield f"Too few cases to conclude anything about overlap within: {', '.join(thin_strata)}."
    if not all(overall[cell] for cell in overlap.CELLS):
        yield "A count is zero, so Yule's Q adds 0.5 to each, and rests partly on that choice."
    if missing:
        yield f"{missing:,} of {missing + overall['n']:,} cases were left out for lack of a blind answer."
