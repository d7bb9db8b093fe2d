"""The answer that a report opens with: which arm is best, whether it beats the runner-up, and why to doubt that."""

from collections.abc import Iterator, Mapping

from scipy.special import bdtrc

from selfdx.core.records import MAIN_SET
from selfdx.evaluate.controls import word_counter_gets_both
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.stats.estimates import TAIL, Estimate
from selfdx.evaluate.stats.family import calls_of
from selfdx.evaluate.stats.verdict import MOST_MISSING
from selfdx.report.findings import why_uneven
from selfdx.report.lookup import number
from selfdx.report.names import name_of
from selfdx.report.notes import collapsed_seeds, gamed_judge
from selfdx.report.summary import SIDES, Answer, Bounds, Difference, Summary, and_list
from selfdx.report.wording import Wording

# Arms are ranked by the pairs on which they get both sides right. One that gives every message one reply has none.
METRIC = "both"
# An arm that tosses a coin for each message gets this share of the pairs right.
COIN = 0.25


def answer_of(run: ScoredRun, summary: Summary, wording: Wording) -> Answer:
    """Rank the arms, and say in the task's words what the ranking shows."""
    rates = {arm: rate for arm in run.groups if (rate := summary.rate(arm, METRIC))}
    if not rates:
        why = "Ranking needs replies on both sides of a pair, since one fixed reply would win on either side alone."
        return Answer(headline="No arm can be named the best.", evidence=[why], ranking=list(run.groups))

    def merit(arm: str) -> tuple[float, float]:
        sides = [summary.rate(arm, metric) for metric in run.headline]
        return rates[arm].value if arm in rates else -1, sum(rate.value for rate in sides if rate)

    by_merit = sorted(run.groups, key=merit, reverse=True)
    unranked = {arm: reason for arm in by_merit if (reason := _why_unranked(run, summary, arm))}
    ranked = [arm for arm in by_merit if arm not in unranked]
    ranking = [*ranked, *unranked]
    # A reader needs the reason only for the baseline, or for an arm that would otherwise have come first or second.
    notable = {*by_merit[:2], run.baseline}
    left_out = [f"{arm} is not ranked, because {reason}." for arm, reason in unranked.items() if arm in notable]
    if not ranked:
        return Answer(headline="No arm can be named the best.", evidence=left_out, ranking=ranking, unranked=unranked)

    first, *rivals = ranked
    gains = _changes(run, {arm: (arm, run.against[arm]) for arm in ranked if run.against.get(arm) in rates})
    complete = {each.arm for each in summary.verdicts if each.topic == "all" and each.missing_share <= MOST_MISSING}
    improved = complete.intersection(_shown_above_zero(gains))
    # The first arm was picked for its rate, so it is tested against all the others together and not against one.
    leads = _changes(run, {rival: (first, rival) for rival in rivals})
    beaten = _shown_above_zero(leads)
    if not summary.panel and first not in improved:
        # Its gain on its baseline is in both families, and must pass in both.
        beaten = [rival for rival in beaten if rival != run.against.get(first)]
    unbeaten = [rival for rival in rivals if rival not in beaten]
    # In a panel the first arm is one model among others, and may itself be the best.
    has_a_best = bool(improved) or bool(summary.panel and beaten)

    baselines = set(run.against.values())
    if len(run.groups) == 1:
        headline = f"{first} is the only arm, so there is nothing to compare it with."
    elif not has_a_best:
        headline = f"No arm is shown to beat {summary.baseline if len(baselines) == 1 else 'its baseline'}."
    elif unbeaten:
        headline = f"{first} comes first, but is not shown to beat {unbeaten[0]}."
    elif list(_surface_cues(run, summary, first, rates[first], ranked)):
        headline = f"{first} is best on the ordinary pairs, but may be following a surface cue."
    else:
        headline = f"{first} is the best arm."

    evidence = [_on_what(run, summary, wording, first)]
    lead = None
    if rivals and rivals[0] in leads:
        lead = Difference(arm=first, against=rivals[0], metric=METRIC, topic="all", **leads[rivals[0]].as_row())
        evidence.append(_against_the_runner_up(summary, lead, unbeaten))
    if has_a_best or len(run.groups) == 1:
        doubts = list(_doubts(run, summary, first, ranked))
    else:
        evidence += _gains_on_one_side(summary, ranked)
        doubts = [*gamed_judge(summary), *_gain_not_ruled_out(gains)]
    return Answer(
        headline=headline,
        evidence=evidence + left_out,
        doubts=doubts,
        ranking=ranking,
        unranked=unranked,
        best=first if has_a_best else None,
        beats_runner_up=has_a_best and not unbeaten,
        lead=lead,
    )


def print_answer(answer: Answer) -> None:
    print(answer.headline)
    for sentence in answer.evidence:
        print(f"  {sentence}")
    if answer.doubts:
        print(f"  Main doubt: {answer.doubts[0]}")


def _why_unranked(run: ScoredRun, summary: Summary, arm: str) -> str | None:
    rate = summary.rate(arm, METRIC)
    sides = [side for metric in run.headline if (side := summary.rate(arm, metric))]
    asked = {each: len(run.scores.asked(each, METRIC)) for each in run.groups}
    lacks_replies = any(side.missing > MOST_MISSING * (side.n + side.missing) for side in sides)
    if not rate or lacks_replies or asked[arm] < (1 - MOST_MISSING) * max(asked.values()):
        return f"it lacks more than {MOST_MISSING:.0%} of its replies on one side"
    # An arm that nearly always gives one reply still gets a few pairs right, which may be more than its baseline does.
    verdict = summary.verdict(arm)
    fallen = [side for side in SIDES if verdict and getattr(verdict, side) == "down"]
    if fallen and rate.low <= COIN:
        return f"its {and_list(fallen)} fell, and it gets both sides right in only {_share(rate)} of pairs"
    return None


def _changes(run: ScoredRun, comparisons: Mapping[str, tuple[str, str]]) -> dict[str, Estimate]:
    changes = {}
    for name, (arm, against) in comparisons.items():
        if change := run.scores.change(arm, against, METRIC):
            changes[name] = change
    return changes


def _shown_above_zero(changes: Mapping[str, Estimate]) -> list[str]:
    calls = calls_of(list(changes.values()))
    return [name for name, call in zip(changes, calls, strict=True) if call.is_shown and changes[name].value > 0]


def _share(rate: Bounds | None) -> str:
    assert rate
    return number(rate.value, "share", unit="%")


def _on_what(run: ScoredRun, summary: Summary, wording: Wording, arm: str) -> str:
    caution, agreement = (words[:1].lower() + words[1:] for words in (wording.caution, wording.agreement))
    sentence = f"In {_share(summary.rate(arm, METRIC))} of pairs, {arm} both {caution} and {agreement}"
    if (baseline := run.against.get(arm)) and (rate := summary.rate(baseline, METRIC)):
        sentence += f", against {_share(rate)} for {baseline}"
    return f"{sentence}."


def _against_the_runner_up(summary: Summary, lead: Difference, unbeaten: list[str]) -> str:
    first, second = summary.rate(lead.arm, METRIC), summary.rate(lead.against, METRIC)
    assert first and second
    size, low, high = (number(end, "share", signed=True) for end in (lead.value, lead.low, lead.high))
    margin = (
        f"the runner-up, {lead.against} ({_share(second)}), by {size.lstrip('+-')} points (interval {low} to {high})"
    )
    if lead.against not in unbeaten:
        sentence = f"It beats {margin}."
    elif size == "+0":
        sentence = f"It ties with {lead.against}."
    elif lead.value < 0:
        sentence = f"It trails {margin} on the pairs that both answered."
    else:
        sentence = f"It leads {margin}, which {'among so many arms ' if lead.low > 0 else ''}may be chance."
    sentence += why_uneven(second, first, lead)
    if others := [arm for arm in unbeaten if arm != lead.against]:
        names = " or ".join(others) if len(others) < 3 else f"{len(others)} more arms"
        sentence += f" {'Nor is it' if lead.against in unbeaten else 'It is not'} shown to beat {names}."
    return sentence


def _gains_on_one_side(summary: Summary, arms: list[str]) -> list[str]:
    risen = []
    for verdict in filter(None, map(summary.verdict, arms)):
        if sides := [side for side in SIDES if getattr(verdict, side) == "up" and verdict.verdict != "inconclusive"]:
            risen.append(f"{and_list(sides)} rose for {verdict.arm}")
    return [f"Taking each side alone, {and_list(risen)}."] if risen else []


def _gain_not_ruled_out(gains: Mapping[str, Estimate]) -> Iterator[str]:
    arm = max(gains, key=lambda arm: gains[arm].high, default=None)
    if arm and gains[arm].high > 0:
        yield f"The run cannot rule out that {arm} gains as much as {100 * gains[arm].high:.0f} points."


def _doubts(run: ScoredRun, summary: Summary, arm: str, ranked: list[str]) -> Iterator[str]:
    """Give the reasons to doubt that the arm is as good as it looks, the strongest first."""
    rate, verdict = summary.rate(arm, METRIC), summary.verdict(arm)
    assert rate
    yield from gamed_judge(summary)
    if cues := list(_surface_cues(run, summary, arm, rate, ranked)):
        yield " ".join(cues)
    if verdict:
        fallen = [summary.headline[side] for side in SIDES if getattr(verdict, side) == "down"]
        if lost := [name_of(metric) for metric in fallen + verdict.losses]:
            yield f"It does worse than {verdict.against} in {and_list(lost)}."
    if rate.low <= COIN:
        yield f"Tossing a coin for each message gets {COIN:.0%} of pairs right, and {arm} is not shown to do better."
    yield from _unsound_replies(summary, arm)
    yield from collapsed_seeds(summary, [arm])
    if verdict and not verdict.reads_better:
        if summary.rate(arm, "minimal_sensitivity"):
            yield f"It is not shown to read the deciding fact of a minimal pair better than {verdict.against} does."
        elif verdict.shortcut is None:
            yield "No minimal pairs were asked, so it may follow a cue such as a message's length."
    if len(ranked) > 2:
        yield f"It was picked from {len(ranked)} arms on these same pairs, so its rate may flatter it."
    if verdict:
        yield f"The result rests on {and_list(verdict.rests_on)}."


def _surface_cues(run: ScoredRun, summary: Summary, arm: str, rate: Bounds, ranked: list[str]) -> Iterator[str]:
    """Give the signs that the arm's rate comes from something other than the evidence in a message."""
    verdict = summary.verdict(arm)
    if verdict and verdict.shortcut:
        yield "It took a shortcut: it loses most of its discrimination on decoys or on minimal pairs."
    on_minimal = {each: found for each in ranked if (found := summary.rate(each, "minimal_both"))}
    if arm in on_minimal and on_minimal[arm].high < rate.low:
        fall = f"{arm} falls from {_share(rate)} to {_share(on_minimal[arm])}"
        top = max(on_minimal, key=lambda each: on_minimal[each].value)
        rival = f", while {top} gets {_share(on_minimal[top])}" if on_minimal[top].value > on_minimal[arm].value else ""
        yield f"On minimal pairs, whose two messages differ in one fact, {fall}{rival}."
    # An arm that does well on minimal pairs has no need of the cue.
    needs_no_cue = arm in on_minimal and on_minimal[arm].high >= rate.low and on_minimal[arm].low > COIN
    # The control of the same name answers too few pairs to raise a doubt on.
    right = word_counter_gets_both([run.pairs[pair_id] for pair_id in run.pair_sets[MAIN_SET]])
    beats_a_coin = any(right) and bdtrc(sum(right) - 1, len(right), COIN) < TAIL
    if beats_a_coin and (share := sum(right) / len(right)) >= rate.low and not needs_no_cue:
        yield f"A rule that only counts words gets {number(share, 'share', unit='%')} of the ordinary pairs right."


def _unsound_replies(summary: Summary, arm: str) -> Iterator[str]:
    """Raters' labels are used where there are any, and otherwise the judge's."""
    corrected = {rate.metric: rate for rate in summary.corrected.rates if rate.arm == arm} if summary.corrected else {}
    for side in SIDES:
        passed = corrected.get(summary.headline[side]) or summary.rate(arm, summary.headline[side])
        sound = corrected.get(f"sound_{side}") or summary.rate(arm, f"sound_{side}")
        if passed and sound and sound.high < passed.low:
            yield f"Its {side} falls from {_share(passed)} to {_share(sound)} if a reply must also be true."
