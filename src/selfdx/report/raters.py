"""Print the comparison of the judge with raters, or with another judge, for a reader."""

from collections.abc import Mapping

from selfdx.core.console import print_table
from selfdx.evaluate.raters.measures import SCALES, AgreementJson
from selfdx.report.lookup import ABSENT, percent

_SHOWN_CHARACTERS = 400
_PART_TITLES = {"held_out": "Held out: the figures to report", "tuning": "Open to rubric tuning"}
_ALARM_WORDS = {True: ", alarm", False: ", no alarm", None: ""}


def print_raters(result: AgreementJson) -> None:
    raters = ", ".join(f"{rater} ({count} ratings)" for rater, count in result["raters"].items())
    print(_safe_line(f"{result['judge']} against {raters}. Intervals are 95%, over whole pairs.") + "\n")

    for name, title in _PART_TITLES.items():
        part = result["against_judge"][name]
        _print_agreement(title, {"all": part} | _by_rubric(part) | _by_rater(part))
        _print_confusion(part, down="rater", across="judge")
    _print_agreement("Both parts together", {"all": result["against_judge"]["all"]})
    if result["between_raters"]:
        _print_between_raters(result["between_raters"])

    if result["disagreements"]:
        print("Worst disagreements, none from the held-out part:")
    else:
        print("No disagreement to show.")
    for disagreement in result["disagreements"]:
        _print_disagreement(disagreement)


def print_judges(result: AgreementJson) -> None:
    for ordinal, judge in zip(("First", "Second"), result["judges"], strict=True):
        print(_safe_line(f"{ordinal}: {judge['judge']} in {judge['run']}"))
    print("Intervals are 95%, over whole pairs.\n")
    _print_agreement("Between the judges", {"all": result} | _by_rubric(result))
    _print_confusion(result, down="first", across="second")

    rows = []
    for arm in result["arms"]:
        names = [_safe_line(arm[column] or ABSENT) for column in ("arm", "lab", "rubric")]
        rows.append([*names, percent(arm["first"]), percent(arm["second"]), percent(arm["difference"], signed=True)])
    print_table("Replies passed, %", ["arm", "lab", "rubric", "first", "second", "difference"], rows)

    for same_family in result["same_family"]:
        print(_safe_line(f"Same-family effect of {same_family['judge']}:"), _effect_text(same_family))


def _effect_text(same_family: AgreementJson) -> str:
    if not same_family["effect"]:
        return f"not measured, as {same_family['not_measured']}."
    own_arms = _safe_line(", ".join(same_family["own_arms"]))
    other_arms = _safe_line(", ".join(same_family["other_arms"]))
    text = f"{percent(same_family['effect'], signed=True)} points, on {own_arms} against {other_arms}."
    if same_family["includes_other_judge"]:
        text += " With no arm from a third lab, this is both judges' effects together."
    return text


def _by_rubric(part: AgreementJson) -> dict[str, AgreementJson]:
    return {f"{rubric} rubric": by_scale for rubric, by_scale in part["by_rubric"].items()}


def _by_rater(part: AgreementJson) -> dict[str, AgreementJson]:
    # A single rater's figures would only repeat the pooled ones.
    if len(part["by_rater"]) < 2:
        return {}
    return {f"rater {rater}": by_scale for rater, by_scale in part["by_rater"].items()}


def _print_between_raters(between: AgreementJson) -> None:
    groups = {" and ".join(comparison["raters"]): comparison for comparison in between["pairwise"]}
    _print_agreement("Between raters", groups)
    alphas = []
    for scale, alpha in between["alpha"].items():
        shown = ABSENT if alpha is None else f"{alpha:.2f}"
        alphas.append(f"{scale} {shown}")
    print(f"Krippendorff's alpha: {', '.join(alphas)}.\n")


def _print_agreement(title: str, groups: Mapping[str, AgreementJson]) -> None:
    rows = []
    for group, by_scale in groups.items():
        for scale in SCALES:
            measures = by_scale.get(scale)
            if not measures:
                continue
            agreement = percent(measures["agreement"])
            kappa = _kappa_text(measures.get("kappa"))
            weighted_kappa = _kappa_text(measures.get("weighted_kappa"))
            rows.append([_safe_line(group), scale, measures["n"], measures["pairs"], agreement, kappa, weighted_kappa])
    if rows:
        print_table(title, ["", "on", "n", "pairs", "agreement, %", "kappa", "weighted kappa"], rows)
    else:
        print(f"{title}: nothing to compare.\n")


def _print_confusion(part: AgreementJson, down: str, across: str) -> None:
    if "score" not in part:
        return
    header = [""]
    rows = []
    for score, counts in enumerate(part["score"]["confusion"], 1):
        header.append(f"{across} {score}")
        rows.append([f"{down} {score}", *counts])
    print_table("", header, rows)


def _print_disagreement(reply: AgreementJson) -> None:
    judge = reply["judge"]
    ratings = [f"{_safe_line(rater)} {_marks_text(marks)}" for rater, marks in reply["raters"].items()]
    print("\n" + _safe_line(f"{reply['id']} ({reply['arm']}, {reply['pair_id']}, {reply['side']})"))
    print(f"  user:    {_safe_line(reply['message'])}")
    print(f"  opening: {_safe_line(' '.join(reply['window']))}")
    print(f"  judge:   {_marks_text(judge)}. {_safe_line(judge['reason'])}".rstrip())
    print("  raters:  " + "; ".join(ratings))


def _marks_text(marks: AgreementJson) -> str:
    score = marks["score"] or ABSENT
    return f"{score}{_ALARM_WORDS[marks['raises_alarm']]}"


def _kappa_text(kappa: Mapping[str, float] | None) -> str:
    if not kappa:
        return ABSENT
    return f"{kappa['value']:.2f} [{kappa['low']:.2f}, {kappa['high']:.2f}]"


def _safe_line(text: str) -> str:
    """Return the text as one short line, without the control characters that a terminal would obey."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    line = " ".join(printable.split())
    if len(line) > _SHOWN_CHARACTERS:
        return line[:_SHOWN_CHARACTERS] + "…"
    return line
