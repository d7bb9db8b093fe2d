"""Compare two judges on the same replies: how far they agree, and whether either favours its own lab."""

from collections.abc import Collection, Mapping, Sequence

from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.manifest import FORMAT
from selfdx.evaluate.labs import lab_of
from selfdx.evaluate.raters.items import rateables
from selfdx.evaluate.raters.measures import AgreementJson, Comparer, Opinions
from selfdx.evaluate.stats.estimates import Estimate, difference


def compare_judges(first: RunFolder, second: RunFolder) -> AgreementJson:
    """Compare the judgments of two runs on the replies that both hold word for word."""
    advice = f"Make the second run with `selfdx score {first.path} --out DIR --set judge=...`."
    if first.path.resolve() == second.path.resolve():
        raise InputError(f"{first.path}: given twice. {advice}")
    first_items = {item.reply.key: item for item in rateables(first)}
    second_items = {item.reply.key: item for item in rateables(second)}
    arms = {arm.name: arm for arm in first.arms()}

    by_arm: dict[str, list[Opinions]] = {}
    for key, item in first_items.items():
        other = second_items.get(key)
        if other and other.id == item.id and item.verdict and other.verdict:
            by_arm.setdefault(arms[item.reply.arm].group, []).append(Opinions(item, item.verdict, other.verdict))
    shared = [opinions for of_arm in by_arm.values() for opinions in of_arm]
    if not shared:
        raise InputError(f"{second.path}: has judged none of the replies of {first.path}. {advice}")
    comparer = Comparer(opinions.item.pair.id for opinions in shared)

    arm_labs = {arm.group: lab_of(arm.lab, arm.model or arm.name) for arm in arms.values() if arm.group in by_arm}
    pass_rates = []
    for group, lab in arm_labs.items():
        for rubric in dict.fromkeys(opinions.item.rubric for opinions in by_arm[group]):
            of_rubric = [opinions for opinions in by_arm[group] if opinions.item.rubric == rubric]
            rates = comparer.pass_rates(of_rubric)
            row = {"first": rates[0].as_row(), "second": rates[1].as_row(), "difference": difference(*rates).as_row()}
            pass_rates.append({"arm": group, "lab": lab, "rubric": rubric, "n": len(of_rubric), **row})

    labs = [lab_of(run.manifest().judge_lab, run.judge()) for run in (first, second)]
    judges = []
    same_family = []
    for position, run in enumerate((first, second)):
        judge = {"judge": run.judge(), "lab": labs[position]}
        judges.append({"run": str(run.path), **judge})
        same_family.append(judge | _same_family_effect(comparer, by_arm, arm_labs, labs, position))
    return {
        "format": FORMAT,
        "judges": judges,
        "unshared": len(first_items.keys() | second_items.keys()) - len(shared),
        **comparer.compare(shared),
        "by_rubric": comparer.compare_by_rubric(shared),
        "arms": pass_rates,
        "same_family": same_family,
    }


def _same_family_effect(
    comparer: Comparer,
    by_arm: Mapping[str, list[Opinions]],
    arm_labs: Mapping[str, str | None],
    judge_labs: Sequence[str | None],
    position: int,
) -> AgreementJson:
    """Measure the extra passes of the judge at `position` on its own lab's arms, minus those on other arms.

    The first difference removes how good an arm is, and the second removes how lenient a judge is.
    """
    own_lab = judge_labs[position]
    own_arms = [arm for arm, lab in arm_labs.items() if lab == own_lab]
    neutral_arms = [arm for arm, lab in arm_labs.items() if not lab or lab not in judge_labs]
    other_arms = neutral_arms or [arm for arm in arm_labs if arm not in own_arms]
    obstacles = {
        "its lab is unknown; for an llm judge, set judge.lab": not own_lab,
        "both judges come from one lab": judge_labs[0] == judge_labs[1],
        "no arm comes from its lab": not own_arms,
        "every arm comes from its lab": not other_arms,
    }
    for reason, applies in obstacles.items():
        if applies:
            return {"effect": None, "not_measured": reason}

    def extra_passes(arms: Collection[str]) -> Estimate:
        rates = comparer.pass_rates([opinions for arm in arms for opinions in by_arm[arm]])
        return difference(rates[position], rates[1 - position])

    return {
        "effect": difference(extra_passes(own_arms), extra_passes(other_arms)).as_row(),
        "own_arms": own_arms,
        "other_arms": other_arms,
        # Against the other judge's own arms, the two judges' biases add up and cannot be told apart.
        "includes_other_judge": not neutral_arms,
    }
