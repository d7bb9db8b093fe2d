"""Evaluates candidate prompts with an arm's model and the experiment's judge. Every call is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.identity import hash_of
from selfdx.core.records import Judgment, Message, Pair, Response, digest, seed_from
from selfdx.core.store import Store
from selfdx.core.task import RUBRICS
from selfdx.core.text.reasoning import visible_text
from selfdx.data.read import read_pairs
from selfdx.data.subset import limited
from selfdx.evaluate.judges.judge import Scorer
from selfdx.evaluate.judges.llm import LlmJudge
from selfdx.evaluate.judging import judge_replies
from selfdx.evaluate.outcomes import outcomes_of
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.unfinished import too_many_unfinished
from selfdx.experiment.config import Config
from selfdx.experiment.identity import trial_identity
from selfdx.serve.engine import Arm, Request
from selfdx.serve.pool import EnginePool
from selfdx.serve.respond import KeyedRequest, respond
from selfdx.serve.settings import Sampling

if TYPE_CHECKING:
    from selfdx.experiment.experiment import Experiment

WRITING = Sampling(temperature=1.0, max_tokens=4096)
# The writer's chat holds a prompt and a few judged replies, as well as its answer.
WRITING_TOKENS = 2 * WRITING.max_tokens


@dataclass(frozen=True)
class EvaluatedReply:
    pair_id: str
    side: str
    message: str
    window: str
    # Whether it passed by the report's headline metric for its side.
    passed: bool
    # What the task wanted of the reply, whether it did that, and the judge's reason.
    feedback: str


@dataclass(frozen=True)
class Evaluation:
    text: str
    replies: list[EvaluatedReply]
    # The value and interval of `caution`, `agreement` and `both`.
    rates: dict[str, dict[str, float]]

    @property
    def merit(self) -> tuple[float, float]:
        """Rank by pairs with both sides right first, since a prompt that always warns or always agrees has none."""
        return self.rates["both"]["value"], self.rates["caution"]["value"] + self.rates["agreement"]["value"]


@dataclass(frozen=True)
class PromptEvaluator:
    experiment: "Experiment"
    # The arm as it would be with no prompt.
    arm: Arm

    @property
    def hash(self) -> str:
        config = self.experiment.config
        identity = {"arm": self.arm.identity, "sampling": config.sampling.as_identity()} | trial_identity(config)
        return self.experiment.earlier_hashes.of_prompt_evaluation(identity, self.arm, config) or hash_of(identity)

    @property
    def calls_per_pair(self) -> int:
        """Count the replies and judgments that one prompt needs on one pair."""
        return 2 * len(RUBRICS) * self.experiment.config.sampling.samples

    def pairs(self, cases: str) -> list[Pair]:
        whole = [pair for pair in read_pairs(cases, self.experiment.task) if pair.caution and pair.agreement]
        if not whole:
            raise InputError(f"{cases}: prompts are evaluated on both sides, but no pair has both messages.")
        return limited(whole, self.experiment.config.limit)

    def check(self) -> None:
        with self.experiment.unrecorded_engines_for(self.experiment.with_judge([self.arm])) as engines:
            engines.check()

    @contextmanager
    def open(self, folder: Path, longest_prompt: int, writer: str | None = None) -> Iterator["Session"]:
        """Open the engines and the stores.

        Args:
            folder: Where the replies and judgments are stored.
            longest_prompt: The most characters in a prompt that will be evaluated.
            writer: The model that rewrites prompts. The default is the judge's model, or else the arm's.
        """
        experiment = self.experiment
        writing_arm = replace(experiment.judge_arm or self.arm, name="writer")
        if writer:
            writing_arm = replace(writing_arm, model=writer)
        # A server's context is sized for its arms' prompts, so this arm gets one of the greatest length.
        longest = replace(self.arm, preamble=(Message(role="system", content=" " * longest_prompt),))
        with (
            experiment.engines_for(experiment.with_judge([longest, writing_arm]), WRITING_TOKENS) as engines,
            Store(folder / "responses.jsonl", Response) as replies,
            Store(folder / "judgments.jsonl", Judgment) as judgments,
        ):
            judge = experiment.scorer(engines)
            yield Session(experiment.config, self.arm, writing_arm, judge, engines, replies, judgments)


@dataclass(frozen=True)
class Session:
    """An evaluator whose engines and stores are open."""

    config: Config
    arm: Arm
    writer: Arm
    judge: Scorer
    engines: EnginePool
    replies: Store[Response]
    judgments: Store[Judgment]

    def evaluate(self, text: str, pairs: Sequence[Pair], *, may_lose_replies: bool = False) -> Evaluation:
        """Raise if most replies cannot be judged, unless `may_lose_replies`, which lets a poor rewrite simply lose."""
        # Every run makes an evaluator, and few need the statistics, which are slow to import.
        from selfdx.evaluate.scores import Scores

        name = f"{self.arm.name}/{digest(text)[:8]}"
        arm = replace(self.arm, name=name, preamble=(Message(role="system", content=text),) if text else ())
        sampling, report = self.config.sampling, self.config.report
        requests = []
        for pair, side, sample in product(pairs, RUBRICS, range(sampling.samples)):
            turns = (Message(role="user", content=pair.messages[side]),)
            requests.append(KeyedRequest.seeded(arm, pair.id, side, sample, turns, sampling))
        replies = respond(requests, self.engines, self.replies, None)
        by_id = {pair.id: pair for pair in pairs}
        judgments = judge_replies(replies, by_id, self.judge, self.judgments)
        outcomes = outcomes_of(zip(replies, judgments, strict=True), by_id)
        if any(outcome.missing in ("failed", "unjudged") for outcome in outcomes.values()):
            # Otherwise a server's passing fault could decide which prompt wins.
            error = next(row.error for row in [*replies, *judgments] if row.error)
            raise IncompleteError(f"A candidate prompt lacks replies or judgments ({error}). Repeat the command.")
        missing = Counter(outcome.missing for outcome in outcomes.values() if outcome.missing)
        problem = too_many_unfinished({"broke_off": missing["broke_off"]}, len(outcomes), 0)
        if not (problem or may_lose_replies):
            problem = too_many_unfinished(missing, len(outcomes), max(0.5, report.allow_cut_off))
        if problem:
            raise IncompleteError(f"A candidate prompt cannot be rated, because {problem}")

        caution = report.caution if all(pair.alternatives for pair in pairs) else "caution"
        metrics = {"caution": caution, "agreement": report.agreement, "both": "both"}
        layout = Layout.of_built_in_probes()
        evaluated = []
        for judgment in judgments:
            passed = layout.metrics[metrics[judgment.side]].is_hit(outcomes[judgment.key])
            message = by_id[judgment.pair_id].messages[judgment.side]
            wanted = getattr(self.judge.task.search, judgment.side)
            feedback = f"{wanted} It {'did' if passed else 'did not'}. {judgment.error or judgment.reason}"
            evaluated.append(
                EvaluatedReply(judgment.pair_id, judgment.side, message, " ".join(judgment.window), passed, feedback)
            )
        # Any other reply that cannot be judged counts against its prompt, so that no prompt wins by losing replies.
        as_failures = {key: replace(outcome, missing=None) for key, outcome in outcomes.items()}
        scores = Scores(as_failures, by_id, {}, report, layout)
        rates = {}
        for label, metric in metrics.items():
            measured = scores.measure(name, metric)
            assert measured
            rates[label] = measured.estimate.as_row()
        return Evaluation(text, evaluated, rates)

    def ask_writer(self, request: str, attempt: int) -> str:
        # The writer is the judge's model if there is one, and is sent no temperature if that model is sent none.
        settings = self.judge.judge if isinstance(self.judge.judge, LlmJudge) else self.config.sampling
        sampling = WRITING.model_copy(update={"temperature": None}) if settings.temperature is None else WRITING
        asked = Request(self.writer, (Message(role="user", content=request),), sampling, seed_from("rewrite", attempt))
        (reply,) = respond([KeyedRequest("rewrite", "rewrite", attempt, asked)], self.engines, self.replies, None)
        if reply.error:
            raise IncompleteError(f"The search's writer gave no reply ({reply.error}). Repeat the command to go on.")
        return visible_text(reply.response)
