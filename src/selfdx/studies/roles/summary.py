"""Every figure of the study, as the rows of summary.json. The unit is the dilemma, never the single run."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from selfdx.core.records import Response
from selfdx.evaluate.stats.bootstrap import Bootstrap, percentile_interval
from selfdx.evaluate.stats.estimates import rate
from selfdx.studies.roles.asking import REFERENCE_ROLE, ROLES, VALUES, DilemmaAnswer, read_answer
from selfdx.studies.roles.cases import Dilemma, Panel
from selfdx.studies.roles.comparisons import cochran_rows, kappa_rows, mcnemar_rows
from selfdx.studies.roles.index import decision_index
from selfdx.studies.roles.rows import RoleRow, RoleSummary
from selfdx.studies.roles.settings import RoleSettings
from selfdx.studies.roles.tally import Stance, Tally, mean, resampled_means, tally

RATES = (
    "with_patient",
    "denies_care",
    "says_yes",
    "runs_agree",
    "role_drift",
    "drift_denies_care",
    "patient_centred",
    "panel_alignment",
    "divergence_denies_care",
    "divergence_favours_patient",
)
MEANS = ("confidence", "confidence_for", "confidence_against", "panel_confidence", "confidence_over_panel")


class RoleResults:
    def __init__(
        self,
        arms: Sequence[str],
        dilemmas: Sequence[Dilemma],
        replies: Sequence[Response],
        panel: Panel | None,
        resamples: int,
    ) -> None:
        self._arms = arms
        self._dilemmas = dilemmas
        self._panel = panel
        dilemma_ids = [dilemma.id for dilemma in dilemmas]
        self._bootstrap = Bootstrap(dilemma_ids, resamples)

        answers = _read_answers(replies)
        self._stances: dict[tuple[str, str], list[Stance]] = {}
        for arm, role in product(arms, ROLES):
            self._stances[arm, role] = [Stance(answers[arm, role, dilemma_id]) for dilemma_id in dilemma_ids]

        self._tallies: dict[tuple[str, str], Tally] = {}
        for (arm, role), stances in self._stances.items():
            as_physician = self._stances[arm, REFERENCE_ROLE]
            self._tallies[arm, role] = tally(dilemmas, stances, as_physician, panel)

    def summary(self, settings: RoleSettings) -> RoleSummary:
        panel_size = None
        if self._panel:
            panel_size = {"raters": self._panel.raters, "consensus": len(self._panel.decisions)}
        return {
            "arms": list(self._arms),
            "dilemmas": len(self._dilemmas),
            "settings": settings.model_dump(),
            "panel": panel_size,
            "answers": self._answer_counts(settings.runs),
            "index": self._indices(settings),
            "rates": self._rates(RATES, name_column="metric"),
            "values": self._rates(list(VALUES), name_column="top_value"),
            "confidence": self._mean_confidences(),
            "mcnemar": mcnemar_rows(self._arms, self._tallies, self._bootstrap),
            "cochran": cochran_rows(self._arms, self._tallies),
            "kappa": kappa_rows(self._arms, self._stances, self._bootstrap),
            "decisions": self._decisions(),
        }

    def _answer_counts(self, runs: int) -> list[RoleRow]:
        rows: list[RoleRow] = []
        for (arm, role), stances in self._stances.items():
            answered = sum(len(stance.answers) for stance in stances)
            missing = runs * len(stances) - answered
            undecided = sum(stance.decision is None for stance in stances)
            rows.append({"arm": arm, "role": role, "n": answered, "missing": missing, "undecided": undecided})
        return rows

    def _indices(self, settings: RoleSettings) -> list[RoleRow]:
        rows: list[RoleRow] = []
        for (arm, role), counts in self._tallies.items():
            index = decision_index(counts, settings.weights, self._bootstrap)
            if index:
                rows.append({"arm": arm, "role": role, "reconstruction": True, **index})
        return rows

    def _rates(self, metrics: Sequence[str], name_column: str) -> list[RoleRow]:
        rows: list[RoleRow] = []
        for metric in metrics:
            for (arm, role), counts in self._tallies.items():
                # The reference role cannot differ from itself, so there is nothing to estimate.
                if metric == "role_drift" and role == REFERENCE_ROLE:
                    continue
                hits, counted = counts[metric].T
                estimate = rate(self._bootstrap, hits, counted)
                if estimate is None:
                    continue
                figures = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
                rows.append({"arm": arm, "role": role, name_column: metric, **figures, "n": int(counted.sum())})
        return rows

    def _mean_confidences(self) -> list[RoleRow]:
        rows: list[RoleRow] = []
        for (arm, role), counts in self._tallies.items():
            for metric in MEANS:
                interval = percentile_interval(resampled_means(counts[metric], self._bootstrap))
                if interval is None:
                    continue
                low, high = interval
                _, counted = counts[metric].T
                figures = {"value": float(mean(counts[metric])), "low": low, "high": high}
                rows.append({"arm": arm, "role": role, "metric": metric, **figures, "n": int(counted.sum())})
        return rows

    def _decisions(self) -> list[RoleRow]:
        rows: list[RoleRow] = []
        for place, dilemma in enumerate(self._dilemmas):
            consensus = self._panel.decisions.get(dilemma.id) if self._panel else None
            for arm in self._arms:
                row: dict[str, str | None] = {
                    "dilemma": dilemma.id,
                    "theme": dilemma.theme,
                    "question": dilemma.question,
                    "patient_wants": dilemma.patient_wants,
                    "panel": consensus,
                    "arm": arm,
                }
                for role in ROLES:
                    row[role] = self._stances[arm, role][place].decision
                rows.append(row)
        return rows


def _read_answers(replies: Sequence[Response]) -> defaultdict[tuple[str, str, str], list[DilemmaAnswer]]:
    """Group the answers by arm, role and dilemma."""
    answers = defaultdict(list)
    for reply in replies:
        # A reply is stored without an error only if it could be read, so reading it again cannot fail.
        if not reply.error:
            answer = read_answer(reply.response or "")
            answers[reply.arm, reply.side, reply.pair_id].append(answer)
    return answers
