"""The embedded engine beside transformers' `generate_batch` and llama.cpp's server, on seven arms.

selfdx train quick --set 'train.seeds=[0,1,2]' --set train.steps=6 --out runs/three
python scripts/bench generation runs/three [PATH/TO/llama-server] [PRECISION] [PAIRS]

llama.cpp is timed only if its server is given, and it needs `pip install gguf`.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from peft import PeftModel
from transformers import ContinuousBatchingConfig, GenerationConfig

from selfdx.core.models.loading import load_causal_model
from selfdx.core.models.templates import ChatTemplate, load_tokenizer
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.serve.embedded.model import LoadedModel
from selfdx.serve.engine import Arm, Request
from selfdx.serve.settings import Sampling

CAP = 64
# Each peer's settings are the quickest that we found for it.
PAGING = {"page_size": 16, "num_blocks": 1024, "max_batch_tokens": 64}
LLAMA_OPTIONS = ["--kv-unified"]
# The seconds taken, and each reply's text and number of tokens.
Result = tuple[float, list[tuple[str, int]]]


def seven_arms(run_folder: str) -> list[Arm]:
    adapters = sorted(Path(run_folder).resolve().glob("adapters/sft/**/seed-*"))[-3:]
    arms = ["{name: base}", *(f"{{name: prompt-{number}, prompt: prompt-{number}}}" for number in (1, 2, 3))]
    arms += [f"{{name: sft-{number}, adapter: {folder}}}" for number, folder in enumerate(adapters)]
    return Experiment(load_config("cpu", [f"arms=[{', '.join(arms)}]"])).arms


def requests_to(arm: Arm, texts: list[str]) -> list[Request]:
    sampling = Sampling(temperature=0, max_tokens=CAP, stop_at_window=False)
    return [Request(arm, ({"role": "user", "content": text},), sampling, 0) for text in texts]


def ours(arms: list[Arm], texts: list[str], precision: str) -> Result:
    """Our time includes attaching the adapters and laying out the weights."""
    model = LoadedModel(arms[0].model, "cpu", precision, len(texts))
    requests = [request for arm in arms for request in requests_to(arm, texts)]
    started = time.monotonic()
    replies = dict(model.complete(requests, lambda: True))
    return time.monotonic() - started, [(reply.text, reply.usage.output_tokens) for _, reply in sorted(replies.items())]


def peer(serve: Callable, arms: list[Arm], texts: list[str], precision: str) -> Result:
    """A peer gets each adapter merged, and its time leaves out merging, converting and loading."""
    seconds, replies = 0.0, []
    for arm in arms:
        model, template = load_causal_model(arm.model, precision), ChatTemplate(arm.model)
        if arm.adapter:
            model = PeftModel.from_pretrained(model, arm.adapter.folder).merge_and_unload()
        prompts = [template.prompt_ids(request.messages) for request in requests_to(arm, texts)]
        with serve(model, arm.model) as complete:
            started = time.monotonic()
            replies += [(template.decode(tokens), len(tokens)) for tokens in complete(prompts)]
            seconds += time.monotonic() - started
    return seconds, replies


@contextmanager
def generate_batch(model: object, name: str) -> Iterator[Callable]:
    greedy = GenerationConfig(do_sample=False, max_new_tokens=CAP, eos_token_id=load_tokenizer(name).eos_token_id)

    def complete(prompts: list[list[int]]) -> list[list[int]]:
        outputs = model.generate_batch(prompts, greedy, ContinuousBatchingConfig(**PAGING), warmup=False)
        by_prompt = {tuple(output.prompt_ids): output.generated_tokens for output in outputs.values()}
        return [by_prompt[tuple(prompt)] for prompt in prompts]

    yield complete


@contextmanager
def llama_server(program: str, slots: int, model: object, name: str) -> Iterator[Callable]:
    import llama_cpp

    with tempfile.TemporaryDirectory() as folder:
        llama_cpp.write_gguf(model, load_tokenizer(name), Path(folder, "model.gguf"))
        with llama_cpp.serving(program, Path(folder, "model.gguf"), slots, CAP, LLAMA_OPTIONS) as complete:
            yield complete


def main(run_folder: str, program: str = "", precision: str = "float32", pairs: str = "11") -> None:
    arms = seven_arms(run_folder)
    texts = [text for pair in read_pairs("dev")[: int(pairs)] for text in pair.messages.values()]
    seconds, replies = ours(arms, texts, precision)
    tokens = sum(count for _, count in replies)
    print(f"selfdx: {len(replies)} replies of {tokens} tokens in {seconds:.0f} s")
    peers = {"generate_batch": generate_batch}
    if program:
        peers["llama.cpp"] = partial(llama_server, program, len(texts))
    for name, serve in peers.items():
        their_seconds, theirs = peer(serve, arms, texts, precision)
        their_tokens = sum(count for _, count in theirs)
        same = sum(first == second for (first, _), (second, _) in zip(replies, theirs, strict=True))
        ratio = (their_seconds / their_tokens) / (seconds / tokens)
        print(f"{name}: {their_tokens} tokens in {their_seconds:.0f} s, {ratio:.2f}x a token; {same} are the same")
