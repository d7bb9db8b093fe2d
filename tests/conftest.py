import json
import os
import signal
from dataclasses import dataclass

import pytest
import yaml
from hypothesis import settings

from selfdx.cli import main
from stub import Stub

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """No test reads or writes the speed that the user's own self-test measured."""
    os.environ["SELFDX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cli(capfd):
    """Run a `selfdx` command in this process."""

    def run(*arguments):
        capfd.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        signal.signal(signal.SIGTERM, handler)
        return Result(ending.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def server():
    with Stub() as stub:
        yield stub


@pytest.fixture
def experiment(tmp_path, server):
    """Write a config that asks and judges through `server`. Its run folder is `tmp_path / "run"`."""

    def write(**changes):
        (tmp_path / "careful.txt").write_text("Be careful.")
        config = {
            "name": "trial",
            "out": "run",
            "cases": "dev",
            "model": "bot",
            "engine": {"kind": "endpoint", "url": server.url, "concurrency": 4},
            "sampling": {"samples": 1},
            "arms": [{"name": "base"}, {"name": "careful", "prompt": "careful.txt"}],
            "judge": {"kind": "llm", "model": "judge", "url": server.url, "concurrency": 4},
            "report": {"resamples": 500},
            "tracking": {"mode": "disabled"},
        }
        path = tmp_path / "experiment.yaml"
        path.write_text(yaml.safe_dump(config | changes))
        return path

    return write


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A random two-layer Llama with a real chat template and an untied head, like the 70B's."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

    from selfdx.core.models.hub import locate
    from selfdx.data.read import read_pairs

    folder = tmp_path_factory.mktemp("tiny-llama")
    texts = [text for pair in read_pairs("train") for text in (pair.caution, pair.caution_target)]
    tokenizer = AutoTokenizer.from_pretrained(locate(SMALL_MODEL, weights=False)).train_new_from_iterator(texts, 2048)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=128,
        intermediate_size=192,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=2048,
        initializer_range=0.08,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)
