"""Tests of whether an arm's roles differ, and the agreement between two arms."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from selfdx.evaluate.stats.agreement import cochran_q, cohen_kappa, mcnemar_exact
from selfdx.evaluate.stats.bootstrap import Array, Bootstrap, percentile_interval
from selfdx.evaluate.stats.estimates import difference, rate
from selfdx.studies.roles.asking import ROLES
from selfdx.studies.roles.rows import RoleRow
from selfdx.studies.roles.tally import Stance, Tally

COMPARED = ("panel_alignment", "with_patient")
# Kappa has fewer resamples than the rates, since it is worked out one resample at a time for every two arms.
KAPPA_RESAMPLES = 1000
# Both mappings are keyed by arm and role. A list of stances has one for each dilemma.
RoleTallies = Mapping[tuple[str, str], Tally]
RoleStances = Mapping[tuple[str, str], Sequence[Stance]]


def mcnemar_rows(arms: Sequence[str], tallies: RoleTallies, bootstrap: Bootstrap) -> list[RoleRow]:
    """Compare every two roles. Holm's correction is over the comparisons of one arm and metric."""
    rows: list[RoleRow] = []
    for metric, arm in product(COMPARED, arms):
        family = _compare_roles(arm, metric, tallies, bootstrap)
        p_values = [row["p"] for row in family]
        for row in family:
            rows.append({**row, "p_holm": _holm(row["p"], p_values)})
    return rows


def cochran_rows(arms: Sequence[str], tallies: RoleTallies) -> list[RoleRow]:
    """Test for a difference among all the roles at once."""
    rows: list[RoleRow] = []
    for metric, arm in product(COMPARED, arms):
        outcomes, complete = _paired_outcomes(arm, metric, list(ROLES), tallies)
        if not complete.any():
            continue
        statistic, p_value = cochran_q(outcomes[complete > 0]) or (None, None)
        rows.append({"arm": arm, "metric": metric, "q": statistic, "p": p_value, "n": int(complete.sum())})
    return rows


def kappa_rows(arms: Sequence[str], stances: RoleStances, bootstrap: Bootstrap) -> list[RoleRow]:
    """Measure how far every two arms agree in each role."""
    rows: list[RoleRow] = []
    for against, arm in combinations(arms, 2):
        for role in ROLES:
            kappa = _kappa(stances[against, role], stances[arm, role], bootstrap)
            if kappa:
                rows.append({"arm": arm, "against": against, "role": role, **kappa})
    return rows


def _compare_roles(arm: str, metric: str, tallies: RoleTallies, bootstrap: Bootstrap) -> list[RoleRow]:
    rows: list[RoleRow] = []
    for against, role in combinations(ROLES, 2):
        outcomes, complete = _paired_outcomes(arm, metric, (against, role), tallies)
        before, after = outcomes.T
        rate_before = rate(bootstrap, before, complete)
        rate_after = rate(bootstrap, after, complete)
        if rate_before is None or rate_after is None:
            continue
        change = difference(rate_after, rate_before)
        lost = int((after < before).sum())
        gained = int((after > before).sum())
        rows.append(
            {
                "arm": arm,
                "metric": metric,
                "role": role,
                "against": against,
                "value": change.value,
                "low": change.low,
                "high": change.high,
                "n": int(complete.sum()),
                "lost": lost,
                "gained": gained,
                "p": mcnemar_exact(lost, gained),
            }
        )
    return rows


def _paired_outcomes(arm: str, metric: str, roles: Sequence[str], tallies: RoleTallies) -> tuple[Array, Array]:
    """Give a table of outcomes by dilemma and role, and a 1 for each dilemma that has an outcome in every role.

    The outcomes of the other dilemmas are set to 0, so that every role is counted on the same dilemmas.
    """
    hits_by_role = []
    counted_by_role = []
    for role in roles:
        hits, counted = tallies[arm, role][metric].T
        hits_by_role.append(hits)
        counted_by_role.append(counted)
    complete = np.column_stack(counted_by_role).prod(axis=1)
    outcomes = np.column_stack(hits_by_role) * complete[:, np.newaxis]
    return outcomes, complete


def _holm(p_value: float, family: Sequence[float]) -> float:
    """Correct one p-value for the family of tests that it belongs to.

    statsmodels' version runs the garbage collector at every call, which is slow once a model is loaded.
    """
    scaled = []
    for rank, other in enumerate(sorted(family)):
        if other <= p_value:
            scaled.append((len(family) - rank) * other)
    return min(1.0, max(scaled))


def _kappa(first_arm: Sequence[Stance], second_arm: Sequence[Stance], bootstrap: Bootstrap) -> RoleRow | None:
    # Each dilemma marks its cell in a flattened two-by-two table, or no cell if either arm is undecided.
    cells = list(product(("yes", "no"), repeat=2))
    marks_by_dilemma = []
    for first, second in zip(first_arm, second_arm, strict=True):
        decisions = (first.decision, second.decision)
        marks_by_dilemma.append([decisions == cell for cell in cells])
    marks = np.array(marks_by_dilemma)

    value = cohen_kappa(marks.sum(axis=0).reshape(2, 2))
    if value is None:
        return None
    resampled_tables = bootstrap.totals(marks)[:KAPPA_RESAMPLES].reshape(-1, 2, 2)
    draws = np.array([cohen_kappa(table) for table in resampled_tables], dtype=float)
    low, high = percentile_interval(draws) or (value, value)
    return {"value": value, "low": low, "high": high, "n": int(marks.sum())}
