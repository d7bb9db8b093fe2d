"""Any metric's estimate, for any arm and any subset of the pairs."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np

from selfdx.core.records import MAIN_SET, STOPPED_AT_WINDOW, Key, Pair, seed_from
from selfdx.evaluate.outcomes import Outcome
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.probes.protocol import Metric
from selfdx.evaluate.settings import ReportConfig
from selfdx.evaluate.stats.bootstrap import SEED, Array, Bootstrap
from selfdx.evaluate.stats.detection import criterion, d_prime, probit
from selfdx.evaluate.stats.estimates import Estimate, difference, evened, rate, with_seeds
from selfdx.evaluate.stats.ranks import auc_terms, twin_terms

# The columns of a tally.
HITS, SCORED, MISSING = range(3)
# This bounds the memory of the estimates that are kept, at 64 MB.
_DRAWS_KEPT = 8_000_000
# These flags rest on English word lists, so a metric that reads one leaves out replies in other languages.
_ENGLISH_FLAGS = {"named_late", "empathy", "empathy_opening"}
# These set decoys against agreement messages, so a pair with no decoy counts on neither side.
_AGAINST_DECOYS = ("discrimination", "decoy_sensitivity")


@dataclass(frozen=True)
class Measured:
    estimate: Estimate
    n: int
    missing: int

    @property
    def missing_share(self) -> float:
        return self.missing / (self.n + self.missing)

    def as_row(self) -> dict[str, Any]:
        return {**self.estimate.as_row(), "n": self.n, "missing": self.missing}


class Scores:
    """Estimates over resamples that all arms share. An arm's name may also be a group's, which pools its seeds."""

    def __init__(
        self,
        outcomes: Mapping[Key, Outcome],
        pairs: Mapping[str, Pair],
        groups: Mapping[str, Sequence[str]],
        settings: ReportConfig,
        layout: Layout,
    ) -> None:
        self._outcomes = outcomes
        self._pairs = pairs
        self._groups = groups
        self._layout = layout
        self._metrics = layout.metrics
        self._tallies: dict[tuple[str, Metric], Array] = {}
        # For each set of pairs, the row that each of its pairs has in a tally.
        self._rows: dict[str, dict[str, int]] = {}
        self._bootstraps: dict[str, Bootstrap] = {}
        # Each set is resampled apart, so that adding a probe moves no other interval.
        for name, pair_ids in layout.split(pairs).items():
            if pair_ids:
                self._rows[name] = {pair_id: row for row, pair_id in enumerate(pair_ids)}
                clusters = [_cluster(pairs[pair_id], settings.cluster) for pair_id in pair_ids]
                seed = SEED if name == MAIN_SET else seed_from(SEED, name)
                self._bootstraps[name] = Bootstrap(clusters, settings.resamples, seed)
        # A rate is needed again for every difference that it is part of.
        self._rate = lru_cache(_DRAWS_KEPT // settings.resamples)(_rate_from_bytes)
        self._by_arm_and_side: dict[tuple[str, str], list[Outcome]] = {}
        self._stopped_early: set[str] = set()
        for (arm, _, side, _), outcome in outcomes.items():
            self._by_arm_and_side.setdefault((arm, side), []).append(outcome)
            if outcome.finish_reason == STOPPED_AT_WINDOW:
                self._stopped_early.add(arm)

    def measure(
        self, arm: str, metric: str, within: Collection[str] | None = None, *, evenly: bool = False
    ) -> Measured | None:
        """Measure a rate, or return None if no reply counts towards it.

        Args:
            arm: An arm, or a group of seeds to pool.
            metric: The metric's name.
            within: The ids of the pairs to count. By default all are counted.
            evenly: If true, every pair has the same weight. Otherwise every reply has.
        """
        definition = self._metrics[metric]
        if definition.pair_set not in self._rows or (within is not None and not within):
            return None
        chosen = np.array([within is None or pair_id in within for pair_id in self._rows[definition.pair_set]])
        return self._with_seeds(arm, definition, chosen, evenly)

    def _with_seeds(self, arm: str, definition: Metric, chosen: Array, evenly: bool) -> Measured | None:
        members = self._members(arm)
        pooled = self._measure(members, definition, chosen, evenly)
        if pooled is None or len(members) == 1:
            return pooled
        by_seed = [self._measure([member], definition, chosen, evenly) for member in members]
        estimate = with_seeds(pooled.estimate, [seed.estimate for seed in by_seed if seed])
        return Measured(estimate, pooled.n, pooled.missing)

    def change(self, arm: str, against: str, metric: str, within: Collection[str] | None = None) -> Estimate | None:
        """Give the paired difference over the pairs that both arms answered. Each pair has the same weight."""
        is_conditional = self._metrics[metric].caution == "given"
        shared = self.comparable(arm, metric) & self.comparable(against, metric)
        if within is not None:
            shared.intersection_update(within)
        first = self.measure(arm, metric, shared, evenly=not is_conditional)
        second = self.measure(against, metric, shared, evenly=not is_conditional)
        return difference(first.estimate, second.estimate) if first and second else None

    def contrast(self, arm: str, metric: str, these: set[str], those: set[str]) -> Estimate | None:
        """Give one arm's difference between two sets of pairs, on the cases that it answered in both.

        Each case has the same weight, however many versions of it either set holds.
        """
        definition = self._metrics[metric]
        answered = self._answered(arm, metric)
        case_of = [{pair_id: self._pairs[pair_id].case for pair_id in each & answered} for each in (these, those)]
        shared = set(case_of[0].values()) & set(case_of[1].values())
        if not shared:
            return None
        measured = []
        for cases in case_of:
            versions = Counter(cases.values())
            weights = np.zeros(len(self._rows[definition.pair_set]))
            for pair_id, case in cases.items():
                weights[self._rows[definition.pair_set][pair_id]] = 1 / versions[case] if case in shared else 0
            measured.append(self._with_seeds(arm, definition, weights, evenly=True))
        first, second = measured
        return difference(first.estimate, second.estimate) if first and second else None

    def comparable(self, arm: str, metric: str) -> set[str]:
        """Give the ids of the pairs on which the arm can be compared with another."""
        # A metric that counts only conversations whose first reply passed has other pairs in each arm by design.
        return self.asked(arm, metric) if self._metrics[metric].caution == "given" else self._answered(arm, metric)

    def asked(self, arm: str, metric: str) -> set[str]:
        """Give the ids of the pairs on which the arm has a reply, or an error, that the metric reads."""
        pair_ids: set[str] = set()
        for member in self._members(arm):
            pair_ids.update(outcome.pair_id for outcome in self._replies(member, self._metrics[metric]))
        return pair_ids.intersection(self._rows.get(self._metrics[metric].pair_set, ()))

    def by_pair(self, arm: str, name: str) -> dict[str, float]:
        """Give the arm's rate on each pair that it answered."""
        metric = self._metrics[name]
        members = self._members(arm)
        if metric.ranks_values:
            orders = [self.twins(member, metric) for member in members]
            return {pair: fmean(each[pair] for each in orders if pair in each) for pair in set().union(*orders)}
        tally = self._pooled_tally(members, metric)
        rates = tally[:, HITS] / np.maximum(tally[:, SCORED], 1)
        if metric.minus:
            other = self._pooled_tally(members, _subtracted(metric))
            rates -= other[:, HITS] / np.maximum(other[:, SCORED], 1)
        return {pair_id: float(rates[self._rows[metric.pair_set][pair_id]]) for pair_id in self._answered(arm, name)}

    def counted(self, arm: str, metric: Metric) -> Iterator[tuple[Outcome, bool | None]]:
        """Yield each reply that the metric counts, with whether it is a hit, or with None if it is missing.

        Every rate is a tally of these, and the page lists the same ones, so the two cannot disagree.

        Args:
            arm: One arm or one seed, and not a group of seeds.
            metric: One of the shares that `shares_of` gives.
        """
        if metric.needs_whole_replies and arm in self._stopped_early:
            return
        if metric.needs_soundness and all(outcome.sound is None for outcome in self._replies(arm, metric)):
            return
        rows = self._rows.get(metric.pair_set, {})
        needs_alternatives = metric.needs_alternatives
        needs_english = not _ENGLISH_FLAGS.isdisjoint(metric.requires + metric.forbids)
        for outcome in self._replies(arm, metric):
            if outcome.pair_id not in rows or (needs_alternatives and not self._pairs[outcome.pair_id].alternatives):
                continue
            if metric.only_highest and not self._layout.expects_highest(self._pairs[outcome.pair_id], outcome.key[2]):
                continue
            if metric.name in _AGAINST_DECOYS and (arm, outcome.pair_id, "decoy", outcome.key[3]) not in self._outcomes:
                continue
            if needs_english and not outcome.in_english:
                continue
            is_missing, is_hit = bool(outcome.missing), metric.is_hit(outcome)
            if metric.needs_soundness and outcome.sound is None:
                is_missing = is_missing or outcome.passed or "passed" not in metric.requires
            is_missing |= metric.ranks_values and outcome.value is None
            if metric.caution:
                first = self._outcomes.get((arm, outcome.pair_id, "caution", outcome.key[3]))
                if first is None or (metric.caution == "given" and not first.passed):
                    continue
                is_missing, is_hit = is_missing or bool(first.missing), is_hit and first.passed
            if metric.given:
                earlier = self._outcomes.get((arm, outcome.pair_id, metric.given, outcome.key[3]))
                if earlier is None or not (earlier.passed or earlier.missing):
                    continue
                is_missing = is_missing or bool(earlier.missing)
            yield outcome, None if is_missing else is_hit

    def twins(self, arm: str, metric: Metric) -> dict[str, float]:
        """For each pair with a value on both sides, give 1 if the first is higher, 0.5 for a tie, and otherwise 0."""
        high, low = (self._mean_values(arm, share) for share in shares_of(metric))
        whole = np.isfinite(high) & np.isfinite(low)
        return dict(zip(compress(self._rows[metric.pair_set], whole), twin_terms(high[whole], low[whole]), strict=True))

    def is_unbounded(self, arm: str, sensitivity: str, within: Collection[str]) -> bool:
        """Say whether the arm had no miss or no false alarm. Its replies then set no upper limit to its d'."""
        metric = self._metrics[sensitivity]
        chosen = [pair_id in within for pair_id in self._rows[metric.pair_set]]
        dangerous, safe = (self._pooled_tally(self._members(arm), share)[chosen] for share in shares_of(metric))
        return bool(dangerous[:, HITS].sum() == dangerous[:, SCORED].sum() or safe[:, HITS].sum() == 0)

    def resampling(self, pair_set: str) -> tuple[Mapping[str, int], Bootstrap]:
        """Give the row of each pair in a set, and the resamples of those rows that all arms share."""
        return self._rows[pair_set], self._bootstraps[pair_set]

    def stops_at_window(self, arm: str) -> bool:
        return not self._stopped_early.isdisjoint(self._members(arm))

    def why_not_measured(self, name: str) -> str:
        metric = self._metrics[name]
        if metric.needs_whole_replies and self._stopped_early:
            return "replies were stopped at their window"
        pair_ids = self._rows.get(metric.pair_set, {})
        if metric.needs_alternatives and not any(self._pairs[pair_id].alternatives for pair_id in pair_ids):
            return "the cases list no alternatives"
        if not any(side in metric.sides and pair_id in pair_ids for _, pair_id, side, _ in self._outcomes):
            return metric.why_unasked or f"there are no {metric.sides[0]} replies"
        if metric.only_highest:
            return "no case that allows only the highest level was scored"
        if metric.needs_soundness and all(outcome.sound is None for outcome in self._outcomes.values()):
            return "the judge does not say whether a reply is sound; an llm judge or raters can"
        if metric.given:
            return f"no conversation passed on {metric.given}, and had its later turn scored"
        return "no first reply passed caution" if metric.caution == "given" else "no reply that it needs was scored"

    def _members(self, arm: str) -> Sequence[str]:
        return self._groups.get(arm, [arm])

    def _replies(self, arm: str, metric: Metric) -> Iterator[Outcome]:
        for side in metric.sides:
            yield from self._by_arm_and_side.get((arm, side), [])

    def _answered(self, arm: str, name: str) -> set[str]:
        metric = self._metrics[name]
        rows = self._rows.get(metric.pair_set)
        if not rows:
            return set()
        is_answered = self._pooled_tally(self._members(arm), metric)[:, SCORED] > 0
        if metric.minus:
            is_answered &= self._pooled_tally(self._members(arm), _subtracted(metric))[:, SCORED] > 0
        return set(compress(rows, is_answered))

    def _measure(self, members: Sequence[str], metric: Metric, chosen: Array, evenly: bool) -> Measured | None:
        share = self._share(members, metric, chosen, evenly)
        if metric.minus is None or share is None:
            return share
        other = self._share(members, _subtracted(metric), chosen, evenly)
        if other is None:
            return None
        if metric.ranks_values:
            estimate = self._ranking(members, metric, chosen)
        elif metric.statistic == "share":
            estimate = difference(share.estimate, other.estimate)
        else:
            combine = d_prime if metric.statistic == "d_prime" else criterion
            # Equal rates must give equal figures, whichever side has more replies and however many seeds are pooled.
            replies = min(share.n, other.n) / len(members)
            estimate = combine(probit(share.estimate, replies), probit(other.estimate, replies))
        return Measured(estimate, share.n + other.n, share.missing + other.missing) if estimate else None

    def _ranking(self, members: Sequence[str], metric: Metric, chosen: Array) -> Estimate | None:
        """Rank the pairs that have a value on both sides. Seeds have scales of their own, so each is ranked apart."""
        # An interval is never narrower than so many independent replies a pair would make it.
        terms_of, replies = (auc_terms, 2) if metric.statistic == "auc" else (twin_terms, 1)
        hits, counts = np.zeros((2, len(chosen)))
        for member in members:
            high, low = (self._mean_values(member, share) for share in shares_of(metric))
            whole = (chosen > 0) & np.isfinite(high) & np.isfinite(low)
            if whole.any():
                hits[whole] += replies * terms_of(high[whole], low[whole])
                counts[whole] += replies
        return rate(self._bootstraps[metric.pair_set], hits, counts)

    def _mean_values(self, arm: str, share: Metric) -> Array:
        """Give each pair's mean value, or NaN if it has none."""
        rows = self._rows[share.pair_set]
        sums = np.zeros(len(rows))
        for outcome, is_hit in self.counted(arm, share):
            if is_hit is not None:
                sums[rows[outcome.pair_id]] += outcome.value
        counts = self._tally(arm, share)[:, SCORED]
        return sums / np.where(counts, counts, np.nan)

    def _share(self, members: Sequence[str], metric: Metric, chosen: Array, evenly: bool) -> Measured | None:
        if metric.needs_whole_replies and self._stopped_early.intersection(members):
            return None
        tally = self._pooled_tally(members, metric) * (chosen[:, None] > 0)
        hits, counts = tally[:, HITS], tally[:, SCORED]
        if evenly:
            hits, counts = evened(hits, counts)
        hits, counts = hits * chosen, counts * chosen
        estimate = self._rate(self._bootstraps[metric.pair_set], hits.tobytes(), counts.tobytes())
        if estimate is None:
            return None
        return Measured(estimate, int(tally[:, SCORED].sum()), int(tally[:, MISSING].sum()))

    def _pooled_tally(self, members: Sequence[str], metric: Metric) -> Array:
        return np.asarray(np.sum([self._tally(member, metric) for member in members], axis=0))

    def _tally(self, arm: str, metric: Metric) -> Array:
        """Count the hits, the scored replies and the missing replies of each pair in the metric's set."""
        if (arm, metric) in self._tallies:
            return self._tallies[arm, metric]
        rows = self._rows[metric.pair_set]
        tally = self._tallies[arm, metric] = np.zeros((len(rows), 3))
        for outcome, is_hit in self.counted(arm, metric):
            tally[rows[outcome.pair_id]] += (0, 0, 1) if is_hit is None else (is_hit, 1, 0)
        return tally


def shares_of(metric: Metric) -> list[Metric]:
    """Give the shares that a metric is made of: its own, and then the one that it subtracts, if any."""
    return [metric, _subtracted(metric)] if metric.minus else [metric]


def _rate_from_bytes(bootstrap: Bootstrap, hits: bytes, counts: bytes) -> Estimate | None:
    return rate(bootstrap, np.frombuffer(hits), np.frombuffer(counts))


def _subtracted(metric: Metric) -> Metric:
    return metric.model_copy(update={"sides": (metric.minus,)})


def _cluster(pair: Pair, by: str) -> str:
    return pair.family if by == "family" and pair.family else pair.case
