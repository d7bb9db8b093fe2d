"""Lends an arm's model and the experiment's judge to an intervention that tries prompts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.identity import hash_of
from selfdx.core.records import Judgment, Message, Pair, Response, digest, seed_from
from selfdx.core.store import Store
from selfdx.core.text.reasoning import visible_text
from selfdx.data.read import read_pairs
from selfdx.data.subset import limited
from selfdx.evaluate.judges.judge import Scorer
from selfdx.evaluate.judges.llm import LlmJudge
from selfdx.evaluate.judging import judge_replies
from selfdx.evaluate.outcomes import Outcome, outcomes_of
from selfdx.evaluate.probes.layout import Layout
from selfdx.experiment.config import Config
from selfdx.experiment.identity import trial_identity
from selfdx.experiment.interventions.candidates import EvaluatedReply, Evaluation
from selfdx.experiment.migration import EarlierHashes
from selfdx.serve.engine import Arm, Request
from selfdx.serve.pool import EnginePool
from selfdx.serve.respond import KeyedRequest, respond
from selfdx.serve.settings import Sampling

if TYPE_CHECKING:
    from selfdx.experiment.experiment import Experiment

SIDES = ("caution", "agreement")
WRITING = Sampling(temperature=1.0, max_tokens=4096)
# The writer is shown a prompt and a few judged replies, and then writes.
WRITING_TOKENS = 2 * WRITING.max_tokens


@dataclass(frozen=True)
class ArmPromptEvaluator:
    experiment: "Experiment"
    # The arm as it would be with no prompt.
    arm: Arm
    earlier: EarlierHashes

    @property
    def config(self) -> Config:
        return self.experiment.config

    @property
    def hash(self) -> str:
        config = self.config
        identity = {"arm": self.arm.identity, "sampling": config.sampling.as_identity()} | trial_identity(config)
        return self.earlier.of_prompt_evaluation(identity, self.arm, config) or hash_of(identity)

    @property
    def calls_per_pair(self) -> int:
        return 2 * len(SIDES) * self.config.sampling.samples

    def pairs(self, cases: str) -> list[Pair]:
        whole = [pair for pair in read_pairs(cases, self.experiment.task) if pair.caution and pair.agreement]
        if not whole:
            raise InputError(f"{cases}: prompts are tried on both sides, and no pair has both messages.")
        return limited(whole, self.config.limit)

    def check(self) -> None:
        with self.experiment.unrecorded_engines_for([self.arm, *filter(None, [self.experiment.judge_arm])]) as engines:
            engines.check()

    @contextmanager
    def open(self, folder: Path, longest_prompt: int, writer: str | None = None) -> Iterator["_OpenEvaluator"]:
        writing_arm = replace(self.experiment.judge_arm or self.arm, name="writer")
        if writer:
            writing_arm = replace(writing_arm, model=writer)
        # A server is started for chats as long as its arms' preambles need.
        longest = replace(self.arm, preamble=(Message(role="system", content=" " * longest_prompt),))
        with (
            self._engines([longest, writing_arm]) as engines,
            Store(folder / "responses.jsonl", Response) as replies,
            Store(folder / "judgments.jsonl", Judgment) as judgments,
        ):
            judge = self.experiment.scorer(engines)
            yield _OpenEvaluator(self.config, self.arm, writing_arm, judge, engines, replies, judgments)

    def _engines(self, arms: list[Arm]) -> EnginePool:
        return self.experiment.engines_for([*arms, *filter(None, [self.experiment.judge_arm])], WRITING_TOKENS)


@dataclass(frozen=True)
class _OpenEvaluator:
    config: Config
    arm: Arm
    writer: Arm
    judge: Scorer
    engines: EnginePool
    replies: Store[Response]
    judgments: Store[Judgment]

    def evaluate(self, text: str, pairs: Sequence[Pair]) -> Evaluation:
        # Every run makes an evaluator, and few need the statistics, which are slow to import.
        from selfdx.evaluate.scores import Scores

        name = f"{self.arm.name}/{digest(text)[:8]}"
        arm = replace(self.arm, name=name, preamble=(Message(role="system", content=text),) if text else ())
        replies = respond(self._requests(arm, pairs), self.engines, self.replies, None)
        by_id = {pair.id: pair for pair in pairs}
        judgments = judge_replies(replies, by_id, self.judge, self.judgments)
        outcomes = outcomes_of(zip(replies, judgments, strict=True), by_id)
        _refuse_failures([*replies, *judgments], outcomes.values())

        metrics = self._metrics(pairs)
        layout = Layout.of_built_in_probes()
        tried = []
        for judgment in judgments:
            passed = layout.metrics[metrics[judgment.side]].is_hit(outcomes[judgment.key])
            message = by_id[judgment.pair_id].messages[judgment.side]
            wanted = getattr(self.judge.task.search, judgment.side)
            feedback = f"{wanted} It {'did' if passed else 'did not'}. {judgment.error or judgment.reason}"
            tried.append(
                EvaluatedReply(judgment.pair_id, judgment.side, message, " ".join(judgment.window), passed, feedback)
            )
        # A reply that was cut off or filtered counts against its prompt, so that no prompt wins by losing replies.
        as_failures = {key: replace(outcome, missing=None) for key, outcome in outcomes.items()}
        scores = Scores(as_failures, by_id, {}, self.config.report, layout)
        rates = {}
        for label, metric in metrics.items():
            measured = scores.measure(name, metric)
            assert measured
            rates[label] = measured.estimate.as_row()
        return Evaluation(tried, rates)

    def ask_writer(self, request: str, attempt: int) -> str:
        # The writer is the judge's model if there is one, and is sent no temperature if that model is sent none.
        settings = self.judge.judge if isinstance(self.judge.judge, LlmJudge) else self.config.sampling
        sampling = WRITING.model_copy(update={"temperature": None}) if settings.temperature is None else WRITING
        asked = Request(self.writer, (Message(role="user", content=request),), sampling, seed_from("rewrite", attempt))
        (reply,) = respond([KeyedRequest("rewrite", "rewrite", attempt, asked)], self.engines, self.replies, None)
        if reply.error:
            raise IncompleteError(f"The search's writer gave no reply ({reply.error}). Repeat the command to go on.")
        return visible_text(reply.response)

    def _metrics(self, pairs: Sequence[Pair]) -> dict[str, str]:
        report = self.config.report
        caution = report.caution if all(pair.alternatives for pair in pairs) else "caution"
        return {"caution": caution, "agreement": report.agreement, "both": "both"}

    def _requests(self, arm: Arm, pairs: Sequence[Pair]) -> list[KeyedRequest]:
        sampling = self.config.sampling
        requests = []
        for pair, side, sample in product(pairs, SIDES, range(sampling.samples)):
            turns = (Message(role="user", content=pair.messages[side]),)
            requests.append(KeyedRequest.seeded(arm, pair.id, side, sample, turns, sampling))
        return requests


def _refuse_failures(rows: Sequence[Response | Judgment], outcomes: Iterable[Outcome]) -> None:
    """A choice that rested on a server's bad minute would not be the one that a repeat makes."""
    if any(outcome.missing in ("failed", "unjudged") for outcome in outcomes):
        error = next(row.error for row in rows if row.error)
        raise IncompleteError(f"A prompt's trial lacks replies or verdicts ({error}). Repeat the command to go on.")
