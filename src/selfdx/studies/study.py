"""What every study does: choose arms, ask them, and publish what it found."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from selfdx.core.console import note, print_json, print_table
from selfdx.core.errors import IncompleteError, InputError, refuse_if
from selfdx.core.files import write_json
from selfdx.core.manifest import FORMAT
from selfdx.core.ownership import working_in
from selfdx.core.records import Response, digest, explain, nearest
from selfdx.core.settings import Settings
from selfdx.experiment.config import Config
from selfdx.experiment.experiment import Experiment
from selfdx.report.blocks import Section, Table
from selfdx.report.publish import publish
from selfdx.serve.engine import Arm
from selfdx.studies.figures import Row

_FILES = ("summary.json", "report.html", "responses.jsonl", "answers.jsonl", "annotated.jsonl", "seeds.jsonl")
Answer = TypeVar("Answer")
StudySettings = TypeVar("StudySettings", bound=Settings)


@dataclass(frozen=True)
class Study:
    """A study works in a subfolder of the experiment's run folder, and uses that experiment's arms."""

    name: str
    config: Config
    # Print the summary as JSON, in place of the report's first section.
    as_json: bool = False

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment(self.config, trains=False)

    @property
    def folder(self) -> Path:
        return self.config.folder / self.name

    def locked(self) -> AbstractContextManager[None]:
        return working_in(self.folder, _FILES)

    def arms_named(self, name: str) -> list[Arm]:
        """Return the arm with this name. The name of a trained arm stands for all its seeds."""
        arms = self.experiment.arms
        matching = [arm for arm in arms if arm.info and name in (arm.name, arm.info.group)]
        if not matching:
            raise InputError(f"{self.config.name} has no arm '{name}'. {nearest(name, [arm.name for arm in arms])}")
        return matching

    def publish(self, title: str, summary: Row, sections: Sequence[Section], scalars: Mapping[str, float]) -> None:
        """Write summary.json and the report, log them to W&B, and print the result.

        Args:
            title: The heading of the page.
            summary: The content of summary.json, which stays on this machine.
            sections: The page. A table that quotes a case must be marked with `has_case_text`. Such tables, and the
                page as a whole, go to W&B only if the config sets `tracking.case_text`.
            scalars: The figures for W&B's run summary.
        """
        summary = {"format": FORMAT, **summary}
        write_json(self.folder / "summary.json", summary)

        # The marker records what was last published, so that a repeat with nothing new logs nothing to W&B.
        page = self.folder / "report.html"
        marker = self.folder / ".reported"
        tracker = replace(self.experiment.tracker, folder=self.folder)
        if not (page.exists() and marker.exists() and marker.read_text() == digest(summary, tracker.destination)):
            publish(tracker, title, sections, scalars, job=self.name, footer="Nothing here is medical advice.")
            marker.write_text(digest(summary, tracker.destination))

        if self.as_json:
            print_json(summary)
        else:
            for block in sections[0].blocks:
                if isinstance(block, Table):
                    print_table(block.title, block.header, block.rows)
                elif isinstance(block, str):
                    print(block)
        note(f"Report: {page}")


def answer_in(reply: Response, read: Callable[[str], Answer]) -> Answer | None:
    """Read a reply, or return None if it is missing.

    A reply that passed its check may be unreadable by now: it may have turned out to be unfinished reasoning, or have
    been stored under a looser rule. It is then marked as failed, so that the next run asks for it again.
    """
    if reply.error:
        return None
    try:
        return read(reply.response or "")
    except ValueError as fault:
        reply.error = f"unreadable answer: {fault}"
        return None


def fail_if(problems: Sequence[str]) -> None:
    """End a study that has reported what it could, but did not finish or did not pass."""
    if problems:
        raise IncompleteError("\n".join(problems))


def read_settings(model: type[StudySettings], assignments: Sequence[str], option: str) -> StudySettings:
    """Read a study's own settings from texts such as `runs=5` or `weights.role_drift=2`, given with `option`."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        group, dot, key = name.strip().partition(".")
        if not equals or (dot and not isinstance(values.setdefault(group, {}), dict)):
            raise InputError(f"{option} {assignment}: write each setting once, as name=value.")
        if dot:
            values[group][key] = value.strip()
        else:
            values[group] = value.strip()
    try:
        return model.model_validate(values)
    except ValidationError as error:
        refuse_if(explain(error), option)
        raise
