"""A model's parameter counts, from its config alone. They are exact for a Llama, and close for other families."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from selfdx.core.errors import InputError
from selfdx.core.models.hub import locate

# In these, tokens meet only in ordinary attention, so several sequences can be laid end to end in one pass.
PLAIN_ARCHITECTURES = ("llama", "mistral", "mixtral", "qwen2", "qwen3", "smollm3", "granite", "olmo2")
# This config is bundled because its repository is gated, and a plan should need no login.
KNOWN: dict[str, dict[str, Any]] = {
    "meta-llama/Llama-3.3-70B-Instruct": {
        "num_hidden_layers": 80,
        "hidden_size": 8192,
        "intermediate_size": 28672,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
        "max_position_embeddings": 131072,
        "tie_word_embeddings": False,
        "dtype": "bfloat16",
    }
}


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int
    tied: bool
    stored_as: str
    # For a quantised checkpoint, the bits that it spends on each weight.
    quantised_bits: int | None
    # The number of MLPs in a block, which is more than one in a mixture of experts.
    experts: int = 1
    # For a quantised checkpoint, the method that made it.
    quantised_by: str | None = None

    @property
    def projections(self) -> dict[str, tuple[int, int]]:
        """Give the numbers of inputs and outputs of each linear layer in a block."""
        queries = self.heads * self.head_size
        keys = self.kv_heads * self.head_size
        return {
            "q_proj": (self.hidden, queries),
            "k_proj": (self.hidden, keys),
            "v_proj": (self.hidden, keys),
            "o_proj": (queries, self.hidden),
            "gate_proj": (self.hidden, self.mlp),
            "up_proj": (self.hidden, self.mlp),
            "down_proj": (self.mlp, self.hidden),
        }

    @property
    def block(self) -> int:
        """Count the weights in the linear layers of one block."""
        with_one_mlp = sum(inputs * outputs for inputs, outputs in self.projections.values())
        return with_one_mlp + (self.experts - 1) * 3 * self.hidden * self.mlp

    @property
    def embedding(self) -> int:
        return self.vocabulary * self.hidden

    @property
    def parameters(self) -> int:
        norms = (2 * self.layers + 1) * self.hidden
        return self.layers * self.block + (1 if self.tied else 2) * self.embedding + norms

    @property
    def cached_per_token(self) -> int:
        """Count the numbers that one token adds to the KV cache."""
        return 2 * self.layers * self.kv_heads * self.head_size

    def lora_parameters(self, rank: int, modules: Sequence[str]) -> int:
        per_block = 0
        for name in set(modules):
            inputs, outputs = self.projections[name]
            per_block += rank * (inputs + outputs)
        return self.layers * per_block


def architecture_of(model: str) -> Architecture:
    """Read the architecture of a Hub model or a local folder. No weights are downloaded."""
    name, _, _ = model.partition("@")
    if name in KNOWN:
        settings = KNOWN[name]
    else:
        config_file = locate(model, weights=False) / "config.json"
        settings = json.loads(config_file.read_bytes())
    if "text_config" in settings:
        from transformers import AutoConfig

        # A model that also takes images lists only those of its language model's settings that are not the default.
        of_text = AutoConfig.from_pretrained(locate(model, weights=False)).get_text_config().to_dict()
        settings = settings | {key: value for key, value in of_text.items() if value is not None}
    quantisation = settings.get("quantization_config") or {}
    experts = settings.get("num_local_experts") or settings.get("num_experts") or settings.get("n_routed_experts")
    try:
        heads = settings["num_attention_heads"]
        return Architecture(
            layers=settings["num_hidden_layers"],
            hidden=settings["hidden_size"],
            mlp=(experts and settings.get("moe_intermediate_size")) or settings["intermediate_size"],
            heads=heads,
            kv_heads=settings.get("num_key_value_heads") or heads,
            head_size=settings.get("head_dim") or settings["hidden_size"] // heads,
            vocabulary=settings["vocab_size"],
            context=settings["max_position_embeddings"],
            tied=settings.get("tie_word_embeddings", False),
            stored_as=settings.get("dtype") or settings.get("torch_dtype") or "float32",
            quantised_bits=_bits_of_checkpoint(quantisation) if quantisation else None,
            experts=experts or 1,
            quantised_by=quantisation.get("quant_method"),
        )
    except KeyError as error:
        raise InputError(f"model {model}: its config has no {error}, so its memory cannot be planned.") from None


def _bits_of_checkpoint(quantisation: dict[str, Any]) -> int:
    stated = [quantisation.get("bits"), quantisation.get("w_bit")]
    for group in quantisation.get("config_groups", {}).values():
        stated.append((group.get("weights") or {}).get("num_bits"))
    for bits in stated:
        if bits:
            return int(bits)
    if quantisation.get("load_in_8bit"):
        return 8
    return bits_of_method(f"{quantisation.get('quant_method')} {quantisation.get('quant_algo')}")


def bits_of_method(name: str) -> int:
    """Tell the bits in a weight from the name of a quantisation method, as vLLM or a checkpoint gives it."""
    return 4 if re.search("fp4|nf4|int4|w4|awq|gptq|bitsandbytes", name.lower()) else 8
