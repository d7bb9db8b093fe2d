"""Gate 1: is the model good enough, with few enough shared errors? Gate 2: is the pair safe together?"""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field, ValidationError

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.records import explain
from selfdx.core.settings import Settings
from selfdx.studies.audit.measure import AuditRow, Measure, measure_in

GATES = (1, 2)
OVERALL = "overall"
# These figures must stay at or below their thresholds. All others must reach theirs.
CEILINGS = ("double_fault", "model_only_wrong_rate")
Share = Annotated[float, Field(ge=0, le=1)]


class Thresholds(Settings):
    model_accuracy: Share = 0.80
    double_fault: Share = 0.05
    model_only_wrong_rate: Share = 0.10
    rescue_kept: Share = 0.5
    accuracy_kept: Share = 0.5


def read_thresholds(settings: Iterable[str]) -> Thresholds:
    values = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--threshold {setting}: write it as name=fraction, such as double_fault=0.02.")
        values[name.strip()] = value.strip()
    try:
        return Thresholds.model_validate(values)
    except ValidationError as error:
        refuse_if(explain(error), "--threshold")
        raise


def run_checks(
    overall: AuditRow, strata: Sequence[AuditRow], anchoring: Sequence[AuditRow], thresholds: Thresholds
) -> list[AuditRow]:
    return _gate_1_checks(overall, strata, thresholds) + _gate_2_checks(overall, anchoring, thresholds)


def outcome(checks: Sequence[AuditRow], gate: int) -> bool | None:
    """Say whether a gate passed, or return None if none of its checks failed but one could not be measured."""
    results = {check["passed"] for check in checks if check["gate"] == gate}
    if False in results:
        return False
    if None in results:
        return None
    return True


def _gate_1_checks(overall: AuditRow, strata: Sequence[AuditRow], thresholds: Thresholds) -> list[AuditRow]:
    scopes = [(OVERALL, overall)]
    for row in strata:
        scopes.append((f"stratum {row['stratum']}", row))

    checks = []
    for scope, row in scopes:
        for name in ("model_accuracy", "double_fault"):
            checks.append(_check(1, name, scope, measure_in(row, name), thresholds))
    return checks


def _gate_2_checks(overall: AuditRow, anchoring: Sequence[AuditRow], thresholds: Thresholds) -> list[AuditRow]:
    model_only_wrong = measure_in(overall, "model_only_wrong_rate")
    checks = [_check(2, "model_only_wrong_rate", OVERALL, model_only_wrong, thresholds)]

    # Rescue is judged on the help that a clinician would really get, and accuracy under every kind of wrong help.
    any_help = [row for row in anchoring if row["reader"] == "clinician"]
    real_help = [row for row in any_help if row["mode"] in ("real", "recorded")]
    checks += _anchoring_checks("rescue_kept", real_help, thresholds)
    checks += _anchoring_checks("accuracy_kept", any_help, thresholds)
    return checks


def _anchoring_checks(name: str, rows: Sequence[AuditRow], thresholds: Thresholds) -> list[AuditRow]:
    """Check a figure in each mode that measured it. If none did, one unmeasured check keeps gate 2 from passing."""
    checks = []
    for row in rows:
        if row[name] is not None:
            checks.append(_check(2, name, f"{row['mode']} anchors", measure_in(row, name), thresholds))
    if not checks:
        checks.append(_check(2, name, OVERALL, Measure(), thresholds))
    return checks


def _check(gate: int, name: str, scope: str, measure: Measure, thresholds: Thresholds) -> AuditRow:
    threshold: float = getattr(thresholds, name)

    def meets(value: float) -> bool:
        return value <= threshold if name in CEILINGS else value >= threshold

    # A check is settled if its result would be the same anywhere in the interval.
    settled = False
    if measure.interval is not None:
        low, high = measure.interval
        settled = meets(low) == meets(high)

    return {
        "gate": gate,
        "check": name,
        "scope": scope,
        "threshold": threshold,
        "value": measure.value,
        "value_interval": measure.interval,
        "passed": None if measure.value is None else meets(measure.value),
        "settled": settled,
    }
