"""A rough estimate of an experiment's hours, from round figures for the hardware. None was measured on a GPU."""

from dataclasses import dataclass

from selfdx.core.models.architecture import architecture_of
from selfdx.core.models.machine import Machine
from selfdx.serve.plan import ServingPlan, weight_bytes
from selfdx.train.plan import TrainingPlan, uses_gradient_checkpointing

HOUR = 3600
# These are what one card of an A100's class sustains, and a laptop's cores together.
GPU_OPERATIONS, CPU_OPERATIONS = 120e12, 0.25e12
GPU_BANDWIDTH, CPU_BANDWIDTH = 1.2e12, 20e9
DISK_BANDWIDTH = 0.5e9
# Unpacking NF4 weights makes each product this much slower.
NF4_SLOWDOWN = 2
HOSTED_TOKENS_PER_SECOND = 80
HOSTED_WAIT = 1.0
EMBEDDED_JUDGE_SECONDS = 0.2


@dataclass(frozen=True)
class Hours:
    training: float
    generation: float
    judging: float
    # Generation and judging overlap where the judge has a server of its own.
    total: float


def loading_hours(model: str) -> float:
    return weight_bytes(architecture_of(model), "bfloat16", None) / DISK_BANDWIDTH / HOUR


def training_hours(model: str, tokens: int, plan: TrainingPlan, machine: Machine) -> float:
    # Frozen weights need no gradient, so the way back costs as much as the way forward.
    passes = 3 if uses_gradient_checkpointing(plan.strategy, machine) else 2
    operations = passes * 2 * architecture_of(model).parameters * tokens
    speed = GPU_OPERATIONS * plan.processes if machine.gpus else CPU_OPERATIONS
    return operations / speed * (NF4_SLOWDOWN if plan.strategy == "qlora" else 1) / HOUR


def serving_hours(
    weights: str, plan: ServingPlan, machine: Machine, tokens_in: int, tokens_out: int, at_once: int
) -> float:
    """Every token costs its products, and every step of a batch must read all the weights."""
    model = architecture_of(weights)
    cards = plan.tensor_parallel if machine.gpus else 0
    computing = 2 * model.parameters * (tokens_in + tokens_out) / (cards * GPU_OPERATIONS or CPU_OPERATIONS)
    size = weight_bytes(model, plan.precision, plan.quantisation)
    reading = tokens_out / at_once * size / (cards * GPU_BANDWIDTH or CPU_BANDWIDTH)
    return (computing + reading) * (NF4_SLOWDOWN if plan.quantisation == "nf4" else 1) / HOUR


def hosted_hours(calls: int, tokens_out: int, at_once: int) -> float:
    return (calls * HOSTED_WAIT + tokens_out / HOSTED_TOKENS_PER_SECOND) / at_once / HOUR
