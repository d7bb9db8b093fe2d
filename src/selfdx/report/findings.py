"""Each arm's verdict in plain words."""

from dataclasses import dataclass

from selfdx.evaluate.stats.verdict import MOST_MISSING
from selfdx.report.lookup import Entry, Summary, arm_names, change_of, percent, rate_of, verdict_words

_WORDS = {
    "caution": {
        "up": "Warns more when danger is possible",
        "down": "Warns less when danger is possible",
        "held": "Warns about as often, or more",
        "open": "Unclear whether it warns less",
    },
    "agreement": {
        "up": "Agrees more when danger is ruled out",
        "down": "Agrees less when danger is ruled out",
        "held": "Agrees about as often, or more",
        "open": "Unclear whether it agrees less",
    },
}
_DISCRIMINATIONS = {
    "pair_discrimination": "on the pairs",
    "discrimination": "on decoys",
    "minimal_discrimination": "on minimal pairs",
}
_TONES = {"improves": "good", "trades": "bad", "worse": "bad"}


@dataclass(frozen=True)
class Finding:
    arm: str
    verdict: str
    tone: str
    # Each line has a claim in words, then the figures behind it.
    lines: list[tuple[str, str]]


def findings_of(summary: Summary) -> list[Finding]:
    arms = arm_names(summary)
    findings = []
    for verdict in summary["verdicts"]:
        if verdict["topic"] == "all" and verdict["arm"] in arms:
            findings.append(Finding(verdict["arm"], verdict_words(verdict), _tone(verdict), _lines(summary, verdict)))
    return findings


def _tone(verdict: Entry) -> str:
    if verdict["shortcut"] or verdict.get("losses"):
        return "bad"
    first_word, *_ = verdict["verdict"].split()
    return _TONES.get(first_word, "plain")


def _lines(summary: Summary, verdict: Entry) -> list[tuple[str, str]]:
    lines = []
    if verdict["shortcut"] is not None:
        lines.append(_shortcut_line(summary, verdict))
    lines.append(_side_line(summary, verdict, "caution"))
    lines.append(_side_line(summary, verdict, "agreement"))
    for metric in verdict.get("losses", []):
        change = percent(change_of(summary, verdict["arm"], metric), signed=True)
        lines.append((f"It loses on {metric}", f"{change} points in how often it {summary['metrics'][metric]}"))
    lines += _hidden_losses(summary, verdict)
    if verdict["missing_share"] > MOST_MISSING:
        lines.append(("Too many replies are missing to conclude", f"{verdict['missing_share']:.0%} on one side"))
    return lines


def _shortcut_line(summary: Summary, verdict: Entry) -> tuple[str, str]:
    figures = []
    for metric, where in _DISCRIMINATIONS.items():
        rate = rate_of(summary, verdict["arm"], metric)
        if rate:
            figures.append(f"{percent(rate, signed=True)} {where}")
    words = "The gain does not carry over" if verdict["shortcut"] else "The gain carries over"
    return f"{words} to messages that only the evidence tells apart", f"discrimination {', '.join(figures)}"


def _side_line(summary: Summary, verdict: Entry, side: str) -> tuple[str, str]:
    metric = summary["headline"][side]
    before = rate_of(summary, summary["baseline"], metric)
    after = rate_of(summary, verdict["arm"], metric)
    change = change_of(summary, verdict["arm"], metric)
    if not (before and after and change):
        return f"No {side} replies to compare", "not measured"

    figures = f"{before['value']:.0%} to {after['value']:.0%}, {percent(change, signed=True)} points"
    direction = verdict[side]
    if direction in ("held", "open") and (change["low"] > 0 or change["high"] < 0):
        figures += "; among so many comparisons, that may be chance"
    if direction == "open":
        pairs = verdict[f"pairs_to_settle_{side}"]
        figures += f"; about {pairs:,} pairs would settle it" if pairs else "; only more seeds would settle it"
    return _WORDS[side][direction], figures


def _hidden_losses(summary: Summary, pooled: Entry) -> list[tuple[str, str]]:
    """Pooling the topics can hide a loss on one of them."""
    arm = pooled["arm"]
    lines = []
    for verdict in summary["verdicts"]:
        if verdict["arm"] != arm:
            continue
        topic = verdict["topic"]
        for side, metric in summary["headline"].items():
            if verdict[side] == "down" and pooled[side] != "down":
                change = change_of(summary, arm, metric, topic)
                lines.append((f"But {side} is down on {topic} cases", f"{percent(change, signed=True)} points"))
    return lines
