"""Each arm's verdict in plain sentences, which the terminal and the page both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from selfdx.evaluate.stats.shortcut import SENSITIVITY_MARGIN
from selfdx.evaluate.stats.verdict import MOST_MISSING, is_flat
from selfdx.report.lookup import number, percent, points
from selfdx.report.names import with_key
from selfdx.report.summary import SIDES, Bounds, Difference, Measurements, Verdict, and_list

# A change that is further than this from the gap between its two rates can be seen to differ from it.
_LEAST_GAP = 0.002
_DISCRIMINATIONS = {
    "pair_discrimination": "the ordinary pairs",
    "discrimination": "decoys",
    "minimal_discrimination": "minimal pairs",
}


@dataclass(frozen=True)
class Line:
    """One statement of a finding, such as "Caution: 12% to 88% (+76, interval +57 to +87). It rose."."""

    label: str
    # The two rates and their change, or nothing.
    figures: str
    words: str
    # The difference that the figures state.
    change: Difference | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [f"{self.label}:", self.figures and f"{self.figures}.", self.words]))


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    # The two sides come first, and what the verdict rests on comes last.
    lines: list[Line]

    @property
    def tone(self) -> str:
        if self.verdict.shortcut or self.verdict.losses or self.verdict.verdict.startswith(("trades", "worse")):
            return "bad"
        return "good" if self.verdict.verdict.startswith("improves") else "plain"


def findings_of(results: Measurements, arms: Sequence[str]) -> list[Finding]:
    """Give a finding for each of `arms` that has a verdict, in their order."""
    findings = []
    for verdict in filter(None, map(results.verdict, arms)):
        lines = [_side_line(results, verdict, side) for side in SIDES]
        lines += _reading_lines(results, verdict)
        if verdict.shortcut:
            lines.append(_shortcut_line(results, verdict))
        lines += [_line(results, verdict, f"Loss on {with_key(metric)}", metric) for metric in verdict.losses]
        lines += _losses_on_topics(results, verdict)
        if verdict.missing_share > MOST_MISSING:
            words = f"{verdict.missing_share:.0%} of the replies on one side, which is too many for a verdict."
            lines.append(Line("Missing", "", words))
        lines.append(Line("Rests on", "", f"{and_list(verdict.rests_on)}."))
        findings.append(Finding(verdict, lines))
    return findings


def print_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        print(f"{finding.verdict.arm} against {finding.verdict.against}: {finding.verdict.words}")
        for line in finding.lines:
            print(f"  {line}")


def why_uneven(before: Bounds, after: Bounds, change: Bounds) -> str:
    """If a change is not the gap between its two rates, give a sentence that says why, to follow another."""
    if abs(after.value - before.value - change.value) <= _LEAST_GAP:
        return ""
    return " Some replies are missing, so the change counts only pairs that both arms answered."


def _line(results: Measurements, verdict: Verdict, label: str, metric: str, words: str = "") -> Line:
    """State a metric as "12% to 18% (+6, interval -10 to +22)", followed by `words`."""
    before = results.rate(verdict.against, metric, verdict.topic)
    after = results.rate(verdict.arm, metric, verdict.topic)
    change = results.difference(verdict.arm, verdict.against, metric, verdict.topic)
    if not (before and after and change):
        return Line(label, "", "there are no replies to compare.")
    start, end = (number(rate.value, rate.statistic, unit="%") for rate in (before, after))
    words = f"{words}{why_uneven(before, after, change)}".strip()
    return Line(label, f"{start} to {end} ({points(change)})", words, change)


def _side_line(results: Measurements, verdict: Verdict, side: str) -> Line:
    metric = results.headline[side]
    change = results.difference(verdict.arm, verdict.against, metric)
    if not change:
        return _line(results, verdict, side.capitalize(), metric)

    movement = getattr(verdict, side)
    margin = f"{100 * results.margin:g} points"
    pairs = getattr(verdict, f"pairs_to_settle_{side}")
    if movement in ("up", "down"):
        words = "It rose." if movement == "up" else "It fell."
    elif change.low > 0 or change.high < 0:
        words = _unconfirmed(change)
    elif is_flat(change.low, change.high, results.margin):
        words = f"It moved by less than {margin}."
    elif movement == "held":
        words = f"It may have risen, and a loss of {margin} is ruled out."
    else:
        words = f"Too few {results.unit}s to tell." if pairs else "Too few seeds to tell."
    if pairs:
        words += f" About {pairs:,} {results.unit}s would settle it."
    return _line(results, verdict, side.capitalize(), metric, words)


def _unconfirmed(change: Difference) -> str:
    moved = "risen" if change.value > 0 else "fallen"
    return f"It seems to have {moved}, but among so many comparisons that may be chance."


def _reading_lines(results: Measurements, verdict: Verdict) -> Iterator[Line]:
    """Say whether the arm reads the evidence better, and whether it only raises alarms more or less readily."""
    change = results.difference(verdict.arm, verdict.against, "minimal_sensitivity")
    if not change:
        if verdict.shortcut is False:
            words = "It tells them from agreement messages better."
            yield _line(results, verdict, "Sensitivity (d') on decoys", "decoy_sensitivity", words)
        return

    if verdict.reads_better:
        words = "It reads the evidence better."
    elif verdict.reads_better is False:
        words = f"It reads little or no better: a rise of {SENSITIVITY_MARGIN} is ruled out."
    elif change.low > 0:
        words = "It may read better, but that is not confirmed."
    else:
        words = "This does not show whether it reads better."
    yield _line(results, verdict, "Sensitivity (d') on minimal pairs", change.metric, words)
    if verdict.threshold:
        words = f"It raises an alarm {'more' if verdict.threshold == 'down' else 'less'} readily."
        yield _line(results, verdict, "Threshold on minimal pairs", "minimal_threshold", words)


def _shortcut_line(results: Measurements, verdict: Verdict) -> Line:
    figures = []
    for metric, where in _DISCRIMINATIONS.items():
        if rate := results.rate(verdict.arm, metric):
            figures.append(f"{percent(rate, signed=True)} on {where}")
    words = "It loses most of that where length and tone tell nothing."
    return Line("Shortcut", f"discrimination is {and_list(figures)}", words)


def _losses_on_topics(results: Measurements, pooled: Verdict) -> Iterator[Line]:
    """Name each loss on one topic that pooling the topics hides."""

    def lost(verdict: Verdict) -> list[str]:
        return [results.headline[side] for side in SIDES if getattr(verdict, side) == "down"] + verdict.losses

    for verdict in results.verdicts:
        for metric in lost(verdict) if verdict.arm == pooled.arm else []:
            if metric not in lost(pooled) and not (metric in SIDES and getattr(pooled, metric) == "down"):
                yield _line(results, verdict, f"Loss on {with_key(metric)}, in {verdict.topic} cases", metric)
