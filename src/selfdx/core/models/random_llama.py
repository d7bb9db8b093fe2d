"""A small random model with Llama 3's shape, for testing a machine with no network."""

from collections.abc import Iterable
from pathlib import Path

VOCABULARY = 2048
_BOS, _EOS, _END_OF_TURN = "<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>"
_HEADER = "<|start_header_id|>{}<|end_header_id|>\n\n"
_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    + _HEADER.format("{{ message.role }}")
    + "{{ message.content }}"
    + _END_OF_TURN
    + "{% endfor %}{% if add_generation_prompt %}"
    + _HEADER.format("assistant")
    + "{% endif %}"
)


def write_random_llama(folder: Path, texts: Iterable[str], width: int = 512, layers: int = 2) -> Path:
    """Like the 70B it has 8 KV heads, so that it splits over as many cards. The tokenizer is learned from `texts`."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

    learned = ByteLevelBPETokenizer()
    special = [_BOS, _EOS, _END_OF_TURN, "<|start_header_id|>", "<|end_header_id|>"]
    learned.train_from_iterator(texts, VOCABULARY, special_tokens=special, show_progress=False)
    folder.mkdir(parents=True)
    learned.save(str(folder / "tokenizer.json"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), bos_token=_BOS, eos_token=_END_OF_TURN, chat_template=_TEMPLATE
    )
    tokenizer.save_pretrained(folder)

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
