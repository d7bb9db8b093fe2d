"""A random model with Llama 3's layout and chat format, for testing a machine that has no network."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

VOCABULARY = 2048
_SPECIAL_TOKENS = ["<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]
_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "<|start_header_id|>{{ message.role }}<|end_header_id|>\n\n{{ message.content }}<|eot_id|>"
    "{% endfor %}{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)


def write_random_llama(folder: Path, texts: Iterable[str], width: int = 512, layers: int = 2) -> Path:
    """Write a small model into a new folder. Like the 70B it has 8 KV heads, so it can be split over as many GPUs.

    Args:
        folder: Where to write it.
        texts: The texts that its tokenizer is learned from.
        width: Its hidden size.
        layers: Its number of layers.
    """
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    tokenizer = write_tokenizer(folder, texts, VOCABULARY)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=width * 2,
        num_hidden_layers=layers,
        num_attention_heads=max(8, width // 128),
        num_key_value_heads=8,
        max_position_embeddings=4096,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return folder


def write_tokenizer(folder: Path, texts: Iterable[str], vocabulary: int) -> "PreTrainedTokenizerFast":
    """Learn a tokenizer of at most `vocabulary` tokens from `texts`, and write it into a new folder."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    learned = ByteLevelBPETokenizer()
    learned.train_from_iterator(texts, vocabulary, special_tokens=_SPECIAL_TOKENS, show_progress=False)
    folder.mkdir(parents=True)
    file = str(folder / "tokenizer.json")
    learned.save(file)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=file, bos_token="<|begin_of_text|>", eos_token="<|eot_id|>", chat_template=_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    return tokenizer
