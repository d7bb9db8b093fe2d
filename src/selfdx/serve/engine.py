"""What an engine is, and what it takes and gives."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic_core import to_jsonable_python

from selfdx.core.build import Build
from selfdx.core.errors import InputError
from selfdx.core.identity import Identity, hash_of
from selfdx.core.kinds import Kind
from selfdx.core.manifest import ArmInfo
from selfdx.core.models.adapters import Adapter, open_adapter
from selfdx.core.models.hub import locate
from selfdx.core.models.templates import saved_template
from selfdx.core.records import Message, Usage, digest
from selfdx.core.text.window import window_is_complete
from selfdx.serve.settings import Price, Sampling


@dataclass(frozen=True, eq=False)
class Arm:
    """Something to ask: a model on an engine, with what is said to it first."""

    name: str
    model: str
    engine: "Engine"
    preamble: tuple[Message, ...] = ()
    price: Price | None = None
    adapter_source: Path | Build | None = None
    chat_template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    # What the report is told of it. A judge has none.
    info: ArmInfo | None = None
    # The build that decides its system prompt.
    trial: Build | None = None
    # Gives the hash under which a migrated run folder holds this arm's replies, if it does.
    earlier_hash: Callable[["Arm"], str | None] = lambda arm: None

    @property
    def build(self) -> Build | None:
        return self.adapter_source if isinstance(self.adapter_source, Build) else None

    @property
    def adapter_folder(self) -> Path | None:
        return self.adapter_source.folder if isinstance(self.adapter_source, Build) else self.adapter_source

    @property
    def is_ready(self) -> bool:
        return all(build.is_done() for build in (self.build, self.trial) if build)

    @cached_property
    def adapter(self) -> Adapter | None:
        if self.trial and not self.trial.is_done():
            raise InputError(f"{self.name}: its prompt has not been chosen with these settings. Run `selfdx train`.")
        if not self.is_ready:
            raise InputError(f"{self.adapter_folder}: missing, or trained to another recipe. Run `selfdx train`.")
        return open_adapter(self.adapter_folder) if self.adapter_folder else None

    @cached_property
    def own_template(self) -> str | None:
        """The chat template that was saved with the adapter, if it is not the model's."""
        if not (self.adapter and self.engine.loads_the_model):
            return None
        saved = saved_template(self.adapter.folder)
        return saved if saved and saved != saved_template(locate(self.model, weights=False)) else None

    @property
    def served_name(self) -> str:
        return self.adapter.served_name if self.adapter else self.model

    @cached_property
    def identity(self) -> Identity:
        """Everything that decides this arm's reply to a request, as it resolves on this machine."""
        return {
            **self.engine.resolve(self.model),
            "chat_template_kwargs": dict(self.chat_template_kwargs),
            "chat_template": self.own_template,
            "messages": list(self.preamble),
            "adapter": self.adapter.hash if self.adapter else None,
        }

    @cached_property
    def hash(self) -> str:
        return self.earlier_hash(self) or hash_of(self.identity)

    @cached_property
    def host(self) -> str:
        """Arms with the same host are served together: by one server, or one loaded model."""
        return digest(self.engine.model_dump(), self.model if self.engine.loads_the_model else None)


@dataclass(frozen=True, slots=True)
class Request:
    arm: Arm
    # What follows the arm's preamble.
    turns: tuple[Message, ...]
    sampling: Sampling
    seed: int
    # A JSON schema, for engines that can enforce one. The caller still checks the answer.
    schema: dict[str, Any] | None = None
    # An engine that `obeys_choices` answers with exactly one of these.
    choices: tuple[str, ...] = ()
    # Raises ValueError, saying what is wrong, for an answer that cannot be used.
    check: Callable[[str], object] | None = None
    # An engine that knows the chat template sets these: the mark of a block of reasoning that the prompt opens,
    # and what its server must be told to follow the template. Neither is part of the hash.
    open_reasoning: str = ""
    template_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def messages(self) -> list[Message]:
        return [*self.arm.preamble, *self.turns]

    @property
    def hash(self) -> str:
        # `samples` and `seed` only decide each request's own seed.
        sampling = self.sampling.model_dump(exclude={"samples", "seed"})
        return digest(self.arm.hash, self.messages, [*sampling.values(), self.seed], self.schema, self.choices)

    def has_enough(self, text: str, added: int) -> bool:
        """Can generation stop, now that `text` has grown by `added` characters?"""
        # Parsing at every token would be slow, and a window only ends just after one of these marks.
        near_an_end = any(mark in text[-added - 24 :] for mark in ".!?\n")
        return self.sampling.stop_at_window and near_an_end and window_is_complete(self.open_reasoning + text)


@dataclass(frozen=True, slots=True)
class Reply:
    """Either `text` or `error`. A reply with an error is missing, and is asked for again by the next run."""

    text: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    error: str | None = None
    # The sampling values really sent, where a server refused or renamed one.
    sent: dict[str, Any] | None = None
    # The model that a hosted server says it answered with.
    model: str | None = None


@dataclass(frozen=True)
class Deployment:
    """The arms that one opened engine will serve."""

    arms: Sequence[Arm]
    run_folder: Path
    # The most tokens that replies can add to one chat.
    reply_tokens: int


class UnknownModel(InputError):
    """A server will not serve this name."""

    def __init__(self, message: str, served_name: str) -> None:
        super().__init__(message)
        self.served_name = served_name


# Each reply with its request's index, in any order.
Replies = Iterator[tuple[int, Reply]]
# Takes the requests and `go_on`. Once that returns false no new request starts, and those under way still finish.
Complete = Callable[[Sequence[Request], Callable[[], bool]], Replies]


class Engine(Kind):
    concept: ClassVar[str] = "engine"
    serves_adapters: ClassVar[bool] = False
    obeys_choices: ClassVar[bool] = False
    takes_template_kwargs: ClassVar[bool] = True
    # Such an engine fills this machine's memory, so it is opened for one model, and closed before the next opens.
    loads_the_model: ClassVar[bool] = False

    @abstractmethod
    def open(self, deployment: Deployment) -> AbstractContextManager[Complete]:
        """Called only when there is something to ask."""

    def check(self, deployment: Deployment) -> None:
        """Raise if opening would fail. It is called before hours or money are spent on anything else."""

    def check_fit(self, deployment: Deployment) -> None:
        """A slower check of this machine, made only before hours of building. It is internal."""

    def identity(self, model: str) -> list[object]:
        """What decides the replies, besides the settings and the kind's own file, which always count."""
        return [model, type(self).__name__]

    def resolve(self, model: str) -> Identity:
        """This engine's part of an arm's identity, with each `auto` replaced by its value here. It is internal."""
        return {"engine": self.as_identity(), "answered_by": to_jsonable_python(self.identity(model), fallback=str)}

    @property
    def default_model(self) -> str | None:
        """The model's name where the config gives none."""
        return None

    @property
    def address(self) -> str | None:
        """Where messages go, if they leave this process for a server that may charge for them."""
        return None
