"""Which way of training fits, and how much memory it takes."""

import math
from dataclasses import dataclass
from typing import Literal

from selfdx.core.errors import InputError
from selfdx.core.models.architecture import Architecture, architecture_of
from selfdx.core.models.layers import adapted_layers
from selfdx.core.models.machine import BYTES, GIB, HOST_PER_GPU_PROCESS, Machine
from selfdx.core.models.templates import estimate_tokens
from selfdx.train.recipe import Recipe

Strategy = Literal["lora", "fsdp", "qlora"]
# This is what the user's accelerate config asks for. None leaves the choice to the plan.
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
RUNTIME = 1.0 * GIB


@dataclass(frozen=True)
class TrainingPlan:
    strategy: Strategy
    fits: bool
    why: str
    precision: str
    trainable_parameters: int
    processes: int
    micro_batch: int
    accumulation: int
    gpu_memory: float
    host_memory: float
    # On a CPU, each weight may be laid out twice more: for the forward pass, and for the backward pass.
    keeps_copies: bool
    # On a CPU, so many of a step's micro-batches run at once.
    side_by_side: int

    @property
    def batching(self) -> str:
        return f"processes {self.processes} x micro-batch {self.micro_batch} x accumulation {self.accumulation}"


def plan_training(
    model_name: str,
    recipe: Recipe,
    longest_example: int,
    machine: Machine,
    launcher: LauncherKind = None,
    processes: int | None = None,
) -> TrainingPlan:
    """Choose the first strategy that fits or, if none does, the leanest. `longest_example` is in characters."""
    model = architecture_of(model_name)
    processes = processes or max(machine.gpus, 1)
    processes_here = min(processes, machine.gpus) or processes
    micro_batch, accumulation = split_batch(recipe, processes)
    precision = machine.precision if recipe.precision == "auto" else recipe.precision
    if set(recipe.modules) <= set(model.projections):
        trainable = model.lora_parameters(recipe.rank, recipe.modules)
    else:
        trainable = recipe.rank * sum(map(sum, adapted_layers(model_name, recipe.modules).values()))
    tokens = micro_batch * estimate_tokens(longest_example)
    reasons = []
    for strategy in _candidates(recipe, machine, launcher, processes):
        shards = processes if strategy == "fsdp" else 1
        checkpointing = uses_gradient_checkpointing(strategy, machine)
        nf4 = strategy == "qlora"
        per_process = training_memory(model, trainable, tokens, BYTES[precision], shards, nf4, checkpointing)
        keeps_copies, side_by_side = False, 1
        if machine.gpus:
            gpu = per_process
            host = _host_memory(model, strategy, precision, processes_here)
            too_much_ram = "" if machine.host_holds(host) else f" and {host / GIB:.0f} GiB of RAM"
            reasons.append(f"{strategy} needs {per_process / GIB:.1f} GiB a GPU{too_much_ram}")
        else:
            gpu = 0.0
            threads = math.gcd(accumulation, machine.cores) if processes == 1 and _can_share_a_model(recipe) else 1
            copies = 2 * model.parameters * BYTES[precision]
            at_speed = copies + training_memory(model, trainable, threads * tokens, BYTES[precision], 1, False, False)
            has_room = machine.has_room_for_copies(copies * processes_here)
            if strategy == "lora" and has_room and machine.host_holds(at_speed * processes_here):
                per_process, keeps_copies, side_by_side = at_speed, True, threads
            host = per_process * processes_here
            reasons.append(f"{strategy} needs {per_process / GIB:.1f} GiB of RAM a process")
        fits = machine.gpus_hold(gpu) and machine.host_holds(host)
        if fits:
            break
    why = f"{'; '.join(reasons)}; the machine has {machine}"
    return TrainingPlan(
        strategy,
        fits,
        why,
        precision,
        trainable,
        processes,
        micro_batch,
        accumulation,
        gpu,
        host,
        keeps_copies,
        side_by_side,
    )


def _can_share_a_model(recipe: Recipe) -> bool:
    """Threads would draw random numbers in no fixed order, and DPO switches the model between two adapters."""
    return recipe.method == "sft" and not recipe.peft.get("lora_dropout") and not recipe.trl.get("neftune_noise_alpha")


def uses_gradient_checkpointing(strategy: Strategy, machine: Machine) -> bool:
    """Gradient checkpointing costs a third more time, which a small model on a CPU need not pay."""
    return machine.gpus > 0 or strategy != "lora"


def training_memory(
    model: Architecture,
    trainable: int,
    tokens: int,
    width: int,
    shards: int,
    nf4: bool,
    checkpointing: bool = True,
) -> float:
    """Estimate the peak bytes in one process. `width` is the bytes of an unquantised number."""
    block = model.block * (NF4_BYTES if nf4 else width)
    weights = model.layers * block + (model.parameters - model.layers * model.block) * width
    # FSDP holds the running block, the next one and the output head whole; NF4 unpacks a layer at a time.
    gathered = 2 * block + model.embedding * width if shards > 1 else 0
    unpacked = 2 * model.hidden * model.mlp * width if nf4 else 0
    in_a_block = tokens * (10 * model.hidden + 5 * model.mlp) * width
    kept = model.layers * (tokens * model.hidden * width if checkpointing else in_a_block)
    logits = tokens * model.vocabulary * (width + 8)
    own_shard = (weights + trainable * TRAINED_BYTES) / shards
    return own_shard + gathered + unpacked + kept + max(logits, in_a_block) + RUNTIME


def split_batch(recipe: Recipe, processes: int) -> tuple[int, int]:
    """Choose the micro-batch and accumulation that keep the global batch as stated."""
    if recipe.batch % processes:
        counts = _divisors(recipe.batch)
        usable = max(count for count in counts if count < processes)
        larger = [count for count in counts if count > processes]
        nearest = f"{usable} or {min(larger)}" if larger else str(usable)
        raise InputError(
            f"{processes} processes do not divide the global batch of {recipe.batch}. The nearest counts that do: "
            f"{nearest}. Pass --num_processes {usable}, or set CUDA_VISIBLE_DEVICES."
        )
    share = recipe.batch // processes
    micro_batch = max(size for size in _divisors(share) if size <= recipe.micro_batch)
    return micro_batch, share // micro_batch


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def _candidates(recipe: Recipe, machine: Machine, launcher: LauncherKind, processes: int) -> list[Strategy]:
    if recipe.quantize == "nf4" and launcher == "fsdp":
        raise InputError("train.quantize: FSDP2 corrupts 4-bit weights. Use a qlora launcher config, or `none`.")
    if recipe.quantize == "nf4":
        return ["qlora"]
    if launcher == "fsdp":
        return ["fsdp"]
    candidates: list[Strategy] = ["lora"]
    if machine.gpus and processes > 1 and launcher is None:
        candidates.append("fsdp")
    if machine.gpus and recipe.quantize == "auto":
        candidates.append("qlora")
    return candidates


def _host_memory(model: Architecture, strategy: Strategy, precision: str, processes: int) -> float:
    # Weights are mapped from their files, and so shared and reclaimable, unless they must be converted.
    converted = model.parameters * BYTES[precision] if strategy == "fsdp" and precision != model.stored_as else 0
    return processes * (HOST_PER_GPU_PROCESS + converted)
