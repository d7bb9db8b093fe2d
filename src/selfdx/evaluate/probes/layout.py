"""All that scoring and reporting need to know of the probes, as data that a run folder stores."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ValidationError

from selfdx.core.console import note_once
from selfdx.core.folder import RunFolder
from selfdx.core.kinds import BUILT_IN, built_in
from selfdx.core.records import MAIN_SET, Pair
from selfdx.core.rubric import Rubric
from selfdx.evaluate.probes.protocol import Metric, Probe


class Layout(BaseModel):
    # For each side, the name of its rubric, or None if its probe scores it.
    rubrics: dict[str, str | None] = {}
    # The rubrics that probes brought, by name. Any other name is that of one of the task's.
    own_rubrics: dict[str, Rubric] = {}
    metrics: dict[str, Metric] = {}
    # For each side on which only log-probabilities are read, the words that they are read for.
    words: dict[str, tuple[str, ...]] = {}
    # The ids of the pairs that a probe brought, by the probe's name. All other pairs are the experiment's own.
    pair_sets: dict[str, list[str]] = {}
    # The set that holds the minimal pairs. It is the main set if those are all minimal, and no others are asked.
    minimal_set: str = "minimal"

    @classmethod
    def of_built_in_probes(cls) -> Self:
        layout = cls()
        for name in BUILT_IN["probe"]:
            probe = built_in("probe", name)
            assert issubclass(probe, Probe)
            if isinstance(probe.metrics, property):
                # These depend on its settings, so a run stores them as it does those of a user's probe.
                continue
            for side, rubric in probe.rubrics.items():
                layout.rubrics[side] = rubric.name if isinstance(rubric, Rubric) else rubric
            layout.words |= probe.words
            layout.metrics |= {metric.name: metric for metric in probe.metrics}
        return layout

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """Read a run's layout. The built-in probes are always in it, so a report can say what went unmeasured."""
        layout = cls.of_built_in_probes()
        stored = folder.manifest().probes
        layout.rubrics |= stored.get("rubrics", {})
        layout.own_rubrics = {name: Rubric(**fields) for name, fields in stored.get("own_rubrics", {}).items()}
        layout.words |= {side: tuple(words) for side, words in stored.get("words", {}).items()}
        layout.pair_sets = stored.get("pair_sets", {})
        if stored.get("minimal_set") == MAIN_SET:
            layout.take_cases_as_minimal()
        for name, fields in stored.get("metrics", {}).items():
            try:
                layout.metrics[name] = Metric.model_validate(fields)
            except ValidationError:
                note_once(f"The metric '{name}' is left out, because it needs a flag that selfdx does not measure.")
        task = folder.task()
        if not task.is_about_health and "triage" not in layout.pair_sets:
            # A report on another subject does not list levels of care among what went unmeasured.
            layout.metrics = {name: metric for name, metric in layout.metrics.items() if metric.pair_set != "triage"}
        for name, meaning in task.metrics.items():
            if name in layout.metrics:
                layout.metrics[name] = layout.metrics[name].model_copy(update={"meaning": meaning})
        return layout

    def rubric_of(self, side: str) -> str | Rubric:
        """Give the rubric of a side that the judge scores: a probe's own, or the name of one of the task's."""
        name = self.rubrics[side]
        assert name
        return self.own_rubrics.get(name, name)

    def choices_on(self, side: str) -> list[str]:
        """Name the choices of a side's rubric from the highest down. Most rubrics have none."""
        rubric = self.own_rubrics.get(self.rubrics.get(side) or "")
        return rubric.choice_names if rubric else []

    def expects_highest(self, pair: Pair, side: str) -> bool:
        return pair.expected.get(side) == self.choices_on(side)[:1]

    def take_cases_as_minimal(self) -> None:
        """Measure on the main set all that is measured on minimal pairs."""
        self.minimal_set = MAIN_SET
        for name, metric in self.metrics.items():
            if metric.pair_set == "minimal":
                self.metrics[name] = metric.model_copy(update={"pair_set": MAIN_SET})

    def is_repeat(self, name: str) -> bool:
        """Say whether an earlier metric measures the same, as `both` does for `minimal_both` on minimal cases."""
        wording = {"name", "meaning", "why_unasked"}
        definitions = [metric.model_dump(exclude=wording) for metric in self.metrics.values()]
        place = list(self.metrics).index(name)
        return definitions[place] in definitions[:place]

    def to_store(self) -> dict[str, object]:
        """Built-in metrics are left out, so that a later version's definition of one applies to this run too."""
        defaults = self.of_built_in_probes().metrics
        built_in_metrics = set()
        for name in defaults.keys() & self.metrics.keys():
            if defaults[name].sides == self.metrics[name].sides:
                built_in_metrics.add(name)
        return self.model_dump(mode="json", exclude={"metrics": built_in_metrics})

    def split(self, pair_ids: Iterable[str]) -> dict[str, list[str]]:
        """Group the given ids by their set, in order. The main set is always there."""
        set_of: dict[str, str] = {}
        for name, members in self.pair_sets.items():
            set_of |= dict.fromkeys(members, name)
        sets: dict[str, list[str]] = {MAIN_SET: []}
        for pair_id in pair_ids:
            sets.setdefault(set_of.get(pair_id, MAIN_SET), []).append(pair_id)
        return sets
