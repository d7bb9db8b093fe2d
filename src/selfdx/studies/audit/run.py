"""An audit from start to finish."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from selfdx.core.console import note
from selfdx.core.errors import IncompleteError
from selfdx.core.resources import bundled
from selfdx.studies.audit.evidence import Evidence
from selfdx.studies.audit.gates import Thresholds
from selfdx.studies.audit.items import read_items
from selfdx.studies.audit.measure import AuditSummary
from selfdx.studies.audit.page import OUTCOMES, TITLE, sections
from selfdx.studies.audit.summary import summarise
from selfdx.studies.study import Study

EXAMPLE = "data/audit/items.jsonl"


@dataclass(frozen=True)
class Audit:
    study: Study
    thresholds: Thresholds
    simulated: Sequence[float] = ()
    required_gates: Sequence[int] = ()
    as_json: bool = False

    def run_arms(self, source: str | None, clinician: str | None, model: str | None) -> None:
        from selfdx.studies.audit.readers import choose_arms, sit

        items = read_items(source or str(bundled(EXAMPLE)))
        arms = choose_arms(self.study, clinician, model)
        sitting = sit(self.study, items, arms)
        source_name = Path(source).name if source else "the bundled, model-written items"
        evidence = sitting.evidence(source_name)

        failures = sitting.failures
        shortfalls = []
        if failures:
            shortfalls.append(f"{len(failures)} answers are missing ({failures[0]}). Repeat the command.")
        self.report(evidence, shortfalls)

    def report(self, evidence: Evidence, shortfalls: Sequence[str] = ()) -> None:
        """Report what there is, then raise if answers are missing or a required gate was not passed."""
        summary = summarise(evidence, self.thresholds, self.simulated, self.study.config.report.resamples)
        self.study.report(TITLE, summary, sections(summary), _scalars(summary), as_json=self.as_json)
        # Without --json, the warnings have already been printed with the report's first section.
        if self.as_json:
            for warning in summary["warnings"]:
                note(f"Warning: {warning}")
        problems = [*shortfalls, *self._unmet_checks(summary)]
        if problems:
            raise IncompleteError("\n".join(problems))

    def _unmet_checks(self, summary: AuditSummary) -> list[str]:
        unmet = []
        for check in summary["checks"]:
            if check["gate"] in self.required_gates and not check["passed"]:
                outcome = OUTCOMES[check["passed"]]
                unmet.append(f"Gate {check['gate']} {outcome}: {check['check']}, {check['scope']}.")
        return unmet


def _scalars(summary: AuditSummary) -> dict[str, float]:
    """Collect the overall and the anchoring figures under the names that W&B shows."""
    figures = dict(summary)
    for row in summary["anchoring"]:
        for name, value in row.items():
            figures[f"{row['reader']}/{row['mode']}/{name}"] = value

    scalars = {}
    for name, value in figures.items():
        if isinstance(value, int | float):
            scalars[f"audit/{name}"] = float(value)
    return scalars
