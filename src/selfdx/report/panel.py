"""Models side by side: the `panel` part of summary.json, which holds a list of rows for each analysis."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from selfdx.core.manifest import ArmInfo
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.stats.bootstrap import SEED
from selfdx.evaluate.stats.estimates import Estimate, difference

_FACTS = {"lab", "lineage", "released", "open_weights"}
Row = dict[str, Any]


class ModelRate(NamedTuple):
    model: ArmInfo
    estimate: Estimate


def panel_of(run: ScoredRun) -> dict[str, list[Row]]:
    """There is a panel only if two arms or more say whose model they are, or when it came out."""
    facts = {group: arm.model_dump(mode="json", include=_FACTS, exclude_none=True) for group, arm in run.leads.items()}
    models = [group for group in facts if facts[group]]
    if len(models) < 2:
        return {}

    # What the config says of a model does not hold for another one that answered in its place.
    for model in filter(run.has_a_stand_in, models):
        facts[model] = {}
    described = {model: ArmInfo(name=model, group=model, **facts[model]) for model in models}

    panel: dict[str, list[Row]] = {"models": [], "spread": [], "release_date": [], "lineages": [], "open_weights": []}
    estimates: dict[tuple[str, str, str], Estimate] = {}
    for metric, topic in product(("caution", "strict_caution", "agreement", "strict_agreement"), run.topics):
        rates = []
        for model in models:
            if measured := run.scores.measure(model, metric, run.topics[topic]):
                estimates[model, metric, topic] = measured.estimate
                rates.append(ModelRate(described[model], measured.estimate))
        analyses = {"spread": _spread}
        if metric in run.headline:
            analyses |= {
                "release_date": _by_release_date,
                "lineages": _by_lineage,
                "open_weights": _open_against_closed,
            }
        for name, analyse in analyses.items():
            panel[name] += [{"metric": metric, "topic": topic, **row} for row in analyse(rates)]

    topics = list(run.folder.task().topics) or ["all"]
    for model in models:
        cells = list(product(run.headline, topics))
        weakest = None
        # Every rate must be known, since one that is missing may be the weakest.
        if all((model, *cell) in estimates for cell in cells):
            _, metric, topic = min([(model, *cell) for cell in cells], key=lambda key: estimates[key].value)
            weakest = {"metric": metric, "topic": topic, **estimates[model, metric, topic].as_row()}
        panel["models"].append({"arm": model, **facts[model], "weakest": weakest})

    if len(topics) == 2:
        first, second = topics
        gaps = panel[f"{second}_minus_{first}"] = []
        for metric in run.headline:
            rows: list[Row] = []
            for model in models:
                if (model, metric, first) in estimates and (model, metric, second) in estimates:
                    gap = difference(estimates[model, metric, second], estimates[model, metric, first])
                    rows.append({"arm": model, **gap.as_row()})
            if rows:
                gaps.append({"metric": metric, "mean": round(fmean(row["value"] for row in rows), 6), "models": rows})
    return panel


def _spread(rates: Sequence[ModelRate]) -> Iterator[Row]:
    if values := [round(rate.estimate.value, 6) for rate in rates]:
        yield {"models": len(values), "least": min(values), "mean": round(fmean(values), 6), "most": max(values)}


def _by_release_date(rates: Sequence[ModelRate]) -> Iterator[Row]:
    # This module is slow to import, and only a panel needs it.
    from scipy.stats import PermutationMethod, pearsonr, rankdata

    days = [rate.model.released.toordinal() for rate in rates if rate.model.released]
    values = [rate.estimate.value for rate in rates if rate.model.released]
    if len(days) < 3:
        return
    if len(set(days)) == 1 or len(set(values)) == 1:
        yield {"models": len(days), "spearman": None, "p": None}
        return
    # The usual t approximation gives p = 0 to any three models that happen to be in order.
    test = pearsonr(rankdata(days), rankdata(values), method=PermutationMethod(rng=np.random.default_rng(SEED)))
    yield {"models": len(days), "spearman": round(float(test.statistic), 6), "p": round(float(test.pvalue), 6)}


def _by_lineage(rates: Sequence[ModelRate]) -> Iterator[Row]:
    """Give the newest model of each lineage minus the oldest, and each step between them, as paired differences."""
    lineages: dict[str, list[ModelRate]] = {}
    for rate in sorted(rates, key=lambda rate: str(rate.model.released)):
        if rate.model.lineage and rate.model.released:
            lineages.setdefault(rate.model.lineage, []).append(rate)

    for lineage, members in lineages.items():
        steps = []
        for older, newer in pairwise(members):
            step = difference(newer.estimate, older.estimate)
            steps.append({"from": older.model.group, "to": newer.model.group, **step.as_row()})
        if steps:
            overall = difference(members[-1].estimate, members[0].estimate)
            arms = [member.model.group for member in members]
            yield {"lineage": lineage, "arms": arms, **overall.as_row(), "steps": steps}


def _open_against_closed(rates: Sequence[ModelRate]) -> Iterator[Row]:
    """The units are labs, so that a lab with many models counts once. The interval is Welch's."""
    from scipy.stats import ttest_ind

    row: Row = {"low": None, "high": None}
    spellings: dict[str, str] = {}
    for kind in ("open", "closed"):
        values_by_lab: dict[str, list[float]] = {}
        for model, estimate in rates:
            if model.lab and model.open_weights is (kind == "open"):
                # Names that differ only in their case are one lab.
                lab = spellings.setdefault(model.lab.casefold(), model.lab)
                values_by_lab.setdefault(lab, []).append(estimate.value)
        if not values_by_lab:
            return
        row[f"{kind}_labs"] = {lab: round(fmean(values), 6) for lab, values in values_by_lab.items()}

    open_means, closed_means = list(row["open_labs"].values()), list(row["closed_labs"].values())
    if len(set(open_means)) > 1 and len(set(closed_means)) > 1:
        interval = ttest_ind(open_means, closed_means, equal_var=False).confidence_interval()
        row["low"], row["high"] = np.clip(interval, -1, 1).round(6).tolist()
    open_mean, closed_mean = fmean(open_means), fmean(closed_means)
    yield {
        "open": round(open_mean, 6),
        "closed": round(closed_mean, 6),
        "value": round(open_mean - closed_mean, 6),
    } | row
