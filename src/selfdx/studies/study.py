"""What the studies share: their place in a run folder, their arms, and how they report."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from selfdx.core.console import note, print_json, print_table
from selfdx.core.errors import InputError
from selfdx.core.files import write_json
from selfdx.core.manifest import FORMAT
from selfdx.core.ownership import working_in
from selfdx.core.records import digest, nearest
from selfdx.experiment.config import Config
from selfdx.experiment.experiment import Experiment
from selfdx.report.blocks import Section, Table
from selfdx.report.publish import publish
from selfdx.serve.engine import Arm

_FILES = ("summary.json", "report.html", "responses.jsonl", "answers.jsonl", "annotated.jsonl", "seeds.jsonl")


@dataclass(frozen=True)
class Study:
    """A study works in a subfolder of the experiment's run folder, whose adapters and server it uses."""

    name: str
    config: Config

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment(self.config, trains=False)

    @property
    def folder(self) -> Path:
        return self.config.folder / self.name

    def locked(self) -> AbstractContextManager[None]:
        return working_in(self.folder, _FILES)

    def arms(self, names: Sequence[str] = ()) -> list[Arm]:
        """Return the named arms in that order, or all if none is named. A recipe's name stands for all its seeds."""
        arms = self.experiment.arms
        chosen = []
        for name in names:
            matching = [arm for arm in arms if arm.info and name in (arm.name, arm.info.group)]
            if not matching:
                arm_names = [arm.name for arm in arms]
                raise InputError(f"{self.config.name} has no arm '{name}'. {nearest(name, arm_names)}")
            chosen += matching
        return chosen or arms

    def report(
        self,
        title: str,
        summary: Mapping[str, Any],
        sections: Sequence[Section],
        scalars: Mapping[str, float],
        *,
        as_json: bool,
        upload_page: bool = True,
    ) -> None:
        """Write summary.json and the page, log to W&B, and print the summary or the first section."""
        summary = {"format": FORMAT, **summary}
        write_json(self.folder / "summary.json", summary)

        # The marker holds a hash of what was last published, so that a repeat with nothing new adds no run to W&B.
        page = self.folder / "report.html"
        marker = self.folder / ".reported"
        content_hash = digest(summary, _paragraphs_and_tables(sections), upload_page, self.config.tracking.model_dump())
        already_published = page.exists() and marker.exists() and marker.read_text() == content_hash
        if not already_published:
            tracker = replace(self.experiment.tracker, folder=self.folder)
            publish(tracker, title, sections, scalars, job=self.name, upload_page=upload_page)
            marker.write_text(content_hash)

        if as_json:
            print_json(summary)
        else:
            _print_section(sections[0])
        note(f"Report: {page}")


def _paragraphs_and_tables(sections: Sequence[Section]) -> list[str | Table]:
    blocks: list[str | Table] = []
    for section in sections:
        for block in section.blocks:
            if isinstance(block, str | Table):
                blocks.append(block)
    return blocks


def _print_section(section: Section) -> None:
    for block in section.blocks:
        if isinstance(block, Table):
            print_table(block.title, block.header, block.rows)
        elif isinstance(block, str):
            print(block)
