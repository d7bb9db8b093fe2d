"""How much memory serving takes, over how many GPUs, and how many chats the rest of the memory holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfdx.core.errors import InputError
from selfdx.core.models.architecture import Architecture, architecture_of, bits_of_method
from selfdx.core.models.machine import BYTES, GIB, HOST_PER_GPU_PROCESS, USABLE, Machine

# On a GPU this covers the CUDA context, CUDA graphs, the sampler and communication buffers.
GPU_RUNTIME = 2.5 * GIB
CPU_RUNTIME = 1.5 * GIB
# On an H100, vLLM puts up to this many tokens through the model at once, and sets their activations aside.
TOKENS_IN_A_PASS = 8192
# When a quantisation is chosen, this share of the unquantised weights' size is kept for adapters and the KV cache.
HEADROOM = 0.1
# The most requests in flight. Each takes a thread and a socket, and a process often may open only 1,024 files.
MOST_CONCURRENT = 512
CPU_CONCURRENCY = 16


@dataclass(frozen=True)
class ServingLoad:
    """What one engine must hold."""

    model: str
    # The model itself, or the checkpoint that is served in its place.
    weights: str
    engine: str
    adapter_ranks: Sequence[int]
    # In tokens, the longest chat that must be allowed, and a typical one while it is being answered.
    longest_chat: int
    typical_chat: int


@dataclass(frozen=True)
class ServingPlan:
    model: str
    engine: str
    fits: bool
    why: str
    precision: str
    tensor_parallel: int
    max_length: int
    # The least bytes needed on each GPU, with a KV cache that holds one chat of `max_length`.
    gpu_memory: float
    host_memory: float
    # How the weights are quantised as they are loaded, if they are.
    quantisation: str | None
    # The tokens of KV cache that the GPUs' remaining memory holds. It is None on a CPU.
    cache_tokens: int | None
    concurrency: int


def plan_serving(
    load: ServingLoad,
    machine: Machine,
    precision: str,
    shards: int,
    quantisation: str | None = None,
    memory_share: float = USABLE,
    concurrency: int | None = None,
) -> ServingPlan:
    """Work out whether a load fits on a machine.

    Args:
        load: The model, its adapters and the lengths of the chats.
        machine: The machine that would serve them.
        precision: The type of the unquantised weights, the adapters and the KV cache.
        shards: The number of GPUs that the model is split over.
        quantisation: The method that quantises the weights as they are loaded, if any.
        memory_share: The share of each GPU's memory that the engine may take.
        concurrency: The requests in flight. By default, as many typical chats as the KV cache holds.
    """
    model = architecture_of(load.weights)
    width = BYTES[precision]
    max_length = min(load.longest_chat, model.context)
    weights = weight_bytes(model, precision, quantisation) / shards
    # Every adapter gets a slot of the largest rank.
    ranks_in_all = len(load.adapter_ranks) * max(load.adapter_ranks, default=0)
    adapters = _adapter_parameters(model, ranks_in_all, shards) * width
    # With more GPUs than KV heads, the heads are copied.
    cache_per_token = model.cached_per_token * width / min(shards, model.kv_heads)
    least_cache = max_length * cache_per_token

    cache_tokens = None
    if machine.gpus:
        without_cache = weights + adapters + _runtime_bytes(model, precision, shards)
        gpu_memory = without_cache + least_cache
        # Each GPU's process also keeps every adapter whole in RAM.
        host_memory = shards * (HOST_PER_GPU_PROCESS + _adapter_parameters(model, ranks_in_all, 1) * width)
        if machine.gpu_memory:
            cache_tokens = max(0, int((memory_share * machine.gpu_memory - without_cache) / cache_per_token))
        need = f"{gpu_memory / GIB:.1f} GiB a GPU and {host_memory / GIB:.1f} GiB of RAM"
    else:
        gpu_memory = 0.0
        host_memory = weights + adapters + least_cache + CPU_RUNTIME
        need = f"{host_memory / GIB:.1f} GiB of RAM"

    chats_held = CPU_CONCURRENCY if cache_tokens is None else cache_tokens // min(load.typical_chat, max_length)
    return ServingPlan(
        model=load.model,
        engine=load.engine,
        fits=(cache_tokens is None or cache_tokens >= max_length) and machine.host_holds(host_memory),
        why=f"serving needs {need}; the machine has {machine}",
        precision=precision,
        tensor_parallel=shards,
        max_length=max_length,
        gpu_memory=gpu_memory,
        host_memory=host_memory,
        quantisation=quantisation,
        cache_tokens=cache_tokens,
        concurrency=concurrency or min(max(chats_held, 1), MOST_CONCURRENT),
    )


def weight_bytes(model: Architecture, precision: str, quantisation: str | None) -> float:
    """Give the size of the whole model in memory. Only the linear layers of its blocks are ever quantised."""
    width = BYTES[precision]
    bits = model.quantised_bits or (bits_of_method(quantisation) if quantisation else None)
    if bits is None:
        return model.parameters * width
    # vLLM keeps a float32 scale for every 64 weights of NF4. Other methods' scales take at most half as much.
    is_nf4 = (model.quantised_by or quantisation) in ("nf4", "bitsandbytes")
    scale_bits = 0.5 if is_nf4 else 0.25
    in_blocks = model.layers * model.block
    return in_blocks * (bits + scale_bits) / 8 + (model.parameters - in_blocks) * width


def _adapter_parameters(model: Architecture, rank: int, shards: int) -> float:
    """Count what one GPU holds of an adapter.

    Of the two matrices that adapt a projection, vLLM splits one over the GPUs. It copies the other, whose long side
    is the model's width, to each of them.
    """
    per_block = 0.0
    for inputs, outputs in model.projections.values():
        per_block += rank * (model.hidden + (inputs + outputs - model.hidden) / shards)
    return model.layers * per_block


def _runtime_bytes(model: Architecture, precision: str, shards: int) -> float:
    activations = TOKENS_IN_A_PASS * (8 * model.hidden + 5 * model.mlp / shards) * BYTES[precision]
    return GPU_RUNTIME + activations


def least_quantisation(weights: str, machine: Machine, precision: str, shards: int) -> str | None:
    """Choose the finest weights that leave room to serve. The number of adapters plays no part in it."""
    model = architecture_of(weights)
    if not machine.gpus or model.quantised_bits:
        return None
    headroom = HEADROOM * weight_bytes(model, precision, None)
    for quantisation in (None, "fp8"):
        on_each_gpu = (weight_bytes(model, precision, quantisation) + headroom) / shards
        if machine.gpus_hold(on_each_gpu + _runtime_bytes(model, precision, shards)):
            return quantisation
    return "nf4"


def tensor_parallel_size(weights: str, asked: int | None, machine: Machine) -> int:
    """Give the size that was asked for, or else the most GPUs over which the model divides evenly."""
    model = architecture_of(weights)
    # vLLM cannot split a checkpoint that bitsandbytes has already quantised.
    most = 1 if model.quantised_by == "bitsandbytes" else max(machine.gpus, 1)
    possible = []
    for count in range(1, most + 1):
        splits_layers = model.heads % count == 0 and model.mlp % count == 0
        splits_or_copies_kv_heads = model.kv_heads % count == 0 or count % model.kv_heads == 0
        if splits_layers and splits_or_copies_kv_heads:
            possible.append(count)
    if asked and asked not in possible:
        allowed = ", ".join(str(count) for count in possible)
        raise InputError(f"engine.tensor_parallel: with {machine}, this model allows only {allowed}.")
    return asked or max(possible)
