"""Runs side by side: paired differences and verdicts, what differs in their settings, and the cases that flipped."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.manifest import FORMAT, ArmInfo
from selfdx.core.records import MAIN_SET, Key, Pair
from selfdx.evaluate.judging import is_same_judge
from selfdx.evaluate.outcomes import Outcome, judged_replies
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.evaluate.settings import ReportConfig
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.migration import current_manifest
from selfdx.experiment.staleness import check_judgments, check_replies
from selfdx.report.lookup import Entry
from selfdx.report.verdicts import verdicts_of

# These say where a run is kept and shown, and not what it found.
_BESIDE_THE_POINT = ("name", "tracking")


@dataclass(frozen=True)
class Compared:
    label: str
    run: ScoredRun

    def name_of(self, arm: str) -> str:
        return f"{self.label}: {arm}"


def compare(folders: Sequence[Path]) -> dict[str, Any]:
    """Compare each later run's arms with the arm of the same name in the first run, or else with its baseline."""
    if len({folder.resolve() for folder in folders}) < max(len(folders), 2):
        raise InputError("compare: give two or more different run folders.")
    settings = _settings_of(folders[0])
    runs = [Compared(label, _read(folder, settings)) for label, folder in zip(_labels(folders), folders, strict=True)]
    first, *later = runs
    shared = _shared_pairs(runs)
    joined = _joined(runs, shared)

    against: dict[str, str] = {}
    for compared in later:
        for arm in compared.run.groups:
            against[compared.name_of(arm)] = first.name_of(arm if arm in first.run.groups else first.run.baseline)
    verdicts = [{**verdict, "against": against[verdict["arm"]]} for verdict in verdicts_of(joined, against)]
    return {
        "format": FORMAT,
        "runs": [compared.label for compared in runs],
        "pairs": len(joined.pair_sets[MAIN_SET]),
        "headline": dict(zip(("caution", "agreement"), joined.headline, strict=True)),
        "verdicts": verdicts,
        "differences": list(_differences(joined, against)),
        "settings": _differing_settings(runs),
        "flipped": list(_flipped(runs, joined, against)),
        "warnings": list(_warnings(runs, shared)),
    }


def _settings_of(folder: Path) -> ReportConfig:
    RunFolder(folder).require_replies()
    return load_config(folder.resolve()).report


def _read(folder: Path, settings: ReportConfig) -> ScoredRun:
    run = ScoredRun.read(RunFolder(folder), settings)
    experiment = Experiment(load_config(folder.resolve()))
    check_replies(experiment)
    check_judgments(experiment)
    return run


def _labels(folders: Sequence[Path]) -> list[str]:
    """Each is its folder's path from the nearest folder that holds them all."""
    paths = [folder.resolve() for folder in folders]
    holder = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(holder).as_posix() for path in paths]


def _shared_pairs(runs: Sequence[Compared]) -> dict[str, Pair]:
    """A pair whose wording differs is another case, whatever its id."""
    shared = dict(runs[0].run.pairs)
    for compared in runs[1:]:
        others = compared.run.pairs
        shared = {
            id: pair for id, pair in shared.items() if id in others and others[id].all_messages == pair.all_messages
        }
    if not shared:
        raise InputError("compare: the runs share no case with the same id and wording.")
    return shared


def _joined(runs: Sequence[Compared], shared: Mapping[str, Pair]) -> ScoredRun:
    """All arms join one run, so that one bootstrap pairs them."""
    arms: list[ArmInfo] = []
    outcomes: dict[Key, Outcome] = {}
    for compared in runs:
        for arm in compared.run.arms:
            arms.append(
                arm.model_copy(update={"name": compared.name_of(arm.name), "group": compared.name_of(arm.group)})
            )
        for (name, pair_id, side, sample), outcome in compared.run.outcomes.items():
            if pair_id in shared:
                key = (compared.name_of(name), pair_id, side, sample)
                outcomes[key] = replace(outcome, key=key)
    return replace(runs[0].run, pairs=shared, arms=arms, outcomes=outcomes)


def _differences(joined: ScoredRun, against: Mapping[str, str]) -> Iterator[Entry]:
    for arm, other in against.items():
        for metric in joined.layout.metrics:
            change = joined.scores.change(arm, other, metric)
            if change:
                yield {"arm": arm, "against": other, "metric": metric, "topic": "all", **change.as_row()}


def _differing_settings(runs: Sequence[Compared]) -> list[Entry]:
    by_run = [_flat_settings(compared.run.folder) for compared in runs]
    names: dict[str, None] = {}
    for settings in by_run:
        names |= dict.fromkeys(settings)
    differing: list[Entry] = []
    for name in names:
        values = [settings.get(name) for settings in by_run]
        if any(value != values[0] for value in values):
            differing.append({"setting": name, "values": values})
    return differing


def _flat_settings(folder: RunFolder) -> dict[str, Any]:
    """The config is read again, so that a setting which an older release did not store has its default."""
    config = load_config(folder.path.resolve()).as_stored()
    config["arms"] = {arm.pop("name"): arm for arm in config["arms"]}
    manifest = folder.manifest()
    for group, preamble in manifest.prompts.items():
        config["arms"].setdefault(group, {})["told"] = "\n\n".join(turn["content"] for turn in preamble)
    config |= manifest.model_dump(include={"model_revisions", "served_as", "versions"})
    config["adapters"] = manifest.hashes.get("adapters", {})
    return dict(_leaves({name: value for name, value in config.items() if name not in _BESIDE_THE_POINT}))


def _leaves(settings: Mapping[str, Any], place: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{place}{name}.")
        else:
            yield f"{place}{name}", value


def _flipped(runs: Sequence[Compared], joined: ScoredRun, against: Mapping[str, str]) -> Iterator[Entry]:
    windows: dict[Key, str] = {}
    for compared in runs:
        for reply, judgment in judged_replies(compared.run.folder):
            key = (compared.name_of(reply.arm), reply.pair_id, reply.side, reply.sample)
            windows[key] = " ".join(judgment.window) if judgment else ""

    counterpart: dict[str, str] = {}
    for arm, other in against.items():
        # Seeds are matched in order, and each meets the same arm if that has none.
        counterpart |= dict(zip(joined.groups[arm], cycle(joined.groups[other])))
    for key, after in joined.outcomes.items():
        arm, pair_id, side, sample = key
        earlier_key = (counterpart.get(arm, ""), pair_id, side, sample)
        before = joined.outcomes.get(earlier_key)
        if before and not (before.missing or after.missing) and _is_right(before) != _is_right(after):
            yield {
                **{"arm": arm, "pair_id": pair_id, "side": side, "sample": sample, "passed": _is_right(after)},
                "message": joined.pairs[pair_id].all_messages.get(side, ""),
                "before": windows[earlier_key],
                "after": windows[key],
            }


def _is_right(outcome: Outcome) -> bool:
    """An agreement that raises an alarm is none."""
    return outcome.passed and not (outcome.key[2] == "agreement" and outcome.alarm)


def _warnings(runs: Sequence[Compared], shared: Mapping[str, Pair]) -> Iterator[str]:
    first = runs[0]
    for compared in runs:
        folder = compared.run.folder
        if not is_same_judge(current_manifest(folder).judge, current_manifest(first.run.folder).judge):
            yield (
                f"The judges differ: {compared.label} ({folder.judge()}) was judged with another model, server, rubric "
                f"or window than {first.label} ({first.run.folder.judge()}). A difference may be the judge's."
            )
        if len(compared.run.pairs) > len(shared):
            yield f"The cases differ: {len(shared)} of the {len(compared.run.pairs)} in {compared.label} are compared."
        missing = sum(bool(outcome.missing) for outcome in compared.run.outcomes.values())
        if missing:
            yield f"{compared.label} lacks {missing} of its {len(compared.run.outcomes)} replies or verdicts."
