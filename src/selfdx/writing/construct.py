"""The whole construction: from seeds to train, dev and eval files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from selfdx.core.console import note
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.files import write_jsonl
from selfdx.core.ownership import claim, keep_a_copy
from selfdx.core.records import Pair, Response, nearest
from selfdx.core.resources import bundled_names
from selfdx.core.store import Store
from selfdx.data.cues import Cue, measure_cues, telling_cues
from selfdx.data.read import read_pairs
from selfdx.experiment.config import Config
from selfdx.experiment.experiment import Experiment
from selfdx.serve.engine import Arm
from selfdx.writing import steps
from selfdx.writing.design import Design, WritingStep
from selfdx.writing.ledger import Ledger, StepCount
from selfdx.writing.seeds import Brief, plan_briefs, read_seeds, seeds_by_topic
from selfdx.writing.split import HELD_OUT, Piles, by_topic, deal, drop_overlaps, pooled, split_sizes, take_training
from selfdx.writing.writer import Writer

SPLITS = ("train", "dev", "eval")


@dataclass(frozen=True)
class WrittenCases:
    folder: Path
    counts: list[StepCount]
    splits: Piles
    fewest_to_train: int

    def surface_cues(self) -> list[Cue]:
        """Find the surface cues in all the splits together, since a small split alone could not show one."""
        return telling_cues(measure_cues(pooled(self.splits)))

    def require_complete(self) -> None:
        failed = sum(count.failed for count in self.counts)
        if failed:
            raise IncompleteError(f"{failed} cases were lost to failed requests. Repeat the command to ask for them.")
        if len(self.splits["train"]) < self.fewest_to_train:
            raise IncompleteError(
                f"{len(self.splits['train'])} training pairs are left, and an SFT set needs {self.fewest_to_train}. "
                f"The reasons are in {self.folder / 'dropped.jsonl'}. Raise --count, or pick a stronger model."
            )


def write_cases(
    config: Config, design: Design, count: int, seeds_file: str | None = None, arm_name: str | None = None
) -> WrittenCases:
    folder = config.folder / design.folder
    arm = _writing_arm(config, arm_name)
    seeds = read_seeds(seeds_file)
    others = _other_cases(config, folder)
    topics = list(seeds_by_topic(seeds))
    fewest_a_topic = _fewest_a_topic(config, count, topics)
    claim(folder, ["answers.jsonl", "counts.json", "dropped.jsonl"])
    with Store(folder / "answers.jsonl", Response) as store, Experiment(config).engines_for([arm]) as engines:
        ledger = Ledger(folder, arm.model)
        writer = Writer(arm, config.sampling, engines, store, ledger)
        ledger.count("seeds", seeds)
        briefs = plan_briefs(seeds, count)
        pairs = _screened_pairs(writer, design, briefs, others)
        splits = _split(writer, design, by_topic(pairs, topics), fewest_a_topic)
        store.commit(writer.replies)
        for name in SPLITS:
            _save(design.split_file(config.folder, name), splits[name])
    return WrittenCases(folder, ledger.counts, splits, fewest_a_topic * len(topics))


def _screened_pairs(writer: Writer, design: Design, briefs: Sequence[Brief], others: Piles) -> list[Pair]:
    def distinct(writer: Writer, pairs: Sequence[Pair]) -> list[Pair]:
        return drop_overlaps(pairs, others, writer.ledger)

    pairs = steps.expand(writer, design.draft, briefs)
    writer.ledger.count("expansion", pairs)
    # Overlap is looked for twice: early to save requests, and again once every message is final.
    ordered: dict[str, WritingStep] = {
        "distinct cases": distinct,
        "plausibility screen": steps.screen_plausibility,
        **design.completion,
        "distinct pairs": distinct,
        "severity": steps.rate_severity,
    }
    for name, step in ordered.items():
        pairs = step(writer, pairs)
        writer.ledger.count(name, pairs)
    return pairs


def _split(writer: Writer, design: Design, piles: Piles, fewest_a_topic: int) -> Piles:
    ledger = writer.ledger
    smallest_topic = min(len(pile) for pile in piles.values())
    sizes = split_sizes(smallest_topic, fewest_a_topic)
    add_targets = partial(steps.add_targets, writer, design.targets)
    training, left = take_training(piles, sizes["train"], fewest_a_topic, add_targets)
    ledger.count("targets", pooled(training) + pooled(left))

    splits = deal(training, {"train": sizes["train"]}, ledger)
    held_out_sizes = {name: sizes[name] for name in HELD_OUT}
    splits |= deal(left, held_out_sizes, ledger)
    ledger.count("balanced split", pooled(splits))
    for name in SPLITS:
        ledger.count(name, splits[name])
    return splits


def _writing_arm(config: Config, name: str | None) -> Arm:
    """Take only the arm's model and engine, since its prompt and adapter are made for answering patients."""
    arms = {arm.name: arm for arm in config.arms}
    if name is not None and name not in arms:
        raise InputError(f"--arm: {config.name} has no arm '{name}'. {nearest(name, list(arms))}")
    chosen = arms[name] if name else config.arms[0]
    if chosen.adapter or chosen.train is not None:
        note(f"{chosen.name}: its model writes without the adapter.")
    bare = chosen.model_copy(update={"prompt": "none", "shots": 0, "train": None, "adapter": None, "interventions": ()})
    bare_config = config.model_copy(update={"arms": (bare,)})
    return Experiment(bare_config).arms[0]


def _other_cases(config: Config, folder: Path) -> Piles:
    """Read the cases that new pairs must not overlap. This command's own output is not among them."""
    names = list(bundled_names("cases"))
    for name in (config.cases, config.minimal):
        if name is None or name in names:
            continue
        path = Path(name).resolve()
        is_own_output = path.parent == folder.resolve()
        # A config may name the output of both designs, and one of them has to be written first.
        is_yet_to_be_written = path.is_relative_to(config.folder.resolve()) and not path.exists()
        if not (is_own_output or is_yet_to_be_written):
            names.append(name)
    return {name: read_pairs(name) for name in names}


def _fewest_a_topic(config: Config, count: int, topics: Sequence[str]) -> int:
    """Give the fewest pairs a topic that leave something to train on once validation has taken its own."""
    fewest = config.train.validation_pairs // len(topics) + 1
    if count < fewest * len(topics):
        raise InputError(
            f"--count {count}: an SFT set needs {fewest * len(topics)} pairs, and the screens drop some. "
            f"Raise it, or lower train.validation_pairs from {config.train.validation_pairs}."
        )
    if len(topics) == 1:
        note(f"Every seed has the topic {topics[0]}, so every case will.")
    return fewest


def _save(path: Path, pairs: list[Pair]) -> None:
    """An earlier file that differs is set aside: someone may have edited it, or trained on it."""
    fresh = path.with_name(f".{path.name}.new")
    write_jsonl(fresh, pairs)
    if path.exists() and path.read_bytes() != fresh.read_bytes():
        note(f"{path} has changed; the earlier one is now {keep_a_copy(path, path.parent)}.")
        path.unlink()
    if pairs:
        fresh.replace(path)
    fresh.unlink(missing_ok=True)
