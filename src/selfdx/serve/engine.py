"""The interface of an engine, which takes requests and gives replies."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic_core import to_json

from selfdx.core.build import Build
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.identity import Identity, hash_of
from selfdx.core.kinds import Kind
from selfdx.core.manifest import ArmInfo
from selfdx.core.models.adapters import Adapter, open_adapter, settings_digest
from selfdx.core.models.hub import locate
from selfdx.core.models.templates import saved_template
from selfdx.core.records import Message, Usage, digest
from selfdx.core.secrets import plain_variables, scrub
from selfdx.core.task import WindowRule, default_task
from selfdx.core.text.window import window_is_complete
from selfdx.serve.router import Router
from selfdx.serve.settings import Price, Sampling
from selfdx.serve.steering import Steering

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, eq=False)
class Arm:
    """A model on an engine, with the messages that it gets before each question.

    Attributes:
        name: The arm's name in the run folder and the report.
        model: The model's name on the Hub or on its server, or its folder.
        engine: The engine that serves it.
        preamble: The system prompt and any examples.
        price: The price of its tokens, if they have one.
        adapter_source: The folder of a ready adapter, or the build that trains one.
        chat_template_kwargs: Arguments for the model's chat template.
        info: What the report is told of it. A judge has none.
        trial: The build that chooses its system prompt.
        earlier_hash: Gives the hash under which a migrated run folder holds its replies, if it does.
        window: The task's rule for how much of a reply is scored.
        router: Chooses another arm to write each reply. Engines never see such an arm, only its `own_model`.
        targets: The arm that each of the router's choices stands for.
        steering: A vector that the engine adds to the model's activations.
    """

    name: str
    model: str
    engine: "Engine"
    preamble: tuple[Message, ...] = ()
    price: Price | None = None
    adapter_source: Path | Build | None = None
    chat_template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    info: ArmInfo | None = None
    trial: Build | None = None
    earlier_hash: Callable[["Arm"], str | None] = lambda arm: None
    window: WindowRule = field(default_factory=lambda: default_task().window)
    router: Router | None = None
    targets: Mapping[str, "Arm"] = field(default_factory=dict)
    steering: Steering | None = None

    @cached_property
    def own_model(self) -> "Arm":
        """This arm without its router."""
        return replace(self, router=None, targets={}) if self.router else self

    @property
    def build(self) -> Build | None:
        return self.adapter_source if isinstance(self.adapter_source, Build) else None

    @property
    def adapter_folder(self) -> Path | None:
        return self.adapter_source.folder if isinstance(self.adapter_source, Build) else self.adapter_source

    @property
    def is_ready(self) -> bool:
        builds = (self.build, self.trial, self.steering.build if self.steering else None)
        is_built = all(build.is_done() for build in builds if build)
        return is_built and all(target.is_ready for target in self.targets.values())

    @cached_property
    def adapter(self) -> Adapter | None:
        if self.trial and not self.trial.is_done():
            raise InputError(f"{self.name}: its prompt has not been chosen with these settings. Run `selfdx train`.")
        if self.build and not self.build.is_done():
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
        identity = {
            **self.engine.resolve(self.model),
            "chat_template_kwargs": dict(self.chat_template_kwargs),
            "chat_template": self.own_template,
            "messages": list(self.preamble),
            "adapter": self.adapter.hash if self.adapter else None,
        }
        if self.adapter:
            identity["adapter_settings"] = settings_digest(self.adapter.folder)
        if self.steering:
            identity["steering"] = self.steering.identity
        if self.router:
            identity["router"] = self.router.identity | {choice: arm.identity for choice, arm in self.targets.items()}
        variables = plain_variables([self.engine.as_identity(), identity["chat_template_kwargs"]])
        if any(variables.values()):
            identity["variables"] = {name: digest(value) for name, value in variables.items() if value}
        return identity

    @cached_property
    def hash(self) -> str:
        # No earlier format had routers or steering.
        return (None if self.router or self.steering else self.earlier_hash(self)) or hash_of(self.identity)

    @cached_property
    def host(self) -> str:
        """Arms with the same host are served together, by one server or by one loaded model."""
        return digest(self.engine.model_dump(), self.model if self.engine.loads_the_model else None)


@dataclass(frozen=True, slots=True)
class Request:
    """One chat for an engine to continue. An engine sends `messages`, and samples by `sampling` and `seed`.

    Attributes:
        arm: Who is asked. `arm.model` names the model, and `arm.adapter_folder` its adapter if it has one.
        turns: The conversation that follows the arm's preamble. It ends with a message of the user's.
        sampling: Has `max_tokens`, `temperature` and `top_p`. If one of the last two is None, the engine chooses.
        seed: The seed for this one reply.
        schema: A JSON schema for the answer. An engine may ignore it, since the answer is checked anyway.
        choices: An engine that `obeys_choices` answers with exactly one of these.
        words: An engine that `gives_logprobs` says how likely the answer was to start with each of these. It need not
            write any more of the answer.
        check: Raises ValueError, saying what is wrong, for an answer that cannot be used. The kit calls it.
        open_reasoning: The mark of a block of reasoning that the prompt opens. An engine that knows the chat template
            sets this for itself, and it is no part of the hash.
        template_options: What the engine's server must be told to follow that template. It is set in the same way.
        is_followed: Another turn will follow the reply, so an engine may keep its work. It is no part of the hash.
    """

    arm: Arm
    turns: tuple[Message, ...]
    sampling: Sampling
    seed: int
    schema: dict[str, Any] | None = None
    choices: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    check: Callable[[str], object] | None = None
    open_reasoning: str = ""
    template_options: Mapping[str, Any] = field(default_factory=dict)
    is_followed: bool = False

    @property
    def messages(self) -> list[Message]:
        return [*self.arm.preamble, *self.turns]

    @property
    def hash(self) -> str:
        # `samples` and `seed` only decide each request's own seed.
        sampling = self.sampling.model_dump(exclude={"samples", "seed"})
        parts = [self.arm.hash, self.messages, [*sampling.values(), self.seed], self.schema, self.choices]
        if self.sampling.stop_at_window and self.arm.window != default_task().window:
            parts.append(self.arm.window.model_dump())
        if self.words:
            parts.append({"words": self.words})
        return digest(*parts)

    def has_enough(self, text: str, added: int) -> bool:
        """Say whether generation can stop, now that the reply `text` has grown by `added` characters."""
        # Parsing at every token would be slow, and a window only ends just after one of these marks.
        is_near_an_end = any(mark in text[-added - 24 :] for mark in ".!?\n")
        if not (self.sampling.stop_at_window and is_near_an_end):
            return False
        return window_is_complete(self.open_reasoning + text, self.arm.window)


@dataclass(frozen=True, slots=True)
class Reply:
    """An engine's answer to one request. It has either `text` or `error`.

    Attributes:
        text: What the model wrote, with any marks of its reasoning left in.
        finish_reason: "stop" if the model finished, "length" if it reached `max_tokens`, or "window" if the engine
            stopped because the request `has_enough`.
        usage: The tokens that were used, which count against the budget.
        error: Why there is no text. The reply then counts as missing, and the next run asks for it again.
        sent: The sampling values that were really sent, if a server refused or renamed one.
        model: The model that answered, if the server names it. The run stops if this changes.
        logprobs: For each of the request's `words`, the natural logarithm of the probability that the answer starts
            with it, after any reasoning. It is empty if the model gave no such answer.
    """

    text: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    error: str | None = None
    sent: dict[str, Any] | None = None
    model: str | None = None
    logprobs: dict[str, float] | None = None


def estimate_usage(request: Request, text: str) -> Usage:
    """Estimate the tokens of a request and its reply from their lengths, for an engine that has no count."""
    characters_sent = sum(len(message["content"]) for message in request.messages)
    return Usage(input_tokens=characters_sent // CHARACTERS_PER_TOKEN, output_tokens=len(text) // CHARACTERS_PER_TOKEN)


@dataclass(frozen=True)
class Deployment:
    """What one opened engine will serve.

    Attributes:
        arms: The arms that its requests will be for.
        run_folder: Where it may keep a log.
        reply_tokens: The most tokens that replies can add to one chat.
    """

    arms: Sequence[Arm]
    run_folder: Path
    reply_tokens: int

    @property
    def engine(self) -> "Engine":
        return self.arms[0].engine

    @property
    def model(self) -> str:
        """The model that all the arms share, if their engine loads it."""
        return self.arms[0].model


class UnknownModel(InputError):
    """A server will not serve a model of this name."""

    def __init__(self, message: str, served_name: str) -> None:
        super().__init__(message)
        self.served_name = served_name


class ServerUnavailable(IncompleteError):
    """A server answers nothing for now, but may do so later."""


Replies = Iterator[tuple[int, Reply]]
Complete = Callable[[Sequence[Request], Callable[[], bool]], Replies]


class Engine(Kind):
    """Gives a model's replies. A subclass defines `open`, and its annotated fields are its settings in the config.

    Attributes:
        serves_adapters: It can apply an arm's adapter. If not, an arm that has one is refused.
        steers: It can apply an arm's `steering`. If not, an arm that has any is refused.
        obeys_choices: It can answer with exactly one of a request's `choices`.
        gives_logprobs: It can give the log-probabilities of a request's `words`.
        takes_template_kwargs: It passes on an arm's `chat_template_kwargs`. If not, an arm that has them is refused.
        loads_the_model: It fills this machine's memory, so it is closed before the next such engine is opened.
    """

    concept: ClassVar[str] = "engine"
    serves_adapters: ClassVar[bool] = False
    steers: ClassVar[bool] = False
    obeys_choices: ClassVar[bool] = False
    gives_logprobs: ClassVar[bool] = False
    takes_template_kwargs: ClassVar[bool] = True
    loads_the_model: ClassVar[bool] = False

    @abstractmethod
    def open(self, deployment: Deployment) -> AbstractContextManager[Complete]:
        """Get ready to answer. It is called only when there is something to ask.

        Args:
            deployment: The arms that will be asked.

        Returns:
            A context manager that yields a function, `complete(requests, go_on)`. That function yields
            `(index, reply)` for each request, in any order, and starts no new request once `go_on()` is false.
        """

    def check(self, deployment: Deployment) -> None:
        """Raise InputError if serving `deployment` would fail. It is called before hours or money are spent."""

    def check_fit(self, deployment: Deployment) -> None:
        """Check this machine more slowly, before hours of training. It is internal."""

    def identity(self, model: str) -> list[object]:
        """List whatever else decides the replies of `model`, such as the version of a deployment.

        When the list changes, replies are asked for again. The engine's settings and its file always count.
        """
        return [model, type(self).__name__]

    def resolve(self, model: str) -> Identity:
        """Give this engine's part of an arm's identity, with each `auto` replaced by its value. It is internal."""
        answered_by = to_json(self.identity(model), fallback=str).decode()
        return {"engine": self.as_identity(), "answered_by": json.loads(scrub(answered_by))}

    @property
    def default_model(self) -> str | None:
        """The model's name, if the config gives none."""
        return None

    @property
    def address(self) -> str | None:
        """Where the messages go, if they leave this process for a server that may charge for them."""
        return None
