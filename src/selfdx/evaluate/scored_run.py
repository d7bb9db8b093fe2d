"""A judged run, read from its folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, get_args

from selfdx.core.folder import RunFolder
from selfdx.core.manifest import ArmInfo
from selfdx.core.records import MAIN_SET, Key, Pair, Severity
from selfdx.evaluate.outcomes import Outcome, judged_replies, outcomes_of
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.scores import Scores
from selfdx.evaluate.settings import ReportConfig


@dataclass(frozen=True)
class ScoredRun:
    folder: RunFolder
    settings: ReportConfig
    pairs: Mapping[str, Pair]
    arms: list[ArmInfo]
    outcomes: dict[Key, Outcome]

    @classmethod
    def read(cls, folder: RunFolder, settings: ReportConfig) -> Self:
        pairs = folder.pairs()
        arms = folder.arms()
        outcomes = outcomes_of(judged_replies(folder), pairs)
        return cls(folder, settings, pairs, arms, outcomes)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Map each arm of the config to its seeds. The first is the baseline."""
        groups: dict[str, list[str]] = {}
        for arm in self.arms:
            groups.setdefault(arm.group, []).append(arm.name)
        return groups

    @property
    def baseline(self) -> str:
        return self.arms[0].group

    @cached_property
    def names(self) -> list[str]:
        """List every group, each followed by its seeds."""
        names = []
        for group, members in self.groups.items():
            names += [group, *members]
        return list(dict.fromkeys(names))

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.outcomes, self.pairs, self.groups, self.settings, self.layout)

    @cached_property
    def layout(self) -> Layout:
        return Layout.read(self.folder)

    @cached_property
    def pair_sets(self) -> dict[str, list[str]]:
        return self.layout.split(self.pairs)

    @cached_property
    def topics(self) -> dict[str, set[str]]:
        return {"all": set(self.pairs)} | self.split_by("topic")

    def split_by(self, field: str) -> dict[str, set[str]]:
        levels: dict[str, set[str]] = {}
        for pair in self.pairs.values():
            level = getattr(pair, field)
            if level:
                levels.setdefault(level, set()).add(pair.id)
        order = get_args(Severity) if field == "severity" else sorted(levels)
        return {level: levels[level] for level in order if level in levels}

    @cached_property
    def headline(self) -> tuple[str, str]:
        """Name the two metrics that the verdict rests on."""
        can_be_strict = any(self.pairs[pair_id].alternatives for pair_id in self.pair_sets[MAIN_SET])
        caution_metric = self.settings.caution if can_be_strict else "caution"
        return caution_metric, self.settings.agreement

    def outcomes_of(self, name: str) -> list[Outcome]:
        members = set(self.groups.get(name, [name]))
        return [outcome for (arm, _, _, _), outcome in self.outcomes.items() if arm in members]
