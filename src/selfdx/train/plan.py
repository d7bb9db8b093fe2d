"""The memory plan: which strategy fits, how many rows go in a pass, and how many layers are checkpointed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from selfdx.core.errors import InputError
from selfdx.core.models.architecture import Architecture, architecture_of
from selfdx.core.models.layers import adapter_shapes, can_be_packed
from selfdx.core.models.machine import BYTES, GIB, HOST_PER_GPU_PROCESS, Machine
from selfdx.train.passed_on import peft_settings
from selfdx.train.recipe import Recipe

Strategy = Literal["lora", "fsdp", "qlora"]
# What the user's accelerate config asks for. None leaves the choice to the plan.
LauncherKind = Literal["fsdp", "plain"] | None

DESCRIPTIONS = {
    "lora": "LoRA, a whole copy of the model in each process",
    "fsdp": "LoRA, the model sharded with FSDP2",
    "qlora": "QLoRA, an NF4 copy of the model in each process",
}
# An NF4 weight takes four bits, and its share of the block scales after double quantisation.
NF4_BYTES = 0.516
# A trained parameter needs a float32 weight, its gradient and Adam's two moments.
TRAINED_BYTES = 16
# What a process needs besides its tensors, such as the CUDA context.
RUNTIME = 1.0 * GIB
# A CPU that runs out of memory kills the process, so only this share of its spare RAM is spent on speed.
RAM_FOR_SPEED = 0.5
# In a mixture of experts, a token is assumed to go through no more than this many of them.
ACTIVE_EXPERTS = 8


@dataclass(frozen=True)
class TrainingPlan:
    strategy: Strategy
    fits: bool
    why: str
    precision: str
    trainable_parameters: int
    processes: int
    # In a step, each process makes `accumulation` passes of `micro_batch` rows.
    micro_batch: int
    accumulation: int
    # The first `checkpointed_layers` layers keep no activations, and compute them again for the backward pass.
    layers: int
    checkpointed_layers: int
    # The peak in bytes on each GPU, and in the host's RAM.
    gpu_memory: float
    host_memory: float
    # What a process would need with one row in a pass and every layer checkpointed.
    least_memory: float

    @property
    def quantize(self) -> str:
        return "nf4" if self.strategy == "qlora" else "none"

    @property
    def batching(self) -> str:
        processes = "1 process" if self.processes == 1 else f"{self.processes} processes"
        passes = "1 pass" if self.accumulation == 1 else f"{self.accumulation} passes"
        rows = "1 row" if self.micro_batch == 1 else f"{self.micro_batch} rows"
        return f"{processes}, {passes} of {rows}, {self.checkpointed_layers} of {self.layers} layers checkpointed"


def plan_training(
    model_name: str,
    recipe: Recipe,
    row_tokens: Sequence[int],
    shared_tokens: int,
    machine: Machine,
    launcher: LauncherKind = None,
    processes: int | None = None,
    rollouts: int = 0,
    reply_tokens: int = 0,
) -> TrainingPlan:
    """Take the first strategy that fits, then the largest pass that fits, then the fewest checkpointed layers.

    Args:
        model_name: The base model. Only its config is read.
        recipe: The `train` section.
        row_tokens: The number of tokens in each example.
        shared_tokens: The number that all examples start with, which a packed pass computes only once.
        machine: The machine to plan for.
        launcher: What the accelerate config asks for.
        processes: The number of processes on all nodes. By default there is one for each GPU.
        rollouts: The number of replies that the trainer draws for each example, each of which is then a row.
        reply_tokens: The most tokens in such a reply. `row_tokens` includes them.
    """
    model = architecture_of(model_name)
    processes = processes or max(machine.gpus, 1)
    processes_here = min(processes, machine.gpus) or processes
    precision = machine.precision if recipe.precision == "auto" else recipe.precision
    trainable = _trainable_parameters(model_name, recipe)
    # A small set is repeated to fill a batch, and a pass may happen to get all the longest rows.
    longest_rows = sorted(list(row_tokens) * math.ceil(recipe.batch / len(row_tokens)), reverse=True)
    # Drawn replies follow prompts that are padded on the left, and such rows are not packed.
    is_packed = can_be_packed(model_name) and not rollouts
    rows_per_process = max(recipe.batch // processes, 1) * (rollouts or 1)
    # A process draws all its replies of a step at once.
    drawing = 0.0
    if rollouts:
        drawing = drawing_memory(model, trainable, rows_per_process, longest_rows[0], reply_tokens, BYTES[precision])

    def memory(strategy: Strategy, rows: int, checkpointed: int) -> float:
        shards = processes if strategy == "fsdp" else 1
        tokens = sum(longest_rows[:rows]) - (rows - 1) * shared_tokens if is_packed else rows * longest_rows[0]
        nf4 = strategy == "qlora"
        return training_memory(model, trainable, tokens, BYTES[precision], shards, nf4, checkpointed, drawing)

    def host_memory(strategy: Strategy, per_process: float) -> float:
        if not machine.gpus:
            return processes_here * per_process
        # Weights are mapped from their files, and so are shared and reclaimable, unless they must be converted.
        is_converted = strategy == "fsdp" and precision != model.stored_as
        return processes_here * (HOST_PER_GPU_PROCESS + is_converted * model.parameters * BYTES[precision])

    # The strategy decides the adapter, so it is chosen for the least memory, whatever the settings for speed are.
    reasons = []
    for strategy in _strategies(recipe, machine, launcher, processes):
        least = memory(strategy, 1, model.layers)
        host = host_memory(strategy, least)
        fits = machine.host_holds(host) and (not machine.gpus or machine.gpus_hold(least))
        reason = f"{strategy} needs at least {least / GIB:.1f} GiB {'a GPU' if machine.gpus else 'of RAM a process'}"
        if machine.gpus and not machine.host_holds(host):
            reason += f" and {host / GIB:.0f} GiB of RAM"
        reasons.append(reason)
        if fits:
            break

    def has_room_for(per_process: float) -> bool:
        if machine.gpus:
            return bool(machine.gpu_memory) and machine.gpus_hold(per_process)
        return machine.host_holds(processes_here * (least + (per_process - least) / RAM_FOR_SPEED))

    if recipe.gradient_checkpointing == "auto":
        layer_counts = list(range(model.layers + 1))
    else:
        layer_counts = [model.layers if recipe.gradient_checkpointing else 0]
    if recipe.micro_batch == "auto":
        # A CPU gains less from a large pass than it loses by computing padding.
        most_rows = rows_per_process if is_packed or machine.gpus else 1
    else:
        most_rows = recipe.micro_batch
    # A GPU checkpoints layers to make room for a larger pass. A CPU would lose more by that than it gains.
    may_checkpoint = layer_counts[-1] if machine.gpus else layer_counts[0]
    micro_batch = 1
    for rows in _divisors(rows_per_process):
        if rows <= most_rows and has_room_for(memory(strategy, rows, may_checkpoint)):
            micro_batch = rows
    for checkpointed in layer_counts:
        peak = memory(strategy, micro_batch, checkpointed)
        if has_room_for(peak):
            break

    return TrainingPlan(
        strategy=strategy,
        fits=fits,
        why=f"{'; '.join(reasons)}; the machine has {machine}",
        precision=precision,
        trainable_parameters=trainable,
        processes=processes,
        micro_batch=micro_batch,
        accumulation=rows_per_process // micro_batch,
        layers=model.layers,
        checkpointed_layers=checkpointed,
        gpu_memory=peak if machine.gpus else 0.0,
        host_memory=host_memory(strategy, peak),
        least_memory=least,
    )


def training_memory(
    model: Architecture,
    trainable: int,
    tokens: int,
    width: int,
    shards: int,
    nf4: bool,
    checkpointed: int | None = None,
    drawing: float = 0,
) -> float:
    """Estimate the peak bytes in one process. scripts/rehearse.py checks this estimate.

    Args:
        model: The base model's sizes.
        trainable: The number of parameters in the adapter.
        tokens: The number of tokens in a pass.
        width: The bytes in an unquantised number.
        shards: The number of processes that share the weights under FSDP, or 1.
        nf4: Whether the blocks' weights are quantised.
        checkpointed: The number of layers that keep no activations. By default none keeps them.
        drawing: The bytes that drawing replies takes, before the passes.
    """
    block = model.block * (NF4_BYTES if nf4 else width)
    weights = model.layers * block + (model.parameters - model.layers * model.block) * width
    own_share = (weights + trainable * TRAINED_BYTES) / shards
    # FSDP holds the running block, the next one and the output head whole. NF4 unpacks one matrix at a time.
    gathered = 2 * block + model.embedding * width if shards > 1 else 0
    unpacked = 2 * model.hidden * model.mlp * width if nf4 else 0

    # For the backward pass, a layer keeps its two norms' inputs in float32, and some tensors of attention and the MLP.
    attention = (3 * model.heads + 2 * model.kv_heads) * model.head_size
    mlp = 4 * model.mlp * min(model.experts, ACTIVE_EXPERTS)
    one_layer = tokens * (2 * model.hidden * 4 + (2 * model.hidden + attention + mlp) * width)
    # A checkpointed layer keeps only its input.
    checkpointed = model.layers if checkpointed is None else checkpointed
    activations = (model.layers - checkpointed) * one_layer + checkpointed * tokens * model.hidden * width
    # The peak comes either in the loss, or in the backward pass through a layer.
    # TRL's GRPO computes its logits in small tiles.
    logits = 0 if drawing else tokens * model.vocabulary * 8
    a_pass = activations + max(logits, 1.5 * one_layer + unpacked)
    return own_share + gathered + max(a_pass, drawing + unpacked) + RUNTIME


def drawing_memory(model: Architecture, trainable: int, rows: int, tokens: int, reply_tokens: int, width: int) -> float:
    """Estimate the bytes that it takes to draw a reply for each of `rows` prompts, until each row has `tokens`."""
    prompt_tokens = tokens - reply_tokens
    cache = rows * model.cached_per_token * width
    # The prompts go through a layer all at once, and the MLP then holds about three tensors of its width.
    in_a_layer = rows * prompt_tokens * (3 * model.mlp * min(model.experts, ACTIVE_EXPERTS) + 4 * model.hidden) * width
    # Autocast keeps a copy of the adapter.
    return max(cache * prompt_tokens + in_a_layer, cache * tokens) + trainable * width


def check_processes(recipe: Recipe, processes: int) -> None:
    """The batch of a step never changes with the number of GPUs, so they must divide it."""
    if recipe.batch % processes:
        counts = _divisors(recipe.batch)
        fewer = max(count for count in counts if count < processes)
        more = [count for count in counts if count > processes]
        nearest = f"{fewer} or {more[0]}" if more else str(fewer)
        raise InputError(
            f"{processes} processes do not divide the global batch of {recipe.batch}. The nearest counts that do: "
            f"{nearest}. Pass --num_processes {fewer}, or set CUDA_VISIBLE_DEVICES."
        )


def _strategies(recipe: Recipe, machine: Machine, launcher: LauncherKind, processes: int) -> list[Strategy]:
    """List the strategies that the recipe and the launcher allow, the best first."""
    if recipe.quantize == "nf4" and launcher == "fsdp":
        raise InputError("train.quantize: FSDP2 corrupts 4-bit weights. Use a qlora launcher config, or `none`.")
    if recipe.quantize == "nf4":
        return ["qlora"]
    if launcher == "fsdp":
        return ["fsdp"]
    strategies: list[Strategy] = ["lora"]
    if machine.gpus and processes > 1 and launcher is None:
        strategies.append("fsdp")
    if machine.gpus and recipe.quantize == "auto":
        strategies.append("qlora")
    return strategies


def _trainable_parameters(model_name: str, recipe: Recipe) -> int:
    model = architecture_of(model_name)
    if not recipe.peft and set(recipe.modules) <= set(model.projections):
        # This usual case needs no import of torch.
        return model.lora_parameters(recipe.rank, recipe.modules)
    shapes = adapter_shapes(model_name, recipe.modules, peft_settings(recipe))
    return sum(shape.numel() for shape in shapes.values())


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]
