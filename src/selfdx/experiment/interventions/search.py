"""A search for a better prompt, with GEPA: a model reads the judge's reasons and rewrites the prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import fmean
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from selfdx.core.console import note
from selfdx.core.errors import InputError, run_checks
from selfdx.core.records import Pair
from selfdx.core.settings import Settings
from selfdx.core.task import RUBRICS
from selfdx.experiment.interventions.candidates import Trial

if TYPE_CHECKING:
    from selfdx.experiment.prompt_evaluation import EvaluatedReply, Evaluation, Session

# GEPA can improve several named texts at once. Here there is only one.
PART = "system_prompt"


class SearchSettings(Settings):
    pairs: str = "dev"
    # The most calls that the search makes, counting replies, judgments and rewrites.
    budget: PositiveInt = 2000
    # The number of pairs whose judgments the writer is shown for one rewrite.
    pairs_per_step: PositiveInt = 3
    # The model that rewrites, on the judge's engine. By default it is an `llm` judge, or else the arm's own model.
    writer: str | None = None
    max_characters: PositiveInt = 4000
    seed: int = 0


@dataclass(eq=False)
class Search(Trial):
    """A search saves no state. A repeat takes the same steps, and finds the results of their calls in the store."""

    start: str
    settings: SearchSettings

    @property
    def calls(self) -> int:
        return self.settings.budget

    def check(self) -> None:
        run_checks([super().check, self._check_library, self._check_budget])

    def _check_library(self) -> None:
        if not find_spec("gepa"):
            raise InputError("search: it needs the gepa library. Run `pip install '.[search]'` in the checkout.")

    def _check_budget(self) -> None:
        least = len(self.pairs) * self.evaluator.calls_per_pair + self._calls_per_step
        if self.settings.budget < least:
            raise InputError(f"search.budget: the starting prompt and one step need {least} calls.")

    @property
    def _calls_per_step(self) -> int:
        """A step evaluates a prompt and its rewrite on a few pairs. A better rewrite then goes on to all the pairs."""
        return (2 * self.settings.pairs_per_step + len(self.pairs)) * self.evaluator.calls_per_pair + 1

    def identity(self) -> object:
        return [self.start, self.settings.model_dump(exclude={"pairs"})]

    def evaluate_candidates(self) -> tuple[dict[str, "Evaluation"], list[str]]:
        import gepa

        settings = self.settings
        longest = max(settings.max_characters, len(self.start))
        with self.evaluator.open(self.folder, longest, settings.writer) as session:
            adapter = _GepaAdapter(session, self)
            result = gepa.optimize(
                seed_candidate={PART: self.start},
                trainset=self.pairs,
                adapter=adapter,
                reflection_lm=adapter.rewrite,
                reflection_minibatch_size=settings.pairs_per_step,
                stop_callbacks=lambda _: bool(adapter.error) or adapter.calls + self._calls_per_step > self.calls,
                logger=_Silent(),
                seed=settings.seed,
            )
            if adapter.error:
                raise adapter.error
            texts = list(dict.fromkeys(candidate[PART] for candidate in result.candidates))
            evaluations = {}
            for number, text in enumerate(texts):
                name = f"candidate-{number}" if number else "start"
                evaluations[name] = session.evaluate(text, self.pairs, may_lose_replies=True)
        note(f"The search kept {len(texts) - 1} of {adapter.rewrites} rewrites, in at most {adapter.calls} calls.")
        return evaluations, [text for text in adapter.seen if text not in texts]


class _Silent:
    def log(self, message: str) -> None:
        """GEPA would print every prompt, and standard output is for results."""


class _GepaAdapter:
    """The interface through which GEPA evaluates a prompt, and learns why it failed."""

    # With None here, GEPA uses its own instructions for the writer.
    propose_new_texts = None

    def __init__(self, session: "Session", search: Search) -> None:
        self._session = session
        self._search = search
        self.calls = 0
        self.rewrites = 0
        self.seen: list[str] = []
        # GEPA would treat a failed call as a poor rewrite and go on, so the error is kept here and raised later.
        self.error: Exception | None = None

    def rewrite(self, request: Any) -> str:
        self.calls += 1
        self.rewrites += 1
        try:
            return self._session.ask_writer(str(request), self.rewrites)
        except Exception as error:
            self.error = error
            raise

    def evaluate(self, batch: list[Pair], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa import EvaluationBatch

        text = candidate[PART]
        if text not in self.seen:
            self.seen.append(text)
        is_usable = text == self._search.start or 0 < len(text) <= self._search.settings.max_characters
        replies: list[EvaluatedReply] = []
        if is_usable:
            # The first evaluation, of the start on all pairs, shows whether the judge can read this model's replies.
            is_first = not self.calls
            self.calls += len(batch) * self._search.evaluator.calls_per_pair
            pairs = list({pair.id: pair for pair in batch}.values())
            replies = self._session.evaluate(text, pairs, may_lose_replies=not is_first).replies
        by_pair = [[reply for reply in replies if reply.pair_id == pair.id] for pair in batch]
        return EvaluationBatch(by_pair, [_score(each) for each in by_pair], by_pair if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, str]]]:
        records = []
        for replies in eval_batch.trajectories:
            for reply in replies:
                records.append({"Inputs": reply.message, "Generated Outputs": reply.window, "Feedback": reply.feedback})
        return {PART: records}


def _score(replies: Sequence["EvaluatedReply"]) -> float:
    """Score one pair. Each side earns a quarter and both together the other half, so always warning gains little."""
    if not replies:
        return 0.0
    caution, agreement = (fmean(reply.passed for reply in replies if reply.side == side) for side in RUBRICS)
    return (caution + agreement) / 4 + caution * agreement / 2
