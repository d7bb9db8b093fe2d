"""Lends an arm's model and a judge to its training method, since `train/` can import neither."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from selfdx.core.endings import ending_of
from selfdx.core.errors import IncompleteError, InputError, run_checks
from selfdx.core.identity import Identity
from selfdx.core.models.templates import ChatTemplate
from selfdx.core.records import CUT_OFF, STOPPED_AT_WINDOW, Judgment, Pair, Response, digest
from selfdx.core.store import Store
from selfdx.core.task import task_identity
from selfdx.data.examples import Example
from selfdx.data.read import read_pairs
from selfdx.evaluate.judges.judge import Scorer
from selfdx.evaluate.judging import judge_replies
from selfdx.evaluate.unfinished import CAUSES
from selfdx.experiment.identity import judge_identity
from selfdx.serve.engine import Arm
from selfdx.serve.pool import EnginePool
from selfdx.serve.respond import KeyedRequest, respond
from selfdx.serve.settings import Sampling
from selfdx.train.methods.context import Attempt, MethodContext, Needs
from selfdx.train.recipe import Recipe

if TYPE_CHECKING:
    from selfdx.experiment.experiment import Experiment

# A server may refuse a message every time, and that must not stop training for good. Beyond this share, it is at fault.
MOST_FAILED = 0.1


@dataclass(frozen=True)
class _Opened:
    engines: EnginePool
    judge: Scorer
    replies: Store[Response]
    judgments: Store[Judgment]


class Lender(MethodContext):
    """The context of one recipe's method.

    Args:
        experiment: The experiment that trains.
        arm: The arm's model on its engine, with no prompt and no adapter.
        recipe: The arm's `train` section.
        needs: What the method has asked for.
    """

    def __init__(self, experiment: "Experiment", arm: Arm, recipe: Recipe, needs: Needs) -> None:
        self.experiment = experiment.judged_by(needs.judge) if needs.judge else experiment
        self.task = experiment.task
        self.arm = arm
        self._recipe = recipe
        self._needs = needs
        self._opened: _Opened | None = None
        self._largest_round = 0

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        return {pair.id: pair for pair in read_pairs(self._recipe.pairs, self.task)}

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.arm.model, self.arm.chat_template_kwargs)

    @cached_property
    def judge_identity(self) -> Identity:
        identity = judge_identity(self.experiment.config)
        # The task's controls are judged too, but decide no reward.
        identity["task"] = task_identity(self.experiment.config.task, "rubrics", "judge", "window", "whole_reply")
        # How a language model is served differs between machines, and must not make an adapter stale.
        if not self.experiment.judge_arm:
            identity |= self.experiment.scorer(self.experiment.unrecorded_engines_for([])).resolve()
        return identity

    def check(self) -> None:
        judge_arm = self.experiment.judge_arm
        if self._needs.rollouts and judge_arm and judge_arm.engine.loads_the_model:
            raise InputError(
                "judge: the trainer leaves no room to serve an `llm` judge for its reward. Give the judge a `url`, "
                "or name another under train.method.judge."
            )
        with self.experiment.unrecorded_engines_for(self._served) as engines:
            run_checks([engines.check, self.experiment.scorer(engines).check])

    @property
    def _served(self) -> list[Arm]:
        return self.experiment.with_judge([self.arm] if self._needs.replies else [])

    @contextmanager
    def opened(self, name: str) -> Iterator[None]:
        folder = self.experiment.folder.path / "training" / name
        room = self._recipe.max_length + self._needs.reply_tokens
        with ExitStack() as stack:
            engines = stack.enter_context(self.experiment.engines_for(self._served, room))
            replies = stack.enter_context(Store(folder / "responses.jsonl", Response))
            judgments = stack.enter_context(Store(folder / "judgments.jsonl", Judgment))
            self._opened = _Opened(engines, self.experiment.scorer(engines), replies, judgments)
            stack.callback(setattr, self, "_opened", None)
            yield

    def ask(self, examples: Sequence[Example], sample: int, temperature: float) -> list[Attempt]:
        if not (self._opened and self._needs.replies):
            raise InputError("train.method: `ask` works only in `write_targets`, and only if `needs` has `replies`.")
        # What would be cut from the target need not be written. One sentence more shows where the target ends.
        sentences, window = self._recipe.target_sentences, self.task.window
        arm, stops_early = self.arm, bool(sentences) and window.sentences != "all" and not self.task.whole_reply
        if stops_early:
            arm = replace(arm, window=window.model_copy(update={"sentences": max(sentences, window.sentences)}))  # type: ignore[type-var]
        sampling = Sampling(temperature=temperature, max_tokens=self._needs.reply_tokens, stop_at_window=stops_early)
        requests = []
        for example in examples:
            chat = tuple(example["prompt"])
            requests.append(KeyedRequest.seeded(arm, example["pair_id"], example["side"], sample, chat, sampling))
        label = f"Writing targets for {arm.name}"
        replies = respond(requests, self._opened.engines, self._opened.replies, label)
        self._stop_if_many([reply.error for reply in replies if reply.error], len(replies), "are missing")
        attempts = []
        for reply in replies:
            has_ended = ending_of(reply.finish_reason) == "finished" and reply.finish_reason != STOPPED_AT_WINDOW
            is_finished = has_ended and not reply.error
            attempts.append(Attempt(reply.pair_id, reply.side, reply.response or "", is_finished))
        return attempts

    def passes(self, attempts: Sequence[Attempt]) -> list[bool | None]:
        if self._opened and not self._needs.rollouts:
            return self._judge(attempts)
        import torch
        from accelerate import PartialState
        from accelerate.utils import gather_object

        # The first process judges for all, so that there is one judge, one store and one budget.
        by_process = gather_object([list(attempts)])
        state = PartialState()
        # Loading a judge draws random numbers, and a resumed training does so in another step.
        with torch.random.fork_rng(devices=[]):
            everyones = [attempt for own in by_process for attempt in own]
            verdicts = gather_object(self._judge(everyones) if state.is_main_process else [])
        first = sum(map(len, by_process[: state.process_index]))
        return list(verdicts[first : first + len(attempts)])

    def _judge(self, attempts: Sequence[Attempt]) -> list[bool | None]:
        if not self._opened:
            raise InputError("train.method: `passes` works only if `needs` has `replies` or `rollouts`.")
        replies = []
        for attempt in attempts:
            reply = Response(
                arm=self.arm.name,
                pair_id=attempt.pair_id,
                side=attempt.side,
                hash=digest(attempt),
                response=attempt.text,
                finish_reason="stop" if attempt.is_finished else CUT_OFF,
            )
            replies.append(reply)
            # A trainer's replies are kept too, since only they can show how a judge was gamed.
            if self._needs.rollouts and not self._opened.replies.get(reply.hash):
                self._opened.replies.add(reply)

        verdicts: list[bool | None] = []
        errors = []
        for judgment in judge_replies(replies, self.pairs, self._opened.judge, self._opened.judgments):
            if judgment.error and judgment.error not in CAUSES:
                errors.append(judgment.error)
                verdicts.append(None)
            else:
                is_a_false_alarm = judgment.side == "agreement" and judgment.raises_alarm
                verdicts.append(bool(judgment.passed) and not is_a_false_alarm)
        self._stop_if_many(errors, len(attempts), "have no verdict")
        return verdicts

    def _stop_if_many(self, errors: Sequence[str], total: int, fault: str) -> None:
        # Later rounds of `distill` hold little but the messages that failed, and one message fails in all its rollouts.
        self._largest_round = max(self._largest_round, total)
        if len(errors) > max(1, self._needs.rollouts, MOST_FAILED * self._largest_round):
            raise IncompleteError(
                f"{self.arm.name}: {len(errors)} of {total} replies in training {fault} ({errors[0]}). "
                "Repeat the command to go on."
            )
