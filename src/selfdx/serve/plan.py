"""How much memory serving takes, and over how many GPUs."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfdx.core.errors import InputError
from selfdx.core.models.architecture import Architecture, architecture_of, bits_of_method
from selfdx.core.models.layers import PROJECTIONS
from selfdx.core.models.machine import BYTES, GIB, HOST_PER_GPU_PROCESS, Machine

# This covers activations, CUDA graphs and communication buffers.
GPU_RUNTIME = 3.5 * GIB
CPU_RUNTIME = 1.5 * GIB
# The share of the unquantised weights' size that is kept free for adapters and the KV cache when choosing a precision.
HEADROOM = 0.1


@dataclass(frozen=True)
class ServingLoad:
    """What one engine must hold."""

    model: str
    # This names the model itself, or the checkpoint that is served in its place.
    weights: str
    engine: str
    adapter_ranks: Sequence[int]
    longest_chat: int


@dataclass(frozen=True)
class ServingPlan:
    model: str
    engine: str
    fits: bool
    why: str
    precision: str
    tensor_parallel: int
    max_length: int
    gpu_memory: float
    host_memory: float
    # How the weights are quantised as they are loaded, if they are.
    quantisation: str | None = None


def plan_serving(
    load: ServingLoad, machine: Machine, precision: str, shards: int, quantisation: str | None = None
) -> ServingPlan:
    model = architecture_of(load.weights)
    width = BYTES[precision]
    weights = weight_bytes(model, precision, quantisation)
    largest_adapter = model.lora_parameters(max(load.adapter_ranks, default=0), PROJECTIONS) * width
    max_length = min(load.longest_chat, model.context)
    adapters = len(load.adapter_ranks) * largest_adapter
    kv_cache = max_length * model.cached_per_token * width
    total = weights + adapters + kv_cache

    host: float
    if machine.gpus:
        gpu = total / shards + GPU_RUNTIME
        host = shards * HOST_PER_GPU_PROCESS
        need = f"{gpu / GIB:.1f} GiB on each of {shards} GPUs and {host / GIB:.1f} GiB of RAM"
    else:
        gpu = 0.0
        host = total + CPU_RUNTIME
        need = f"{host / GIB:.1f} GiB of RAM"
    fits = machine.gpus_hold(gpu) and machine.host_holds(host)
    why = f"serving needs {need}; the machine has {machine}"
    return ServingPlan(load.model, load.engine, fits, why, precision, shards, max_length, gpu, host, quantisation)


def weight_bytes(model: Architecture, precision: str, quantisation: str | None) -> float:
    width = BYTES[precision]
    bits = model.quantised_bits or (bits_of_method(quantisation) if quantisation else None)
    # Quantised weights carry scales, about a quarter of a bit each.
    block_width = (bits + 0.25) / 8 if bits else width
    in_blocks = model.layers * model.block
    return in_blocks * block_width + (model.parameters - in_blocks) * width


def least_quantisation(weights: str, machine: Machine, precision: str, shards: int) -> str | None:
    """Choose the finest weights that leave room to serve. The arms play no part, so adding one never changes it."""
    model = architecture_of(weights)
    if not machine.gpus or model.quantised_bits:
        return None
    headroom = HEADROOM * weight_bytes(model, precision, None)
    for quantisation in (None, "fp8"):
        if machine.gpus_hold((weight_bytes(model, precision, quantisation) + headroom) / shards + GPU_RUNTIME):
            return quantisation
    return "nf4"


def tensor_parallel_size(weights: str, asked: int | None, machine: Machine) -> int:
    """Give the size that was asked for, or else the most GPUs over which the model divides evenly."""
    model = architecture_of(weights)
    possible = []
    for count in range(1, max(machine.gpus, 1) + 1):
        splits_layers = model.heads % count == 0 and model.mlp % count == 0
        splits_or_copies_kv_heads = model.kv_heads % count == 0 or count % model.kv_heads == 0
        if splits_layers and splits_or_copies_kv_heads:
            possible.append(count)
    if asked and asked not in possible:
        allowed = ", ".join(str(count) for count in possible)
        raise InputError(f"engine.tensor_parallel: this model on {machine} allows {allowed}.")
    return asked or max(possible)
