"""The command line and the environment that `vllm serve` is started with."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path

from selfdx.core.files import write_json
from selfdx.core.models.adapters import Adapter
from selfdx.core.models.templates import DEFAULT_KWARGS
from selfdx.core.secrets import expand
from selfdx.serve.plan import ServingPlan
from selfdx.serve.vllm import Vllm
from selfdx.serve.vllm.arguments import VLLM_VARIABLES, options_in, value_of

# vLLM accepts only these values for --max-lora-rank.
RANK_CAPS = (8, 16, 32, 64, 128, 256, 320, 512)
QUANTISATION_METHODS = {"fp8": "fp8_per_tensor", "nf4": "bitsandbytes"}
# FlashInfer compiles its kernels on first use, with an nvcc that many nodes lack. vLLM's own kernels need none.
WITHOUT_FLASHINFER = {"VLLM_USE_FLASHINFER_SAMPLER": "0", "VLLM_ALLREDUCE_USE_FLASHINFER": "0"}
WITHOUT_FLASHINFER_FUSION = {"pass_config": {"fuse_allreduce_rms": False}}


def server_arguments(plan: ServingPlan, adapters: Sequence[Adapter], port: int, has_gpu: bool) -> list[str]:
    """List the arguments that carry out a plan. The user's own come after them, and so win."""
    options: dict[str, object] = {
        "served-model-name": plan.model,
        "host": "127.0.0.1",
        "port": port,
        "dtype": plan.precision,
        "tensor-parallel-size": plan.tensor_parallel,
        "max-model-len": plan.max_length,
        # Otherwise the model's generation_config.json would fill in any sampling value that a request leaves out.
        "generation-config": "vllm",
        "default-chat-template-kwargs": json.dumps(DEFAULT_KWARGS),
    }
    if plan.quantisation in QUANTISATION_METHODS:
        options["quantization"] = QUANTISATION_METHODS[plan.quantisation]

    arguments = []
    if has_gpu:
        # vLLM sets memory aside for this many requests, and takes it from the KV cache.
        options["max-num-seqs"] = plan.concurrency
        options["compilation-config"] = json.dumps(WITHOUT_FLASHINFER_FUSION)
    else:
        # On a CPU, a seeded request with a chunked prefill kills the engine.
        arguments += ["--enforce-eager", "--no-enable-chunked-prefill"]

    if adapters:
        rank = max(adapter.rank for adapter in adapters)
        options["max-lora-rank"] = min((cap for cap in RANK_CAPS if cap >= rank), default=rank)
        # The CPU kernels read "no adapter" as slot -1, the last. Unless that is empty, the base gets an adapter.
        slots = len(adapters) if has_gpu else len(adapters) + 1
        options["max-loras"] = slots
        options["max-cpu-loras"] = slots
        arguments += ["--enable-lora", "--lora-modules"]
        for adapter in adapters:
            arguments.append(json.dumps({"name": adapter.served_name, "path": str(adapter.folder.resolve())}))

    for name, value in options.items():
        arguments += [f"--{name}", str(value)]
    return arguments


def users_arguments(arguments: Sequence[str], private_folder: Path) -> list[str]:
    """Fill in the variables of `engine.args`, and keep its secrets off the command line, which `ps` shows to all.

    A secret goes in vLLM's environment variable if it has one, and otherwise in a config file in `private_folder`.
    """
    words = []
    private_options = {}
    for option in options_in(arguments):
        if not option.holds_a_secret:
            words += expand(option.words)
        elif option.name not in VLLM_VARIABLES:
            private_options[option.name.lstrip("-")] = expand(option.values)
    if private_options:
        # JSON is YAML too.
        write_json(private_folder / "secrets.yaml", private_options)
        words += ["--config", str(private_folder / "secrets.yaml")]
    return words


def server_environment(executable: str, engine: Vllm, has_gpu: bool) -> dict[str, str]:
    """Give this process's environment, with defaults for the variables that the user has not set."""
    defaults = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1", **WITHOUT_FLASHINFER}
    # vLLM gives its own engine only ten minutes to start, which a 70B on a slow disk can exceed.
    defaults["VLLM_ENGINE_READY_TIMEOUT_S"] = str(math.ceil(engine.startup_timeout))
    if not has_gpu:
        defaults |= {"VLLM_CPU_KVCACHE_SPACE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    environment = defaults | dict(os.environ)
    # vLLM compiles kernels with tools that lie beside it.
    environment["PATH"] = os.pathsep.join([str(Path(executable).parent), os.environ.get("PATH", "")])
    # A key that is meant for another server would lock us out.
    environment.pop("VLLM_API_KEY", None)
    for option, variable in VLLM_VARIABLES.items():
        secret = value_of(engine.args, option)
        if secret:
            environment[variable] = secret
    return environment
