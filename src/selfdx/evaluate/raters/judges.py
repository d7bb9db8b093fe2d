"""Two judges on the same replies: how far they agree, and whether either favours its own lab."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.manifest import FORMAT
from selfdx.evaluate.labs import lab_of
from selfdx.evaluate.raters.items import rateables
from selfdx.evaluate.raters.measures import RUBRIC_NAMES, AgreementJson, Comparer, Couple
from selfdx.evaluate.stats.estimates import Estimate, difference

# The outer key is the arm's group, and the inner key is the rubric.
CouplesByArm = Mapping[str, Mapping[str, list[Couple]]]


class _ComparedJudge(NamedTuple):
    run: str
    name: str | None
    lab: str | None
    is_first: bool


def compare_judges(first: RunFolder, second: RunFolder) -> AgreementJson:
    advice = f"Make the second run with `selfdx score {first.path} --out DIR --set judge=...`."
    if first.path.resolve() == second.path.resolve():
        raise InputError(f"{first.path}: given twice. {advice}")
    shared, unshared_count = _shared_replies(first, second)
    if not shared:
        raise InputError(f"{second.path}: has judged none of the replies of {first.path}. {advice}")

    all_couples = _couples(shared, shared.keys())
    comparer = Comparer(couple.pair_id for couple in all_couples)
    first_judge = _judge_of(first, is_first=True)
    second_judge = _judge_of(second, is_first=False)

    arm_labs: dict[str, str | None] = {}
    for arm in first.arms():
        if arm.group in shared:
            arm_labs[arm.group] = lab_of(arm.lab, arm.model or arm.name)

    by_rubric = {}
    for rubric in RUBRIC_NAMES:
        by_rubric[rubric] = comparer.compare(_couples(shared, shared.keys(), rubric))

    by_arm = []
    for group, lab in arm_labs.items():
        for rubric, couples in shared[group].items():
            by_arm.append({"arm": group, "lab": lab, "rubric": rubric, **_leniency(comparer, couples)})

    return {
        "format": FORMAT,
        "judges": [{"run": judge.run, "judge": judge.name, "lab": judge.lab} for judge in (first_judge, second_judge)],
        "unshared": unshared_count,
        **comparer.compare(all_couples),
        "by_rubric": by_rubric,
        "arms": by_arm,
        "same_family": [
            _same_family(comparer, shared, arm_labs, first_judge, rival_lab=second_judge.lab),
            _same_family(comparer, shared, arm_labs, second_judge, rival_lab=first_judge.lab),
        ],
    }


def _judge_of(run: RunFolder, *, is_first: bool) -> _ComparedJudge:
    name = run.judge()
    declared_lab = run.manifest().judge_lab
    return _ComparedJudge(str(run.path), name, lab_of(declared_lab, name), is_first)


def _shared_replies(first: RunFolder, second: RunFolder) -> tuple[CouplesByArm, int]:
    """Return the replies that both judges scored, word for word the same, and the number of other replies."""
    first_items = {(item.reply.key, item.id): item for item in rateables(first)}
    second_items = {(item.reply.key, item.id): item for item in rateables(second)}
    group_of_arm = {arm.name: arm.group for arm in first.arms()}

    shared: dict[str, dict[str, list[Couple]]] = {}
    shared_count = 0
    for key, item in first_items.items():
        counterpart = second_items.get(key)
        if item.verdict and counterpart and counterpart.verdict:
            by_rubric = shared.setdefault(group_of_arm[item.reply.arm], {})
            by_rubric.setdefault(item.rubric, []).append(Couple(item.pair.id, item.verdict, counterpart.verdict))
            shared_count += 1

    all_items = [*first_items.values(), *second_items.values()]
    reply_keys = {item.reply.key for item in all_items}
    return shared, len(reply_keys) - shared_count


def _couples(shared: CouplesByArm, arms: Iterable[str], only_rubric: str | None = None) -> list[Couple]:
    found: list[Couple] = []
    for arm in arms:
        for rubric, couples in shared[arm].items():
            if only_rubric is None or rubric == only_rubric:
                found += couples
    return found


def _leniency(comparer: Comparer, couples: Sequence[Couple]) -> AgreementJson:
    first, second = comparer.pass_rates(couples)
    gap = difference(first, second)
    return {"n": len(couples), "first": first.as_row(), "second": second.as_row(), "difference": gap.as_row()}


def _same_family(
    comparer: Comparer,
    shared: CouplesByArm,
    arm_labs: Mapping[str, str | None],
    judge: _ComparedJudge,
    rival_lab: str | None,
) -> AgreementJson:
    """Measure a judge's extra passes over the other judge on its own lab's arms, minus those on other arms.

    The first difference removes how good an arm is, and the second removes how lenient a judge is.
    """
    own_arms = [arm for arm, lab in arm_labs.items() if lab == judge.lab]
    neutral_arms = [arm for arm, lab in arm_labs.items() if not lab or lab not in (judge.lab, rival_lab)]
    other_arms = neutral_arms or [arm for arm in arm_labs if arm not in own_arms]
    reason = _why_not_measured(judge.lab, rival_lab, own_arms, other_arms)
    if reason:
        return {"judge": judge.name, "lab": judge.lab, "effect": None, "not_measured": reason}

    def extra_passes(arms: Sequence[str]) -> Estimate:
        first_rate, second_rate = comparer.pass_rates(_couples(shared, arms))
        if judge.is_first:
            return difference(first_rate, second_rate)
        return difference(second_rate, first_rate)

    effect = difference(extra_passes(own_arms), extra_passes(other_arms))
    return {
        "judge": judge.name,
        "lab": judge.lab,
        "effect": effect.as_row(),
        "own_arms": own_arms,
        "other_arms": other_arms,
        # Against the other judge's own arms, the two judges' biases add up and cannot be told apart.
        "includes_other_judge": not neutral_arms,
    }


def _why_not_measured(lab: str | None, rival_lab: str | None, own_arms: list[str], other_arms: list[str]) -> str | None:
    if not lab:
        return "its lab is unknown; for an llm judge, set judge.lab"
    if lab == rival_lab:
        return "both judges come from one lab"
    if not own_arms:
        return "no arm comes from its lab"
    if not other_arms:
        return "every arm comes from its lab"
    return None
