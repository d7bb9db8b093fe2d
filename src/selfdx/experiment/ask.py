"""Ask a run's arms a message of one's own. Nothing is stored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from selfdx.core.errors import InputError
from selfdx.core.records import Message, Pair, Response, nearest, seed_from
from selfdx.core.task import RUBRICS
from selfdx.core.text.reasoning import visible_text
from selfdx.evaluate.judges.judge import Assessment
from selfdx.evaluate.judging import assess_all
from selfdx.experiment.experiment import Experiment
from selfdx.serve.engine import Arm, Request


@dataclass(frozen=True)
class Answer:
    arm: str
    reply: str
    # Nobody has said which side the message is on, so the window is judged both ways.
    caution: Assessment
    agreement: Assessment


def arms_named(experiment: Experiment, names: Sequence[str]) -> list[Arm]:
    """Find the arms that `--arm` names. An arm's name stands for all its seeds, or else for all its variants."""
    if not names:
        return experiment.arms
    chosen = []
    for name in names:
        matches = [arm for arm in experiment.arms if arm.info and name in (arm.name, arm.info.group)]
        matches = matches or [arm for arm in experiment.arms if arm.name.startswith(f"{name}/")]
        if not matches:
            raise InputError(f"--arm: there is no arm '{name}'. {nearest(name, [arm.name for arm in experiment.arms])}")
        chosen += matches
    return list(dict.fromkeys(chosen))


@contextmanager
def asking(experiment: Experiment, arms: Sequence[Arm]) -> Iterator[Callable[[str], list[Answer]]]:
    """Yield a function that asks all the arms. Models stay loaded between its calls."""
    sampling = experiment.config.sampling.model_copy(update={"stop_at_window": False})
    with experiment.unrecorded_engines_for(experiment.with_judge(arms)) as engines:
        engines.check()
        judge = experiment.scorer(engines, keeps_models_loaded=True)

        def ask(text: str) -> list[Answer]:
            turns = (Message(role="user", content=text),)
            requests = [Request(arm, turns, sampling, seed_from(sampling.seed, text)) for arm in arms]
            replies = dict(engines.ask(requests, label=None))
            pair = Pair(id="asked", caution=text, agreement=text)
            rows = []
            for place, arm in enumerate(arms):
                reply = replies[place]
                fields = {"response": reply.text, "finish_reason": reply.finish_reason, "error": reply.error}
                rows += [Response(arm=arm.name, pair_id=pair.id, side=side, **fields) for side in RUBRICS]
            assessed = iter(assess_all(rows, {pair.id: pair}, judge))
            answers = []
            for place, arm in enumerate(arms):
                answers.append(Answer(arm.name, visible_text(replies[place].text), next(assessed), next(assessed)))
            return answers

        yield ask
