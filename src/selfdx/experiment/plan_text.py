"""A plan as rows for a reader."""

from collections.abc import Iterator

from selfdx.core.models.machine import GIB
from selfdx.experiment.plan import Plan
from selfdx.serve.plan import ServingPlan
from selfdx.train.plan import DESCRIPTIONS, TrainingPlan


def rows_of(plan: Plan) -> Iterator[tuple[str, str]]:
    for arm, training in plan.training.items():
        yield f"train {arm}", f"{DESCRIPTIONS[training.strategy]}, in {training.precision}"
        yield "  trainable parameters", f"{training.trainable_parameters:,}"
        yield "  batch", training.batching
        yield "  memory", _memory(training)
    for serving in plan.serving:
        yield f"serve with {serving.engine}", f"{serving.model}, in {serving.quantisation or serving.precision}"
        yield "  tensor parallelism", f"{serving.tensor_parallel}, for chats of up to {serving.max_length:,} tokens"
        yield "  memory", _memory(serving)
    yield "disk", f"{plan.disk / GIB:.1f} GiB"

    work = plan.workload
    yield "generations", f"{work.generations:,}: {_tokens(work.input_tokens, work.output_tokens)}"
    judge_calls = f"at most {work.judge_calls:,}"
    if work.judge_input_tokens:
        judge_calls += f": {_tokens(work.judge_input_tokens, work.judge_output_tokens)}"
    if work.judge_thinking_tokens:
        judge_calls += f", {work.judge_thinking_tokens:,} of them thinking"
    yield "judge calls", judge_calls
    hours = plan.hours
    yield "hours, roughly", f"{hours.total:.1f}"
    yield "  by stage", f"train {hours.training:.1f}, generate {hours.generation:.1f}, judge {hours.judging:.1f}"
    if work.cost is not None:
        yield "cost", f"about {work.cost:,.2f}, for what has a price"


def _tokens(input_tokens: int, output_tokens: int) -> str:
    return f"about {input_tokens:,} tokens in and {output_tokens:,} out"


def _memory(stage: TrainingPlan | ServingPlan) -> str:
    on_gpu = f"{stage.gpu_memory / GIB:.1f} GiB a GPU, " if stage.gpu_memory else ""
    return f"{on_gpu}{stage.host_memory / GIB:.1f} GiB of host RAM"
