"""Time the paper's recipe on one GPU, beside stock TRL, TRL with Liger and Unsloth, and time generation.

The model is Llama 3.3 70B with random weights in NF4, so nothing is downloaded.
"""

import argparse
import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpu_peer import OUT_OF_MEMORY, WARM_UP_STEPS, build_nf4_model, time_training

from selfdx.core.files import write_json
from selfdx.core.models.architecture import KNOWN, architecture_of
from selfdx.core.models.machine import GIB, this_machine
from selfdx.core.models.random_llama import write_tokenizer
from selfdx.core.models.speed import measure_speed
from selfdx.core.models.templates import ChatTemplate, load_tokenizer
from selfdx.core.processes import owned
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.serve.engine import Arm, Request
from selfdx.serve.settings import Sampling

if TYPE_CHECKING:
    from selfdx.train.training import Training

LLAMA_70B = KNOWN["meta-llama/Llama-3.3-70B-Instruct"]
# Each peer, with the package that it needs.
PEERS = {"TRL": "trl", "TRL with Liger": "liger_kernel", "Unsloth": "unsloth"}
SPEED_UP_AIM = 1.5
SHARE_AIM = 0.7
REPLIES = 48
REPLY_TOKENS = 64


def main(*arguments: str) -> None:
    parser = argparse.ArgumentParser("python scripts/bench gpu", description=__doc__)
    parser.add_argument("--layers", type=int, default=80, help="fewer layers, for a GPU of less than 80 GB")
    widths = [128 * 2**power for power in range(7)]
    parser.add_argument("--width", type=int, default=8192, choices=widths, help="a narrower model, to try it on a CPU")
    parser.add_argument("--steps", type=int, default=6, help="the number of steps to time")
    parser.add_argument("--unsloth", metavar="PYTHON", default=sys.executable, help="a Python that has Unsloth")
    options = parser.parse_args(arguments)
    if options.layers < 1 or options.steps < 1:
        parser.error("--layers and --steps must be at least 1")
    unsloth_python = shutil.which(options.unsloth)
    if not unsloth_python:
        parser.error(f"--unsloth: there is no program {options.unsloth}")

    # This process and the peers see only the first GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    machine = this_machine()
    if not machine.gpus and options.width == LLAMA_70B["hidden_size"]:
        sys.exit("Torch sees no CUDA GPU. To try the benchmark on a CPU, add --layers 2 --width 128.")
    device = "cuda" if machine.gpus else "cpu"

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_model_without_weights(folder / "model", options.layers, options.width)
        settings = [f"model={folder / 'model'}", "train.quantize=nf4", f"train.steps={WARM_UP_STEPS + options.steps}"]
        experiment = Experiment(load_config("paper", settings, folder / "run"))
        training = experiment.builds[0]
        plan = training.plan(machine)
        if not plan.fits:
            sys.exit(f"The model does not fit: {plan.why}. Give fewer --layers.")
        print(f"Llama 3.3 with {options.layers} layers of width {options.width:,}, in NF4 and {plan.precision}.")
        print(f"The machine has {machine}. The kit's plan is {plan.batching}.")

        # The peers go first, while this process holds none of the GPU's memory.
        peers = {}
        for peer in PEERS:
            python = str(Path(unsloth_python).absolute()) if peer == "Unsloth" else sys.executable
            peers[peer] = time_peer(peer, python, training, device, folder)
        speed = measure_speed(plan.precision)
        # Generation comes before the kit's training, in which Liger patches transformers for the whole process.
        time_generation(experiment.arms[0], plan.precision, device)
        free_gpu_memory()
        ours = time_selfdx(training, device)

    def share(result: dict[str, float]) -> float:
        return ours["operations"] / result["seconds"] / speed.flops

    print(f"\nA step has {training.recipe.batch} rows, and the kit computes {ours['tokens']:,.0f} tokens for it.")
    print(f"The device ({speed.device}) measures {speed}.")
    print(f"{'':16}{'s a step':>9}{'Peak GiB':>10}{'Matrix rate':>13}{'First loss':>12}")
    for name, result in {"selfdx": ours, **peers}.items():
        if isinstance(result, str):
            print(f"{name:16}{result}")
            continue
        figures = f"{result['seconds']:9.3f}{result['memory'] / GIB:10.1f}{share(result):13.0%}"
        print(f"{name:16}{figures}{result['first_loss']:12.4f}")

    planned = plan.gpu_memory or plan.host_memory
    print(f"\nThe kit's peak memory is {ours['memory'] / planned:.0%} of the {planned / GIB:.1f} GiB that it planned.")
    print(f"It reaches {share(ours):.0%} of the matrix rate. The aim is {SHARE_AIM:.0%}.")
    timed = {peer: result["seconds"] for peer, result in peers.items() if not isinstance(result, str)}
    if timed:
        fastest = min(timed, key=timed.__getitem__)
        speed_up = timed[fastest] / ours["seconds"]
        print(f"It is {speed_up:.2f} times as fast as the fastest peer, {fastest}. The aim is {SPEED_UP_AIM} times.")


def write_model_without_weights(folder: Path, layers: int, width: int) -> None:
    """Write the 70B's config, and a tokenizer. A smaller width shrinks the other sizes in proportion."""
    config = dict(LLAMA_70B)
    for size in ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "vocab_size"):
        config[size] = max(1, LLAMA_70B[size] * width // LLAMA_70B["hidden_size"])
    # Llama's own tokenizer would be a download. This one is learned from the cases, so most words are one token too.
    texts = []
    for pair in [*read_pairs("train"), *read_pairs("eval")]:
        texts += [value for value in pair.model_dump().values() if isinstance(value, str)]
    tokenizer = write_tokenizer(folder, texts, config["vocab_size"])
    tokenizer.pad_token = "<|end_of_text|>"
    tokenizer.save_pretrained(folder)
    rope = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    config |= {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "num_hidden_layers": layers,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500000.0,
        "rope_scaling": {"rope_type": "llama3", **rope},
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    write_json(folder / "config.json", config)


def time_selfdx(training: "Training", device: str) -> dict[str, float]:
    """Time the kit's own trainer, and count the operations that a step needs in the linear layers."""
    from selfdx.train.model import add_adapter
    from selfdx.train.trainer import build_trainer

    model = add_adapter(build_nf4_model(training.model, training.planned.precision, device), training)
    trainer = build_trainer(model, training)
    trainer.args.eval_strategy = "no"
    # The embedding sees each token that is computed, and the head each token that has a label.
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    tokens_a_step = {embedding: 0.0, head: 0.0}

    def count(layer: Any, _inputs: object, outputs: Any) -> None:
        if trainer.state.global_step >= WARM_UP_STEPS:
            tokens_a_step[layer] += outputs.shape[:-1].numel() / (training.recipe.steps - WARM_UP_STEPS)

    with embedding.register_forward_hook(count), head.register_forward_hook(count):
        result = time_training(trainer)

    # A weight costs two operations forward and two backward, and two more if it is trained.
    sizes = architecture_of(training.model)
    in_blocks = 4 * sizes.layers * sizes.block + 6 * training.planned.trainable_parameters
    operations = tokens_a_step[embedding] * in_blocks + tokens_a_step[head] * 4 * sizes.embedding
    return result | {"tokens": tokens_a_step[embedding], "operations": operations}


def time_peer(peer: str, python: str, training: "Training", device: str, folder: Path) -> dict[str, float] | str:
    """Give a peer's result at its fastest settings, or else say why there is none.

    It is tried with and without gradient checkpointing, each at the largest micro-batch that fits in memory.
    """
    from selfdx.train.rows import schedule, token_rows

    look_for_it = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{PEERS[peer]}'))"
    if subprocess.run([python, "-c", look_for_it], check=False).returncode:
        return "is not installed"
    if peer != "TRL" and device != "cuda":
        return "needs a CUDA GPU"

    recipe, precision = training.recipe, training.planned.precision
    job = {
        "peer": peer,
        "model": training.model,
        "saved_model": str(folder / "llama-bnb-4bit"),
        "device": device,
        "precision": precision,
        "rows": schedule(token_rows(training, "train"), training),
        "batch": recipe.batch,
        "learning_rate": recipe.learning_rate,
        "lora": {"r": recipe.rank, "lora_alpha": recipe.alpha, "target_modules": list(recipe.modules)},
    }
    if peer == "Unsloth":
        print(f"Unsloth loads only from files, so the model is being saved in {folder}. TMPDIR moves that.")
        try:
            build_nf4_model(training.model, precision, device).save_pretrained(job["saved_model"], max_shard_size="4GB")
            load_tokenizer(training.model).save_pretrained(job["saved_model"])
        except Exception as error:
            shutil.rmtree(job["saved_model"], ignore_errors=True)
            return f"failed, because the model could not be saved: {error}"
        finally:
            free_gpu_memory()

    micro_batches = [size for size in range(recipe.batch, 0, -1) if recipe.batch % size == 0]
    results = []
    failure = "ran out of memory"
    for checkpointing in (False, True):
        for micro_batch in micro_batches:
            checkpoints = "with" if checkpointing else "without"
            print(f"{peer}, {micro_batch} rows in a pass, {checkpoints} checkpointing: ", end="", flush=True)
            outcome = run_peer(python, job | {"micro_batch": micro_batch, "checkpointing": checkpointing}, folder)
            if not isinstance(outcome, str):
                print(f"{outcome['seconds']:.3f} s a step")
                if micro_batch == recipe.batch and not checkpointing:
                    # The whole step fits in one plain pass, and nothing is faster than that.
                    return outcome
                results.append(outcome)
                break
            print(outcome)
            if outcome != "ran out of memory":
                failure = outcome
                break
    return min(results, key=lambda result: result["seconds"]) if results else failure


def run_peer(python: str, job: dict[str, Any], folder: Path) -> dict[str, float] | str:
    """Run a job in a process of its own, since Liger and Unsloth patch the libraries. Give its result or failure."""
    job_file, result_file, log_file = folder / "job.json", folder / "result.json", folder / "peer.log"
    write_json(job_file, job)
    command = [python, str(Path(__file__).resolve().with_name("gpu_peer.py")), str(job_file), str(result_file)]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "UNSLOTH_DISABLE_STATISTICS": "1"}
    with log_file.open("wb") as log, owned(command, cwd=folder, env=offline, stdout=log, stderr=log) as process:
        status = process.wait()
    if status == 0:
        return json.loads(result_file.read_text())
    if status == OUT_OF_MEMORY:
        return "ran out of memory"
    last_lines = log_file.read_text(errors="replace").strip().splitlines()[-20:]
    print("", *last_lines, sep="\n", file=sys.stderr)
    return f"failed with status {status}: {last_lines[-1] if last_lines else 'it printed nothing'}"


def time_generation(arm: Arm, precision: str, device: str) -> None:
    """Sample replies to the evaluation cases with transformers' `generate`, and then with the embedded engine."""
    import torch

    from selfdx.serve.embedded.model import LoadedModel

    chats = [({"role": "user", "content": pair.caution},) for pair in read_pairs("eval")[:REPLIES]]
    template = ChatTemplate(arm.model)
    prompts = {"input_ids": [template.prompt_ids([*arm.preamble, *chat]) for chat in chats]}
    padded = template.tokenizer.pad(prompts, padding_side="left", return_tensors="pt").to(device)

    class RandomModel(LoadedModel):
        model = build_nf4_model(arm.model, precision, device)

    def with_generate(length: int) -> int:
        sampling = {"do_sample": True, "temperature": 0.7, "top_k": 0, "pad_token_id": template.tokenizer.pad_token_id}
        written = RandomModel.model.generate(**padded, **sampling, min_new_tokens=length, max_new_tokens=length)
        return written[:, -length:].cpu().numel()

    def with_selfdx(length: int) -> int:
        sampling = Sampling(temperature=0.7, max_tokens=length)
        requests = [Request(arm, chat, sampling, seed) for seed, chat in enumerate(chats)]
        replies = RandomModel(arm.model, device, precision, len(chats)).complete(requests, lambda: True)
        return sum(reply.usage.output_tokens for _, reply in replies)

    print(f"\nGenerating {len(chats)} replies of up to {REPLY_TOKENS} tokens:")
    for name, generate in (("transformers", with_generate), ("selfdx", with_selfdx)):
        try:
            # A short first call warms the kernels up.
            generate(2)
            started = time.perf_counter()
            tokens = generate(REPLY_TOKENS)
            seconds = time.perf_counter() - started
            print(f"{name:16}{seconds:.2f} s, or {tokens / seconds:,.0f} tokens a second")
        except torch.OutOfMemoryError:
            print(f"{name:16}ran out of memory")


def free_gpu_memory() -> None:
    import torch

    gc.collect()
    torch.cuda.empty_cache()
