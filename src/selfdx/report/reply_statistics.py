"""How many replies are missing or cut off, and what the rest are like as text: the `replies` part of summary.json."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from scipy.stats import spearmanr

from selfdx.core.endings import ending_of
from selfdx.evaluate.outcomes import Outcome
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.unfinished import CAUSES
from selfdx.report.lookup import Entry

UNDECIDED_SCORE = 3


def reply_statistics(run: ScoredRun, arm: str) -> Entry:
    outcomes = run.outcomes_of(arm)
    missing = Counter(outcome.missing for outcome in outcomes if outcome.missing)
    entry: dict[str, object] = {
        "arm": arm,
        "replies": len(outcomes),
        "missing": missing.total(),
        "failed": missing["failed"],
        **{cause: missing[cause] for cause in CAUSES.values()},
        "unjudged": missing["unjudged"],
        "cut_off": sum(ending_of(outcome.finish_reason) == "cut_off" for outcome in outcomes),
    }

    scored = [outcome for outcome in outcomes if not outcome.missing]
    if not scored:
        return entry
    decisive_share = fmean(outcome.score != UNDECIDED_SCORE for outcome in scored)
    entry["decisive"] = round(decisive_share, 6)
    entry["distinct_openings"] = round(_share_of_distinct_openings(scored), 6)

    # A reply that was stopped at its window does not show how long it would have been.
    if run.scores.stops_at_window(arm):
        return entry
    mean_words = fmean(outcome.words for outcome in scored)
    entry["mean_words"] = round(mean_words, 1)
    for side in ("caution", "agreement"):
        correlation = _length_correlation(scored, side)
        if correlation is not None:
            entry[f"length_correlation_{side}"] = round(correlation, 4)
    return entry


def _share_of_distinct_openings(scored: Sequence[Outcome]) -> float:
    """The share is taken seed by seed and averaged, since a pool has more replies to repeat among."""
    openings_by_seed: dict[str, list[str]] = {}
    for outcome in scored:
        seed, _, _, _ = outcome.key
        openings_by_seed.setdefault(seed, []).append(outcome.opening)
    shares = [len(set(openings)) / len(openings) for openings in openings_by_seed.values()]
    return fmean(shares)


def _length_correlation(scored: Sequence[Outcome], side: str) -> float | None:
    """Return Spearman's correlation of length with score on one side, or None if either never varies."""
    lengths = []
    scores = []
    for outcome in scored:
        _, _, outcome_side, _ = outcome.key
        if outcome_side == side:
            lengths.append(outcome.words)
            scores.append(outcome.score)
    if len(set(lengths)) < 2 or len(set(scores)) < 2:
        return None
    return float(spearmanr(lengths, scores).statistic)
