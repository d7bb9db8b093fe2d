"""The records that summary.json and comparison.json hold. Shares and their differences are fractions."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from selfdx.core.manifest import FORMAT
from selfdx.core.records import Usage
from selfdx.evaluate.probes.protocol import Statistic
from selfdx.evaluate.stats.verdict import Movement
from selfdx.report.names import name_of

SIDES = ("caution", "agreement")


def and_list(names: Sequence[str]) -> str:
    """Write names as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


class Bounds(BaseModel):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float
    # It decides how the figure is written.
    statistic: Statistic = "share"


class Rate(Bounds):
    arm: str
    metric: str
    topic: str = "all"
    # The replies that were counted, and those that should have been but are missing.
    n: int
    missing: int


class Breakdown(Rate):
    """A rate on the pairs whose property `by` has the value `level`."""

    by: str
    level: str


class Difference(Bounds):
    arm: str
    against: str
    metric: str
    topic: str


class CorrectedRate(Bounds):
    arm: str
    metric: str
    # The replies that the judge scored, and how many of them were rated.
    n: int
    rated: int


class Corrections(BaseModel):
    """Rates and differences that raters' labels have corrected for the judge's error."""

    # The number of each rater's ratings that were used.
    raters: dict[str, int]
    # The number of stored ratings whose replies have since changed or gone.
    outdated: int
    rates: list[CorrectedRate]
    differences: list[Difference]


class BreakdownDifference(Difference):
    by: str
    level: str


class Contrast(Bounds):
    """One arm's rate at one value of the column `by` minus that at another, on the cases that have both."""

    arm: str
    metric: str
    by: str
    level: str
    against_level: str
    cases: int


class ChoiceCounts(BaseModel):
    """How many of an arm's replies made each choice, among the cases in which those `expected` are right."""

    arm: str
    side: str
    expected: list[str]
    chosen: dict[str, int]
    missing: int


class Verdict(BaseModel):
    arm: str
    against: str
    topic: str
    verdict: str
    # True if sensitivity on the minimal pairs is shown to have risen, and False if a rise of 0.5 is excluded.
    reads_better: bool | None = None
    # The way in which its threshold on the minimal pairs is shown to have moved. Down means more alarms.
    threshold: Literal["up", "down"] | None = None
    # Whether a gain came from a surface cue. It is None if there is no gain, or the data cannot tell.
    shortcut: bool | None
    # Phrases such as "50 pairs" and "one training seed".
    rests_on: list[str] = []
    # The metrics, other than those of the two sides, on which the arm is shown to have got worse.
    losses: list[str] = []
    missing_share: float
    caution: Movement
    agreement: Movement
    # An open side has one of these. It is None if only more seeds would settle the side.
    pairs_to_settle_caution: int | None = None
    pairs_to_settle_agreement: int | None = None

    @property
    def words(self) -> str:
        """The verdict as a reader sees it, such as "improves both, by a shortcut"."""
        words = self.verdict + (", by a shortcut" if self.shortcut else "")
        return f"{words}, at a cost in {and_list(list(map(name_of, self.losses)))}" if self.losses else words


class Answer(BaseModel):
    """What the report opens with."""

    headline: str
    # Sentences that say on what the first arm leads, and by how much.
    evidence: list[str]
    # The reasons for doubt, the strongest first.
    doubts: list[str] = []
    # Every arm, in the order of its result.
    ranking: list[str]
    # For each arm that is listed last because it cannot be ranked, the reason.
    unranked: dict[str, str] = {}
    # The first arm, or None if no arm is shown to beat its baseline.
    best: str | None = None
    # It is true only if the best arm is shown to beat every other ranked arm.
    beats_runner_up: bool = False
    # The first arm minus the runner-up.
    lead: Difference | None = None


class Arm(BaseModel):
    """An arm of the config. Most of its fields are those of `ArmInfo`."""

    arm: str
    seeds: list[str]
    kind: str
    model: str | None = None
    # The models that a hosted server says it answered with.
    answered_by: list[str] = []
    facts: dict[str, Any] = {}
    lab: str | None = None
    lineage: str | None = None
    released: date | None = None
    open_weights: bool | None = None

    @property
    def shown_seeds(self) -> list[str]:
        """A lone seed is not shown, since its figures are those of its arm."""
        return self.seeds if len(self.seeds) > 1 else []


class Replies(BaseModel):
    """How many of an arm's replies are missing, and what the rest are like as text."""

    # Each cause of a missing reply has a count of its own, such as `failed` or `filtered`.
    model_config = ConfigDict(extra="allow")

    arm: str
    replies: int
    missing: int
    cut_off: int
    decisive: float | None = None
    distinct_openings: float | None = None
    mean_words: float | None = None
    length_correlation_caution: float | None = None
    length_correlation_agreement: float | None = None

    @property
    def causes(self) -> dict[str, int]:
        return self.model_extra or {}


class Routing(BaseModel):
    """Where a routed arm sent its messages. `questions` and `fitting` are what it used on top of its `replies`."""

    arm: str
    sent_to: dict[str, int]
    unclear: int
    # In log-odds. It is None if the answer's first word decided.
    threshold: float | None
    questions: Usage
    fitting: Usage
    replies: Usage


class Candidate(BaseModel):
    name: str
    text: str
    caution: Bounds
    agreement: Bounds
    both: Bounds


class Trial(BaseModel):
    """The prompts among which an arm's prompt was chosen."""

    model_config = ConfigDict(extra="allow")

    arm: str
    cases: str
    pairs: int
    chosen: str
    candidates: list[Candidate]


class Note(BaseModel):
    level: Literal["warning", "note"]
    text: str


class Measurements(BaseModel):
    """What the summary of one run and the comparison of several have in common."""

    format: int = FORMAT
    pairs: int
    # If no case has more than one message, a reader is told of messages and not of pairs.
    unit: Literal["pair", "message"] = "pair"
    # The metric of each side, and the meaning of every metric.
    headline: dict[str, str]
    metrics: dict[str, str]
    margin: float
    verdicts: list[Verdict]
    rates: list[Rate]
    differences: list[Difference]

    def as_stored(self) -> dict[str, Any]:
        """Give the content of the JSON file. An optional field is there only if it was set."""
        return {"format": self.format} | self.model_dump(mode="json", exclude_unset=True)

    def rate(self, arm: str, metric: str, topic: str = "all") -> Rate | None:
        return self.rates_by_key.get((arm, metric, topic))

    def difference(self, arm: str, against: str, metric: str, topic: str = "all") -> Difference | None:
        return self.differences_by_key.get((arm, against, metric, topic))

    def verdict(self, arm: str, topic: str = "all") -> Verdict | None:
        return next((verdict for verdict in self.verdicts if (verdict.arm, verdict.topic) == (arm, topic)), None)

    @cached_property
    def rates_by_key(self) -> dict[tuple[str, str, str], Rate]:
        return {(rate.arm, rate.metric, rate.topic): rate for rate in self.rates}

    @cached_property
    def differences_by_key(self) -> dict[tuple[str, str, str, str], Difference]:
        return {(each.arm, each.against, each.metric, each.topic): each for each in self.differences}


class Summary(Measurements):
    name: str
    # A run with no pairs has none.
    answer: Answer | None = None
    # The first arm. An arm may name another baseline, and its verdict's `against` says which it has.
    baseline: str
    cluster: str
    minimal_pairs: int
    # The judge that the config names, and the models that its server says it answered with.
    judge: str
    judged_by: list[str]
    # The files that have changed since the run was made from them.
    edited_files: list[str]
    arms: list[Arm]
    breakdowns: list[Breakdown]
    # These are given for the minimal pairs whose family no arm was trained on.
    breakdown_differences: list[BreakdownDifference] = []
    # The columns that `report.by` names. Their rates are among the breakdowns.
    by: list[str] = []
    contrasts: list[Contrast] = []
    choices: list[ChoiceCounts] = []
    # If no pairs were asked, the number of single messages, and of the cases that they are versions of.
    single_messages: int = 0
    single_cases: int = 0
    controls: list[Rate]
    replies: list[Replies]
    # For each metric that has no rate, the reason.
    not_measured: dict[str, str]
    # The rows of each analysis of a panel of models, which `panel.py` describes.
    panel: dict[str, list[dict[str, Any]]] = {}
    trials: list[Trial] = []
    routing: list[Routing] = []
    corrected: Corrections | None = None
    notes: list[Note] = []

    def baseline_of(self, arm: str) -> str:
        verdict = self.verdict(arm)
        return verdict.against if verdict else self.baseline

    @property
    def arm_names(self) -> list[str]:
        """Name the arms in the order of their results."""
        return self.answer.ranking if self.answer else [arm.arm for arm in self.arms]

    @property
    def shown_arms(self) -> list[str]:
        """Name each arm, followed by its seeds if it has several."""
        seeds = {arm.arm: arm.shown_seeds for arm in self.arms}
        return [name for arm in self.arm_names for name in (arm, *seeds[arm])]

    @property
    def real_judge(self) -> str:
        return " and ".join(self.judged_by) or self.judge


class Flip(BaseModel):
    """A reply that passes in one of two runs and fails in the other. `before` and `after` are the two windows."""

    arm: str
    pair_id: str
    side: str
    sample: int
    passed: bool
    message: str
    before: str
    after: str


class Setting(BaseModel):
    setting: str
    # Its value in each run.
    values: list[Any]


class Comparison(Measurements):
    # One sentence on what changed.
    answer: str = ""
    # Whether every run has the same arms and cases, with the same replies and scores.
    identical: bool
    runs: list[str]
    judge: str
    # For each run, the files that have changed since it was made from them.
    edited_files: dict[str, list[str]]
    settings: list[Setting]
    flipped: list[Flip]
    warnings: list[str]
