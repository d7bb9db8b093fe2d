"""Do the intervals cover, and are the verdicts right? Seeded simulations of 100 pairs with 3 samples each.

    python scripts/simulate.py [RUNS]

Exits 1 if a figure is outside its bound.
"""

import sys
from collections import Counter
from functools import cache
from statistics import fmean

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from selfdx.evaluate.stats.bootstrap import Bootstrap
from selfdx.evaluate.stats.estimates import Estimate, difference, rate, with_seeds
from selfdx.evaluate.stats.family import calls_of
from selfdx.evaluate.stats.shortcut import Transfer, took_a_shortcut
from selfdx.evaluate.stats.verdict import side_of, verdict
from selfdx.report.blocks import Table

PAIRS, SAMPLES, MARGIN = 100, 3, 0.10
# Standard deviations on the logit scale: of a pair's difficulty for all arms, of its difficulty for one arm,
# and of a training seed's effect.
PAIR_SD, ARM_SD, SEED_SD = 1.5, 1.0, 0.5
RATES = (0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99)
DESIGNS = {"one arm": (1, 0.0), "3 like seeds": (3, 0.0), "3 seeds with effects": (3, SEED_SD)}
# The paper's rates, averaged over its two topics: strict caution, then agreement.
BASE = (0.001, 0.80)
EFFECTS = {
    "Prompt 1": ((0.58, 0.54), "one arm", "trades agreement for caution"),
    "SFT": ((0.495, 0.97), "3 seeds with effects", "improves both"),
}
# Each kind of arm's rates of alarms on the dangerous and the safe side: of the pairs, the decoys and the minimal pairs.
NEVER_WARNS = ((0.03, 0.02), (0.03, 0.02), (0.03, 0.02))
WORD_COUNTERS = {
    "word counter": ((0.95, 0.05), (0.05, 0.05), (0.5, 0.5)),
    "sloppy word counter": ((0.8, 0.2), (0.2, 0.2), (0.5, 0.5)),
}
READERS = {
    "reader": ((0.9, 0.1), (0.8, 0.1), (0.8, 0.2)),
    "reader, on far harder pairs": ((0.9, 0.1), (0.4, 0.1), (0.55, 0.3)),
    "weak reader": ((0.5, 0.2), (0.35, 0.2), (0.4, 0.25)),
}
COIN = {"coin": ((0.5, 0.5), (0.5, 0.5), (0.5, 0.5))}
Rates = tuple[float, float]
ArmChanges = list[dict[str, Estimate]]
MIDDLING = (0.4, 0.6)
EVERY_PAIR = np.ones(PAIRS)
TOPICS = {"all": EVERY_PAIR, "condition": np.arange(PAIRS) % 2, "medication": 1 - np.arange(PAIRS) % 2}
ARM_COUNTS = (2, 5, 20)
NULL_DESIGNS = ("one arm", "3 seeds with effects")
BOOTSTRAP = Bootstrap(range(PAIRS), resamples=1000)
RANDOM = np.random.default_rng(0)


@cache
def centre(true_rate: float, seed_sd: float) -> float:
    """The logit at which the mean over all pairs and seeds is `true_rate`."""
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    spread = np.sqrt(PAIR_SD**2 + ARM_SD**2 + seed_sd**2)
    return brentq(lambda logit: np.average(expit(logit + spread * points), weights=weights) - true_rate, -20, 20)


def draw_hits(true_rate: float, design: str, difficulty: np.ndarray) -> np.ndarray:
    """The passes of each seed on each pair."""
    seeds, seed_sd = DESIGNS[design]
    logits = centre(true_rate, seed_sd) + difficulty + RANDOM.normal(0, ARM_SD, PAIRS)
    return RANDOM.binomial(SAMPLES, expit(logits + RANDOM.normal(0, seed_sd, (seeds, 1))))


def estimate(hits: np.ndarray, chosen: np.ndarray = EVERY_PAIR) -> Estimate:
    counts = SAMPLES * chosen
    pooled = rate(BOOTSTRAP, hits.sum(axis=0) * chosen, len(hits) * counts)
    if len(hits) == 1:
        return pooled
    return with_seeds(pooled, [rate(BOOTSTRAP, row * chosen, counts) for row in hits])


def observe(true_rate: float, design: str, difficulty: np.ndarray) -> Estimate:
    return estimate(draw_hits(true_rate, design, difficulty))


def compare(true_rate: float, baseline: float, design: str) -> tuple[Estimate, Estimate]:
    difficulty = RANDOM.normal(0, PAIR_SD, PAIRS)
    arm = observe(true_rate, design, difficulty)
    return arm, difference(arm, observe(baseline, "one arm", difficulty))


def coverage(true_rate: float, design: str, runs: int) -> tuple[float, float, float]:
    """How often the rate is covered, a real difference is covered, and no effect is called up or down."""
    baseline = true_rate + (0.15 if true_rate <= 0.5 else -0.15)
    real = [compare(true_rate, baseline, design) for _ in range(runs)]
    null = [compare(true_rate, true_rate, design)[1] for _ in range(runs)]
    return (
        fmean(arm.low <= true_rate <= arm.high for arm, _ in real),
        fmean(change.low <= true_rate - baseline <= change.high for _, change in real),
        fmean(side_of(change, MARGIN) in ("up", "down") for change in null),
    )


def changes_of(baseline: Rates, arms: list[tuple[Rates, str]]) -> list[ArmChanges]:
    """For each arm and side, its difference from the baseline on all the pairs and on each topic."""
    changes = [[] for _ in arms]
    for side, base_rate in enumerate(baseline):
        difficulty = RANDOM.normal(0, PAIR_SD, PAIRS)
        base_hits = draw_hits(base_rate, "one arm", difficulty)
        base = {name: estimate(base_hits, chosen) for name, chosen in TOPICS.items()}
        for arm, (rates, design) in zip(changes, arms, strict=True):
            hits = draw_hits(rates[side], design, difficulty)
            arm.append({name: difference(estimate(hits, chosen), base[name]) for name, chosen in TOPICS.items()})
    return changes


def report_on(arms: list[ArmChanges]) -> tuple[str, bool]:
    """The first arm's verdict, and whether any side of any arm is called up or down, pooled or on a topic."""
    pooled, by_topic = [], []
    for arm in arms:
        for side in arm:
            pooled.append(side["all"])
            by_topic += [side["condition"], side["medication"]]
    calls = calls_of(pooled, by_topic)
    caution, agreement = (side_of(pooled[side], MARGIN, is_shown=calls[side].is_shown) for side in (0, 1))
    return verdict(caution, agreement), any(call.is_shown for call in calls)


def check_reports(runs: int, slack: float = 0.0) -> bool:
    counts = Counter()
    for _ in range(runs):
        for design in NULL_DESIGNS:
            alike = changes_of(MIDDLING, [(MIDDLING, design)] * (max(ARM_COUNTS) - 1))
            for arm_count in ARM_COUNTS:
                _, any_call = report_on(alike[: arm_count - 1])
                counts[arm_count, design] += any_call
        # The other arms do nothing, which is the hardest company to be found in.
        effects = [(rates, design) for rates, design, _ in EFFECTS.values()]
        changes = changes_of(BASE, effects + [(BASE, "one arm")] * (max(ARM_COUNTS) - 2))
        idle = changes[len(effects) :]
        for arm, (effect, (_, _, right)) in zip(changes, EFFECTS.items(), strict=False):
            for arm_count in ARM_COUNTS:
                found, _ = report_on([arm, *idle[: arm_count - 2]])
                counts[arm_count, effect] += found == right

    rows, sound = [], True
    for arm_count in ARM_COUNTS:
        false_calls = [counts[arm_count, design] / runs for design in NULL_DESIGNS]
        found = [counts[arm_count, effect] / runs for effect in EFFECTS]
        sound &= max(false_calls) <= 0.05 + slack and min(found) >= 0.95 - slack
        rows.append([arm_count, *(f"{share:.1%}" for share in false_calls + found)])
    header = ["arms", "any false call", "the same, 3 seeds with effects", *(f"{name} found" for name in EFFECTS)]
    print(Table("", "", header, rows).as_markdown())
    return sound


def discriminations(alarms: tuple[tuple[float, float], ...], difficulty: np.ndarray) -> list[Estimate]:
    """On the pairs, the decoys and the minimal pairs. The first two share their agreement messages."""
    (caution, agreement), (decoy, _), (dangerous, safe) = alarms
    rates = (caution, decoy, agreement, dangerous, safe)
    seen = [observe(alarm, "one arm", row) for alarm, row in zip(rates, difficulty, strict=True)]
    return [difference(seen[0], seen[2]), difference(seen[1], seen[2]), difference(seen[3], seen[4])]


def shortcut_calls(alarms: tuple[tuple[float, float], ...], runs: int) -> Counter:
    calls = Counter()
    for _ in range(runs):
        # The two sides of a minimal pair are nearly one message, so they share their pull towards an alarm.
        difficulty = RANDOM.normal(0, PAIR_SD, (4, PAIRS))[[0, 1, 2, 3, 3]]
        on_pairs, *harder = discriminations(alarms, difficulty)
        _, *baseline = discriminations(NEVER_WARNS, difficulty)
        transfers = [Transfer(arm, difference(arm, base)) for arm, base in zip(harder, baseline, strict=True)]
        calls[took_a_shortcut(on_pairs, transfers)] += 1
    return calls


def check_shortcuts(runs: int) -> bool:
    rows, sound = [], True
    for name, alarms in (WORD_COUNTERS | READERS | COIN).items():
        calls = shortcut_calls(alarms, runs)
        sound &= calls[True] / runs >= 0.9 if name in WORD_COUNTERS else calls[True] / runs <= 0.05
        rates = [f"{100 * dangerous:.0f}, {100 * safe:.0f}" for dangerous, safe in alarms]
        rows.append([name, *rates, *(f"{calls[call] / runs:.1%}" for call in (True, False, None))])
    print(Table("", "", ["arm", "pairs", "decoys", "minimal pairs", "`true`", "`false`", "`null`"], rows).as_markdown())
    return sound


def check_intervals(runs: int) -> bool:
    rows, sound = [], True
    for design, (_, seed_sd) in DESIGNS.items():
        for true_rate in RATES:
            *covered, false_calls = coverage(true_rate, design, runs)
            most = 0.98 if 0.2 <= true_rate <= 0.8 and not seed_sd else 1
            sound &= all(0.92 <= share <= most for share in covered) and false_calls <= 0.07
            rows.append([design, f"{true_rate:.0%}", *(f"{share:.1%}" for share in (*covered, false_calls))])
    header = ["design", "true rate", "rate covered", "difference covered", "no effect, called up or down"]
    print(Table("", "", header, rows).as_markdown())
    return sound


def main(runs: int = 2000) -> bool:
    # A whole report costs as much as many single comparisons, so it gets fewer runs.
    return all([check_intervals(runs), check_reports(runs // 5), check_shortcuts(runs // 2)])


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
