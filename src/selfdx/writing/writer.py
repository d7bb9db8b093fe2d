"""Asks the writing model one thing about each of many cases, and keeps only the answers that are in order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from selfdx.core.files import read_text
from selfdx.core.records import Message, Pair, Response, seed_from
from selfdx.core.resources import bundled
from selfdx.core.store import Store
from selfdx.core.text.answers import fenced, parse_answer
from selfdx.serve.engine import Arm, Request
from selfdx.serve.pool import EnginePool
from selfdx.serve.respond import KeyedRequest, respond
from selfdx.serve.settings import Sampling
from selfdx.writing.forms import AnswerForm
from selfdx.writing.ledger import Ledger
from selfdx.writing.seeds import Brief

# An experiment may cap its replies at a couple of sentences, which no answer here would fit.
FEWEST_TOKENS = 2048
BriefOrPair = TypeVar("BriefOrPair", Pair, Brief)
FilledForm = TypeVar("FilledForm", bound=AnswerForm)
# The model is shown each of these texts under its label. An empty one is left out.
Shown = dict[str, str | None]


@dataclass(frozen=True)
class WritingTask(Generic[BriefOrPair, FilledForm]):
    # The prompts are files in configs/writing, which are joined in this order.
    prompts: Sequence[str]
    form: type[FilledForm]
    show: Callable[[BriefOrPair], Shown]
    faults: Callable[[BriefOrPair, FilledForm], Iterable[str]] = lambda *_: ()
    is_judgment: bool = False

    def read(self, case: BriefOrPair, text: str) -> FilledForm:
        answer = parse_answer(text, self.form)
        faults = list(self.faults(case, answer))
        if faults:
            raise ValueError("; ".join(faults))
        return answer


@dataclass
class Writer:
    arm: Arm
    sampling: Sampling
    engines: EnginePool
    store: Store[Response]
    ledger: Ledger
    replies: list[Response] = field(default_factory=list)

    def ask(
        self, step: str, task: WritingTask[BriefOrPair, FilledForm], cases: Sequence[BriefOrPair]
    ) -> list[tuple[BriefOrPair, FilledForm]]:
        """Give each case with its answer. A case that gets no sound answer is dropped in the ledger."""
        prompt_texts = [read_text(bundled(f"configs/writing/{name}.txt")) for name in task.prompts]
        instructions = "\n".join(prompt_texts)
        questions = []
        for case in cases:
            request = self._request(step, task, case, instructions)
            questions.append(KeyedRequest(case.id, step, 0, request))
        replies = respond(questions, self.engines, self.store, step)
        self.replies += replies

        answered = []
        for case, reply in zip(cases, replies, strict=True):
            if reply.response is None:
                self.ledger.drop(case, f"{step}: {reply.error}", "failed")
                continue
            try:
                answered.append((case, task.read(case, reply.response)))
            except ValueError as fault:
                self.ledger.drop(case, f"{step}: {fault}", "malformed")
        return answered

    def _request(
        self, step: str, task: WritingTask[BriefOrPair, FilledForm], case: BriefOrPair, instructions: str
    ) -> Request:
        prompt = instructions
        for label, text in task.show(case).items():
            if text:
                prompt += "\n" + fenced(label, text)
        sampling = Sampling(
            temperature=0 if task.is_judgment else self.sampling.temperature,
            top_p=self.sampling.top_p,
            max_tokens=max(self.sampling.max_tokens, FEWEST_TOKENS),
        )
        # A judgment has the same seed in every turn, so an unchanged message cannot pass a screen by trying often.
        seed = seed_from(self.sampling.seed, case.id, None if task.is_judgment else step)
        turns = (Message(role="user", content=prompt),)
        schema = task.form.model_json_schema()
        return Request(self.arm, turns, sampling, seed, schema=schema, check=partial(task.read, case))
