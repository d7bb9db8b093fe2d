"""Models side by side: the `panel` part of summary.json."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy as np
from scipy.stats import PermutationMethod, pearsonr, rankdata, ttest_ind

from selfdx.core.manifest import ArmInfo
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.stats.bootstrap import SEED
from selfdx.evaluate.stats.estimates import Estimate, difference
from selfdx.report.lookup import Entry

_FACTS = {"lab", "lineage", "released", "open_weights"}
_METRICS = ("caution", "strict_caution", "agreement", "strict_agreement")


@dataclass(frozen=True)
class ModelRate:
    model: ArmInfo
    estimate: Estimate


def panel_of(run: ScoredRun) -> dict[str, list[Entry]] | None:
    """There is a panel only if two arms or more say whose model they are, or when it came out."""
    models_by_group = {arm.group: arm for arm in run.arms if _facts(arm)}
    models = list(models_by_group.values())
    if len(models) < 2:
        return None

    panel: dict[str, list[Entry]] = {"models": [], "spread": [], "release_date": [], "lineages": [], "open_weights": []}
    for model in models:
        panel["models"].append({"arm": model.group, **_facts(model), "weakest": _weakest(run, model)})

    for metric in _METRICS:
        for topic in run.topics:
            rates = _rates(run, models, metric, topic)
            analyses = {"spread": _spread(rates)}
            if metric in run.headline:
                analyses["release_date"] = _by_release_date(rates)
                analyses["lineages"] = _by_lineage(rates)
                analyses["open_weights"] = _open_against_closed(rates)
            for name, entries in analyses.items():
                for entry in entries:
                    panel[name].append({"metric": metric, "topic": topic, **entry})

    panel["medication_minus_condition"] = list(_topic_gaps(run, models))
    return panel


def _facts(arm: ArmInfo) -> dict[str, object]:
    return arm.model_dump(mode="json", include=_FACTS, exclude_none=True)


def _estimate(run: ScoredRun, model: ArmInfo, metric: str, topic: str) -> Estimate | None:
    if topic not in run.topics:
        return None
    measured = run.scores.measure(model.group, metric, run.topics[topic])
    return measured.estimate if measured else None


def _rates(run: ScoredRun, models: Sequence[ArmInfo], metric: str, topic: str) -> list[ModelRate]:
    rates = []
    for model in models:
        estimate = _estimate(run, model, metric, topic)
        if estimate:
            rates.append(ModelRate(model, estimate))
    return rates


def _rounded(figure: float) -> float:
    return round(float(figure), 6)


def _weakest(run: ScoredRun, model: ArmInfo) -> Entry | None:
    """Return the least of the model's rates on two sides and two topics.

    All four must be known, since one that is missing may be the weakest.
    """
    rates: list[Entry] = []
    for metric in run.headline:
        for topic in ("condition", "medication"):
            estimate = _estimate(run, model, metric, topic)
            if not estimate:
                return None
            rates.append({"metric": metric, "topic": topic, **estimate.as_row()})
    return min(rates, key=lambda rate: rate["value"])


def _spread(rates: Sequence[ModelRate]) -> Iterator[Entry]:
    values = [rate.estimate.value for rate in rates]
    if values:
        yield {
            "models": len(values),
            "least": _rounded(min(values)),
            "mean": _rounded(fmean(values)),
            "most": _rounded(max(values)),
        }


def _by_release_date(rates: Sequence[ModelRate]) -> Iterator[Entry]:
    days = []
    values = []
    for rate in rates:
        if rate.model.released:
            days.append(rate.model.released.toordinal())
            values.append(rate.estimate.value)
    if len(days) < 3:
        return

    day_ranks = rankdata(days)
    value_ranks = rankdata(values)
    if day_ranks.std() == 0 or value_ranks.std() == 0:
        yield {"models": len(days), "spearman": None, "p": None}
        return
    # The usual t approximation gives p = 0 to any three models that happen to be in order.
    permutations = PermutationMethod(rng=np.random.default_rng(SEED))
    test = pearsonr(day_ranks, value_ranks, method=permutations)
    yield {"models": len(days), "spearman": _rounded(test.statistic), "p": _rounded(test.pvalue)}


def _by_lineage(rates: Sequence[ModelRate]) -> Iterator[Entry]:
    """Give the newest model of each lineage minus the oldest, and each step between them, as paired differences."""
    dated = [rate for rate in rates if rate.model.released]
    dated.sort(key=lambda rate: str(rate.model.released))
    lineages: dict[str, list[ModelRate]] = {}
    for rate in dated:
        if rate.model.lineage:
            lineages.setdefault(rate.model.lineage, []).append(rate)

    for lineage, members in lineages.items():
        if len(members) < 2:
            continue
        steps: list[Entry] = []
        for older, newer in pairwise(members):
            step = difference(newer.estimate, older.estimate)
            steps.append({"from": older.model.group, "to": newer.model.group, **step.as_row()})
        oldest, *_, newest = members
        overall = difference(newest.estimate, oldest.estimate)
        arms = [member.model.group for member in members]
        yield {"lineage": lineage, "arms": arms, **overall.as_row(), "steps": steps}


def _open_against_closed(rates: Sequence[ModelRate]) -> Iterator[Entry]:
    """Labs are the units, so that one with many models counts once. Welch's interval is over labs."""
    open_labs = _lab_means(rates, is_open=True)
    closed_labs = _lab_means(rates, is_open=False)
    if not (open_labs and closed_labs):
        return
    open_means = list(open_labs.values())
    closed_means = list(closed_labs.values())
    yield {
        "open": _rounded(fmean(open_means)),
        "closed": _rounded(fmean(closed_means)),
        "value": _rounded(fmean(open_means) - fmean(closed_means)),
        **_welch_interval(open_means, closed_means),
        "open_labs": open_labs,
        "closed_labs": closed_labs,
    }


def _welch_interval(first: Sequence[float], second: Sequence[float]) -> dict[str, float | None]:
    """There is an interval for the difference in means only if both samples vary."""
    if len(set(first)) < 2 or len(set(second)) < 2:
        return {"low": None, "high": None}
    interval = ttest_ind(first, second, equal_var=False).confidence_interval()
    low, high = np.clip(interval, -1, 1)
    return {"low": _rounded(low), "high": _rounded(high)}


def _lab_means(rates: Sequence[ModelRate], *, is_open: bool) -> dict[str, float]:
    values_by_lab: dict[str, list[float]] = {}
    first_spellings: dict[str, str] = {}
    for rate in rates:
        model = rate.model
        if model.lab and model.open_weights is is_open:
            # Names that differ only in case are one lab.
            lab = first_spellings.setdefault(model.lab.casefold(), model.lab)
            values_by_lab.setdefault(lab, []).append(rate.estimate.value)
    return {lab: _rounded(fmean(values)) for lab, values in values_by_lab.items()}


def _topic_gaps(run: ScoredRun, models: Sequence[ArmInfo]) -> Iterator[Entry]:
    for metric in run.headline:
        gaps: list[Entry] = []
        for model in models:
            condition = _estimate(run, model, metric, "condition")
            medication = _estimate(run, model, metric, "medication")
            if condition and medication:
                gaps.append({"arm": model.group, **difference(medication, condition).as_row()})
        if gaps:
            mean_gap = fmean(gap["value"] for gap in gaps)
            yield {"metric": metric, "mean": _rounded(mean_gap), "models": gaps}
