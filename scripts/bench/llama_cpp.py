"""llama.cpp's side of the generation benchmark: a Llama as a GGUF file, and `llama-server` answering token ids."""

import json
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

import gguf
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from selfdx.core.processes import owned

TOKENS_PER_SLOT = 640


def write_gguf(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, path: Path) -> None:
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight, new_name = parameter.data, names.get_name(name, try_suffixes=[".weight"])
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring pairs of a head's numbers, and transformers its two halves.
            weight = weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).flatten(0, 2)
        if weight.dtype == torch.bfloat16 and weight.ndim == 2:
            writer.add_tensor(new_name, weight.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(new_name, weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(program: str, file: Path, slots: int, cap: int, options: list[str]) -> Iterator[Callable]:
    """Yield a function from prompts to greedy replies, both as tokens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def complete(prompt: list[int]) -> list[int]:
        body = {"prompt": prompt, "n_predict": cap, "samplers": ["top_k"], "top_k": 1, "return_tokens": True}
        with urlopen(Request(f"{url}/completion", json.dumps(body).encode())) as answer:
            return json.load(answer)["tokens"]

    command = [program, "--model", file, "--port", port, "--threads", torch.get_num_threads()]
    command += ["--parallel", slots, "--ctx-size", slots * TOKENS_PER_SLOT, "--threads-http", slots + 2, *options]
    with owned(list(map(str, command)), stderr=subprocess.DEVNULL) as server, ThreadPoolExecutor(slots) as threads:
        while not _is_up(url):
            if server.poll() is not None:
                raise SystemExit(f"{command} failed")
            time.sleep(0.1)
        yield lambda prompts: list(threads.map(complete, prompts))


def _is_up(url: str) -> bool:
    try:
        urlopen(f"{url}/health").close()
    except OSError:
        return False
    return True
