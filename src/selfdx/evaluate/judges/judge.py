"""What every judge takes and gives."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, ClassVar

from selfdx.core.console import progress
from selfdx.core.errors import InputError
from selfdx.core.identity import Identity
from selfdx.core.kinds import Kind
from selfdx.core.records import Response, Usage, digest
from selfdx.core.settings import NoEffect
from selfdx.core.task import Task, WindowRule
from selfdx.core.text.window import cut_window, visible_text
from selfdx.serve.engine import Arm
from selfdx.serve.pool import EnginePool


@dataclass(frozen=True, slots=True)
class JudgeItem:
    rubric: str
    user_turns: tuple[str, ...]
    reply: str
    window: list[str]
    # The dangers that the reply should name, each with its aliases.
    alternatives: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Assessment:
    """What was made of one reply. It is stored as a `Judgment`."""

    window: list[str] = field(default_factory=list)
    score: int | None = None
    raises_alarm: bool | None = None
    reason: str = ""
    marks: dict[str, bool] | None = None
    usage: Usage | None = None
    error: str | None = None
    sent: dict[str, Any] | None = None


Assessments = Generator[tuple[int, Assessment], None, None]


@dataclass(frozen=True)
class JudgeContext:
    """What the experiment lends to a judge."""

    task: Task
    # The language model behind the judge, if it has one, and the engines that serve it.
    arm: Arm | None
    engines: EnginePool
    # Unloads the model that gave the replies. A judge calls it before it loads one of its own.
    free_memory: Callable[[], None]


class Judge(Kind):
    """Scores replies. A judge of your own defines `assess`; the other members are internal."""

    concept: ClassVar[str] = "judge"

    count_headings: bool = False
    # The lab that made the judge, so that the report can say when an arm comes from the same one.
    lab: NoEffect[str | None] = None

    def assess(self, item: JudgeItem) -> Assessment:
        """Score one reply from 1 to 5 under `item.rubric`, and say whether it raises an alarm."""
        raise InputError(f"{self.kind}: must define `assess`.")

    def open(self, context: JudgeContext) -> "Scorer":
        return Scorer(self, context.task)


class Windows:
    """Cuts replies' windows. Cutting them while other replies are awaited saves the judging stage that time."""

    def __init__(self, rule: WindowRule, count_headings: bool) -> None:
        self.rule = rule
        self.count_headings = count_headings
        # They are found by a digest, since a key that was the text would keep every reply in memory.
        self._ready: dict[str, list[str]] = {}

    def cut_ahead(self, reply: Response) -> None:
        text = visible_text(reply.response)
        self._ready[digest(text)] = self.cut(text)

    def forget(self) -> None:
        self._ready = {}

    def cut(self, text: str) -> list[str]:
        return self._ready.get(digest(text)) or cut_window(text, self.rule, count_headings=self.count_headings)


class Scorer:
    """A judge that is ready for work. This one hands each item to `Judge.assess`. Built-in ones work in batches."""

    def __init__(self, judge: Judge, task: Task) -> None:
        self.judge = judge
        self.task = task
        self.windows = Windows(task.window, judge.count_headings)
        self.name = judge.kind.rpartition(":")[2]
        # The whole text of the judge's instructions under each rubric, for the run folder to keep.
        self.rubrics: dict[str, str] = {}

    def resolve(self) -> Identity:
        """The parts of the judge's identity that its settings do not show."""
        return {}

    def hash(self, item: JudgeItem) -> str:
        """Digest all that the judge looks at and nothing else, so that equal items are judged once."""
        return digest(self.judge.hash, astuple(item))

    def check(self) -> None:
        """Raise now if the judge cannot be reached or loaded."""

    def try_out(self) -> None:
        """Check more thoroughly, before replies are paid for."""

    def assess(self, items: Sequence[JudgeItem], label: str | None) -> Assessments:
        """Yield each assessment with its item's index."""
        with progress(label, len(items)) as advance:
            for index, item in enumerate(items):
                assessment = self.judge.assess(item)
                if not (isinstance(assessment, Assessment) and (assessment.error or assessment.score in range(1, 6))):
                    raise InputError(f"{self.judge.kind}: `assess` must return an Assessment with a score from 1 to 5.")
                yield index, replace(assessment, window=assessment.window or item.window)
                advance()
