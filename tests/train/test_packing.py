import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig, MistralConfig

from selfdx.core.models.architecture import PLAIN_ARCHITECTURES
from selfdx.train.cpu_layers import speed_up_layers
from selfdx.train.packing import pack
from selfdx.train.rows import IGNORED

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
SYSTEM = [1, 7, 8, 9, 10]
DIFFERENT_QUESTIONS = [([*SYSTEM, 11, 12], [20, 21]), ([*SYSTEM, 13, 14, 15, 16], [22]), ([*SYSTEM, 11], [23, 24, 2])]
ONE_QUESTION = [([*SYSTEM, 11], [20, 21]), ([*SYSTEM, 11], [20, 22, 2])]


def padded(examples):
    rows = {
        "input_ids": ([prompt + target for prompt, target in examples], 0),
        "labels": ([[IGNORED] * len(prompt) + target for prompt, target in examples], IGNORED),
        "attention_mask": ([[1] * len(prompt + target) for prompt, target in examples], 0),
    }
    return {
        name: torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in lists], True, padding)
        for name, (lists, padding) in rows.items()
    }


def gradient(model, batch):
    model.zero_grad()
    model(**batch, use_cache=False).loss.backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.requires_grad])


@pytest.mark.parametrize(
    ("config", "examples", "tokens"),
    [
        *[
            (AutoConfig.for_model(kind, **SIZES, head_dim=8), DIFFERENT_QUESTIONS, 28 - 2 * len(SYSTEM))
            for kind in PLAIN_ARCHITECTURES
        ],
        (LlamaConfig(**SIZES), ONE_QUESTION, 17 - len(SYSTEM)),
        (LlamaConfig(**SIZES), ONE_QUESTION[:1], 8),
        (MistralConfig(**SIZES, sliding_window=3), DIFFERENT_QUESTIONS, 28 - 2 * len(SYSTEM)),
    ],
)
def test_a_packed_batch_is_shorter_and_has_the_same_gradient(config, examples, tokens):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    batch = padded(examples)
    expected = gradient(model, batch)
    packed = pack(batch, model)
    assert packed["input_ids"].shape == (1, tokens)
    torch.testing.assert_close(gradient(model, packed), expected, atol=1e-4, rtol=1e-4)


def test_the_kernel_that_a_gpu_uses_attends_alike(monkeypatch):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(MistralConfig(**SIZES, sliding_window=3))
    batch = padded(DIFFERENT_QUESTIONS)
    expected = gradient(model, batch)
    monkeypatch.setattr("selfdx.train.packing.DEVICES_WITH_A_SLOW_KERNEL", ())
    torch.testing.assert_close(gradient(model, pack(batch, model)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("keeps_copies", [False, True])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.1)])
def test_the_cpus_own_layers_have_pefts_gradient(keeps_copies, dtype, error):
    torch.manual_seed(0)
    config = LlamaConfig(**SIZES | {"initializer_range": 0.05}, attention_bias=True)
    adapter = LoraConfig(r=4, lora_alpha=12, target_modules="all-linear", init_lora_weights=False)
    model = get_peft_model(AutoModelForCausalLM.from_config(config, dtype=dtype), adapter)
    batch = padded(DIFFERENT_QUESTIONS)
    expected = gradient(model, batch)
    speed_up_layers(model, keeps_copies)
    assert (gradient(model, batch) - expected).norm() < error * expected.norm()
