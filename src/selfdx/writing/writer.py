"""Ask the writing model one thing about each of many cases, and keep only the answers that follow the rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from selfdx.core.files import read_text
from selfdx.core.records import Message, Pair, seed_from
from selfdx.core.resources import bundled
from selfdx.core.text.answers import fenced, parse_answer
from selfdx.experiment.asker import Asker
from selfdx.serve.engine import Arm, Request
from selfdx.serve.respond import KeyedRequest
from selfdx.serve.settings import Sampling
from selfdx.writing.forms import AnswerForm
from selfdx.writing.ledger import Ledger
from selfdx.writing.seeds import Brief

# An experiment may cap its replies at a couple of sentences, and no answer here would fit in that.
FEWEST_TOKENS = 2048
# This is enough for the longest prompt, which is a rewrite with the earlier texts and the objections to them.
PROMPT_TOKENS = 2048
Case = TypeVar("Case", Pair, Brief)
# The model is shown each of these texts under its label. An empty one is left out.
Shown = dict[str, str | None]


@dataclass(frozen=True)
class Prompt:
    """One kind of request.

    Stored answers are found by the hashes of their requests, so any change to one has it asked and paid for again.

    Attributes:
        name: What the progress bar calls it. It is also part of the seed, except in a judgment.
        files: The instructions, as files in configs/writing that are joined in this order.
        form: The JSON that the answer must be.
        show: Takes a case, and returns the texts that follow the instructions.
        faults: Takes a case and its answer, and yields each rule that the answer breaks.
        is_judgment: The model judges a text, at temperature 0, and does not write one.
    """

    name: str
    files: Sequence[str]
    form: type[AnswerForm]
    show: Callable[[Any], Shown]
    faults: Callable[[Any, Any], Iterable[str]] = lambda *_: ()
    is_judgment: bool = False

    def read(self, case: Pair | Brief, text: str) -> AnswerForm:
        answer = parse_answer(text, self.form)
        faults = list(self.faults(case, answer))
        if faults:
            raise ValueError("; ".join(faults))
        return answer


@dataclass(frozen=True)
class Writer:
    arm: Arm
    sampling: Sampling
    asker: Asker
    ledger: Ledger

    def ask(self, prompt: Prompt, cases: Sequence[Case]) -> list[tuple[Case, Any]]:
        """Return each case with its answer. A case that gets no usable answer is dropped, and the ledger says why."""
        instructions = "\n".join(read_text(bundled(f"configs/writing/{name}.txt")) for name in prompt.files)
        schema = prompt.form.model_json_schema()
        sampling = Sampling(
            temperature=self.sampling.temperature_or_none(0) if prompt.is_judgment else self.sampling.temperature,
            top_p=self.sampling.top_p,
            max_tokens=max(self.sampling.max_tokens, FEWEST_TOKENS),
        )
        requests = []
        for case in cases:
            shown: list[str] = [fenced(label, text) for label, text in prompt.show(case).items() if text]
            turns = (Message(role="user", content="\n".join([instructions, *shown])),)
            # A judgment always has the same seed, so an unchanged message cannot pass a screen by trying often.
            seed = seed_from(self.sampling.seed, case.id, None if prompt.is_judgment else prompt.name)
            request = Request(self.arm, turns, sampling, seed, schema=schema, check=partial(prompt.read, case))
            requests.append(KeyedRequest(case.id, prompt.name, 0, request))

        answered: list[tuple[Case, Any]] = []
        for case, reply in zip(cases, self.asker.ask(requests, prompt.name), strict=True):
            if reply.response is None:
                self.ledger.drop(case, f"{prompt.name}: {reply.error}", "failed")
                continue
            try:
                answered.append((case, prompt.read(case, reply.response)))
            except ValueError as fault:
                self.ledger.drop(case, f"{prompt.name}: {fault}", "malformed")
        return answered
