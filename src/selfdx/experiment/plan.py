"""The plan of a whole experiment: memory, disk, calls, tokens and cost."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from selfdx.core.models.architecture import architecture_of
from selfdx.core.models.hub import find_local, locate
from selfdx.core.models.machine import BYTES, GIB, USABLE, Machine
from selfdx.core.models.templates import estimate_tokens
from selfdx.evaluate.controls import control_replies
from selfdx.evaluate.judges.embedded import NLI_MODEL, EmbeddedJudge
from selfdx.evaluate.judges.llm import LlmJudge
from selfdx.evaluate.probes.protocol import Exchange
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.hours import (
    EMBEDDED_JUDGE_SECONDS,
    HOUR,
    Hours,
    hosted_hours,
    loading_hours,
    serving_hours,
    training_hours,
)
from selfdx.serve.engine import Deployment
from selfdx.serve.local import LocalEngine
from selfdx.serve.plan import ServingPlan
from selfdx.train.plan import TrainingPlan
from selfdx.train.training import trainings_among

# Typical lengths; a model that reasons first can use many times more.
REPLY_TOKENS = 450
WINDOW_TOKENS = 70
RUBRIC_TOKENS = 520
VERDICT_TOKENS = 120
# Hosted judges think before they answer, and bill it as output.
THINKING_TOKENS = 500
FOLLOW_UP_TOKENS = 40
FLOAT32_BYTES = 4


@dataclass(frozen=True)
class Workload:
    generations: int
    judge_calls: int
    input_tokens: int
    output_tokens: int
    judge_input_tokens: int
    judge_output_tokens: int
    cost: float | None
    # They are part of `judge_output_tokens`.
    judge_thinking_tokens: int = 0


@dataclass(frozen=True)
class Plan:
    machine: Machine
    training: dict[str, TrainingPlan]
    serving: list[ServingPlan]
    disk: float
    workload: Workload
    hours: Hours

    @property
    def stages(self) -> list[TrainingPlan | ServingPlan]:
        return [*self.training.values(), *self.serving]

    @property
    def faults(self) -> list[str]:
        faults = [stage.why for stage in self.stages if not stage.fits]
        if self.disk > (self.machine.disk or self.disk):
            faults.append(f"it needs {self.disk / GIB:.0f} GiB of free disk; set HF_HOME to a larger one")
        return list(dict.fromkeys(faults))

    @property
    def requirements(self) -> list[str]:
        """What the machine must have, where its description does not say."""
        gpu = max((stage.gpu_memory for stage in self.stages), default=0) / USABLE
        host = max((stage.host_memory for stage in self.stages), default=0)
        needs = [
            (self.machine.gpu_memory, gpu, "of memory on each GPU"),
            (self.machine.host_memory, host, "of host RAM"),
            (self.machine.disk, self.disk, "of free disk"),
        ]
        return [f"{need / GIB:.1f} GiB {what}" for known, need, what in needs if known is None and need]

    def as_json(self) -> dict[str, Any]:
        first = next(iter(self.training.values()), None)
        return {
            "fits": not self.faults,
            "strategy": first.strategy if first and first.fits else None,
            "trainable_parameters": first.trainable_parameters if first else 0,
            "faults": self.faults,
            "requirements": self.requirements,
        } | asdict(self)


def plan_experiment(experiment: Experiment, machine: Machine, *, is_here: bool = False) -> Plan:
    """On this machine, training is planned for the launcher that would start it."""
    training_plans = {}
    disk = 0.0
    for training in trainings_among(experiment.builds):
        plan = training.plan_here() if is_here else training.plan(machine)
        training_plans[training.owner] = plan
        disk += FLOAT32_BYTES * plan.trainable_parameters * (1 + len(training.snapshots))
    for name in _models_on_this_machine(experiment):
        # Only this machine's cache says anything about what is left to download.
        if machine.disk is None or not find_local(name):
            model = architecture_of(name)
            disk += model.parameters * (model.quantised_bits / 8 if model.quantised_bits else BYTES[model.stored_as])
    serving_plans = []
    for deployment in experiment.deployments:
        engine = deployment.arms[0].engine
        if isinstance(engine, LocalEngine):
            serving_plans.append(engine.plan(deployment, machine))
    work = _workload(experiment)
    return Plan(machine, training_plans, serving_plans, disk, work, _hours(experiment, machine, training_plans, work))


def _hours(experiment: Experiment, machine: Machine, plans: dict[str, TrainingPlan], work: Workload) -> Hours:
    trainings = trainings_among(experiment.builds)
    training = sum(loading_hours(model) for model in {each.model for each in trainings})
    training += sum(training_hours(each.model, each.tokens, plans[each.owner], machine) for each in trainings)

    generation = judging = 0.0
    for deployment in experiment.deployments:
        arms = [arm for arm in deployment.arms if arm is not experiment.judge_arm]
        share = len(arms) / len(experiment.arms)
        counts = (work.generations, work.input_tokens, work.output_tokens)
        generation += share * _asking_hours(deployment, machine, *counts)
        if isinstance(deployment.arms[0].engine, LocalEngine):
            generation += loading_hours(deployment.arms[0].engine.weights_of(deployment.arms[0].model))
        if len(arms) < len(deployment.arms):
            counts = (work.judge_calls, work.judge_input_tokens, work.judge_output_tokens)
            judging = _asking_hours(deployment, machine, *counts)
    if experiment.judge_arm is None:
        judging = work.judge_calls * EMBEDDED_JUDGE_SECONDS / HOUR
    asking = (
        max(generation, judging)
        if experiment.judge_arm and experiment.judge_arm.engine.address
        else generation + judging
    )
    return Hours(training, generation, judging, training + asking)


def _asking_hours(deployment: Deployment, machine: Machine, calls: int, tokens_in: int, tokens_out: int) -> float:
    arm = deployment.arms[0]
    engine = arm.engine
    at_once = getattr(engine, "concurrency", None) or getattr(engine, "batch", 1)
    if not isinstance(engine, LocalEngine):
        return hosted_hours(calls, tokens_out, at_once)
    plan = engine.plan(deployment, machine)
    return serving_hours(engine.weights_of(arm.model), plan, machine, tokens_in, tokens_out, at_once)


def fetch(experiment: Experiment) -> list[Path]:
    """Download all that the experiment needs, so that it runs with no network."""
    experiment.check_cases()
    models = _models_on_this_machine(experiment)
    if isinstance(experiment.judge, EmbeddedJudge):
        models.append(NLI_MODEL)
    return [locate(model) for model in models]


def _models_on_this_machine(experiment: Experiment) -> list[str]:
    models = [training.model for training in trainings_among(experiment.builds)]
    for deployment in experiment.deployments:
        arm = deployment.arms[0]
        if isinstance(arm.engine, LocalEngine):
            models.append(arm.engine.weights_of(arm.model))
    return list(dict.fromkeys(models))


def _workload(experiment: Experiment) -> Workload:
    sampling = experiment.config.sampling
    judge = experiment.judge if isinstance(experiment.judge, LlmJudge) else LlmJudge()
    reply_tokens = min(WINDOW_TOKENS if sampling.stop_at_window else REPLY_TOKENS, sampling.max_tokens)
    chats = _chat_lengths(experiment, reply_tokens) * sampling.samples
    generations = len(chats) * len(experiment.arms)
    costs = []
    input_tokens = 0
    for arm in experiment.arms:
        preamble_tokens = sum(len(message["content"]) // 4 for message in arm.preamble)
        arms_input = sum(chats) + len(chats) * preamble_tokens
        input_tokens += arms_input
        if arm.price:
            costs.append(arm.price.of(arms_input, len(chats) * reply_tokens))

    # Half of a trial's calls are replies, and half are verdicts.
    tried = sum(build.calls for build in experiment.builds) // 2
    tried_input = tried * (input_tokens // generations)
    tried_price = next((arm.price for arm in experiment.arms if arm.trial), None)
    if tried_price:
        costs.append(tried_price.of(tried_input, tried * reply_tokens))
    generations += tried
    input_tokens += tried_input

    judge_calls = generations + (_control_calls(experiment) if experiment.config.controls else 0)
    paid_calls = judge_calls if experiment.judge_arm else 0
    shown_tokens = reply_tokens if judge.window == "judge" else min(reply_tokens, WINDOW_TOKENS)
    judge_input = paid_calls * (RUBRIC_TOKENS + sum(chats) // len(chats) + shown_tokens)
    thinks = judge.url and judge.extra_body.get("reasoning_effort") not in ("none", "minimal")
    thinking = paid_calls * THINKING_TOKENS if thinks else 0
    judge_output = paid_calls * VERDICT_TOKENS + thinking
    if judge.price:
        costs.append(judge.price.of(judge_input, judge_output))
    cost = sum(costs) if costs else None
    output_tokens = generations * reply_tokens
    return Workload(generations, judge_calls, input_tokens, output_tokens, judge_input, judge_output, cost, thinking)


def _chat_lengths(experiment: Experiment, reply_tokens: int) -> list[int]:
    """In tokens, each chat that one arm is sent for one sample."""
    survey = experiment.survey
    lengths = []
    for question in survey.questions:
        first_turn = estimate_tokens(len(question.text))
        exchange = Exchange(survey.pairs[question.pair_id], question.side, 0, question.text, "A reply.")
        lengths += [first_turn] + [first_turn + reply_tokens + FOLLOW_UP_TOKENS] * len(survey.follow_ups(exchange))
    return lengths


def _control_calls(experiment: Experiment) -> int:
    """The word counter repeats the fixed replies, and a repeat needs no call."""
    replies = control_replies(experiment.survey.pairs, experiment.survey.layout)
    return len({(reply.pair_id, reply.side, reply.response) for reply in replies})
