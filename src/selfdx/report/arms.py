"""What was done to each arm, as far as its run folder says."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfdx.core.folder import RunFolder
from selfdx.core.manifest import ArmInfo
from selfdx.core.models.adapters import training_record
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.report.blocks import Table


@dataclass(frozen=True)
class ArmDesign:
    model: str | None
    # None if the replies were made elsewhere, and empty if there was no system prompt.
    prompt: str | None
    earlier_turns: int
    # The adapter's training.json, which is empty for an arm that the kit did not train.
    training: dict[str, Any]

    @property
    def recipe(self) -> dict[str, Any]:
        return dict(self.training.get("recipe", {}))


def design_of(arm: ArmInfo, folder: RunFolder) -> ArmDesign:
    preamble = folder.manifest().prompts.get(arm.group)
    system = [turn["content"] for turn in preamble or [] if turn["role"] == "system"]
    return ArmDesign(
        model=arm.model,
        prompt=None if preamble is None else "\n\n".join(system),
        earlier_turns=len(preamble or []) - len(system),
        training=training_record(folder.path / arm.adapter) if arm.adapter else {},
    )


def describe_arms(run: ScoredRun) -> dict[str, str]:
    """Say in a few sentences what each arm is, under its own name and under each of its seeds'."""
    described: dict[str, str] = {}
    for arm in run.arms:
        if arm.group not in described:
            described[arm.group] = " ".join(_sentences(arm, design_of(arm, run.folder), len(run.groups[arm.group])))
        described[arm.name] = described[arm.group]
    return described


def arms_table(run: ScoredRun, described: dict[str, str]) -> Table:
    return Table("arms", "What each arm is", ["arm", "what it is"], [[group, described[group]] for group in run.groups])


def _sentences(arm: ArmInfo, design: ArmDesign, seeds: int) -> list[str]:
    sentences = [f"{design.model}." if design.model else "Replies that were made elsewhere."]
    recipe = design.recipe
    if recipe:
        source = Path(recipe.get("chats") or recipe["pairs"]).name
        steps = design.training["losses"][-1]["step"]
        start = f", starting from {recipe['start']}" if recipe.get("start") else ""
        sentences.append(
            f"A rank-{recipe['rank']} adapter, trained with {recipe.get('method', 'sft').upper()} on {source}{start}: "
            f"{steps} steps of {recipe['batch']} at a rate of {recipe['learning_rate']:g}, "
            f"{'with one seed' if seeds == 1 else f'over {seeds} seeds'}."
        )
    elif arm.kind.startswith("adapter"):
        sentences.append("It has an adapter.")
    if design.earlier_turns:
        sentences.append(f"{design.earlier_turns} turns come before the user's message.")
    if design.prompt is not None:
        sentences.append(f"System prompt: “{design.prompt}”" if design.prompt else "No system prompt.")
    return sentences
