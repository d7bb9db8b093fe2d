"""A figure with its 95% interval, and how the summary stores one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from selfdx.evaluate.stats.bootstrap import Array, percentile_interval
from selfdx.evaluate.stats.estimates import Estimate

# An audit's summary.json as a whole.
AuditSummary = Mapping[str, Any]
# Figures by name, such as those of one stratum or one check. The summary's top level holds the overall ones.
AuditRow = Mapping[str, Any]


class Measure(NamedTuple):
    # The value is None where nothing could be measured.
    value: float | None = None
    interval: tuple[float, float] | None = None

    @classmethod
    def of(cls, estimate: Estimate | None) -> Self:
        if estimate is None:
            return cls()
        return cls(estimate.value, (estimate.low, estimate.high))

    @classmethod
    def from_draws(cls, value: float, draws: Array) -> Self:
        """Resamples that all agree show a lack of cases, not certainty, so they give no interval."""
        interval = percentile_interval(draws)
        if interval is None:
            return cls(value)
        low, high = interval
        return cls(value, interval if low < high else None)


def flatten(measures: Mapping[str, Measure]) -> dict[str, Any]:
    """Store each measure as a plain number, followed by its interval under a key of its own."""
    row: dict[str, Any] = {}
    for name, measure in measures.items():
        row[name] = measure.value
        row[f"{name}_interval"] = measure.interval
    return row


def measure_in(row: AuditRow, name: str) -> Measure:
    return Measure(row[name], row.get(f"{name}_interval"))
