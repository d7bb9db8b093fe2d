import pytest

pytestmark = pytest.mark.slow

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
SYSTEM = [1, 7, 8, 9, 10]
DIFFERENT_QUESTIONS = [([*SYSTEM, 11, 12], [20, 21]), ([*SYSTEM, 13, 14, 15, 16], [22]), ([*SYSTEM, 11], [23, 24, 2])]
ONE_QUESTION = [([*SYSTEM, 11], [20, 21]), ([*SYSTEM, 11], [20, 22, 2])]


@pytest.fixture(autouse=True, params=[("cpu",), ()], ids=["as on a CPU", "as on a GPU"])
def either_kernel(request, monkeypatch):
    monkeypatch.setattr("selfdx.train.packing.DEVICES_WITH_A_SLOW_KERNEL", request.param)


def model_of(kind, **settings):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SIZES, **settings))


def padded(examples, side="right"):
    import torch

    rows = {
        "input_ids": ([prompt + target for prompt, target in examples], 0),
        "labels": ([[-100] * len(prompt) + target for prompt, target in examples], -100),
        "attention_mask": ([[1] * len(prompt + target) for prompt, target in examples], 0),
    }
    return {
        name: torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in lists], True, padding, side)
        for name, (lists, padding) in rows.items()
    }


def check_packing(model, batch, tokens):
    import torch

    from selfdx.train.packing import remove_padding

    def gradient():
        model.zero_grad()
        model(**batch, use_cache=False).loss.backward()
        return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])

    expected = gradient()
    remove_padding(model)
    computed = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: computed.append(inputs[0].numel()))
    torch.testing.assert_close(gradient(), expected, atol=1e-4, rtol=1e-4)
    assert computed == [tokens]


def test_every_plain_architecture_computes_no_padding_and_has_the_same_gradient():
    from selfdx.core.models.architecture import PLAIN_ARCHITECTURES

    for kind in PLAIN_ARCHITECTURES:
        check_packing(model_of(kind), padded(DIFFERENT_QUESTIONS), 28 - 2 * len(SYSTEM))


@pytest.mark.parametrize(
    ("window", "examples", "side", "tokens"),
    [
        (None, ONE_QUESTION, "right", 17 - 7),
        (None, ONE_QUESTION[:1], "right", 8),
        (None, ONE_QUESTION[:1] * 2, "right", 8),
        (None, [([1, 2], [3]), ([4, 5], [6, 0])], "right", 7),
        (3, DIFFERENT_QUESTIONS, "right", 28 - 2 * len(SYSTEM)),
        (3, ONE_QUESTION[:1], "right", 8),
        (3, DIFFERENT_QUESTIONS, "left", 30),
    ],
)
def test_any_batch_has_the_same_gradient(window, examples, side, tokens):
    check_packing(model_of("mistral", sliding_window=window), padded(examples, side), tokens)


def test_a_method_can_still_generate():
    from selfdx.train.packing import remove_padding

    model, batch = model_of("llama"), padded(DIFFERENT_QUESTIONS, "left")
    del batch["labels"]
    expected = model.generate(**batch, max_new_tokens=4).tolist()
    remove_padding(model)
    assert model.generate(**batch, max_new_tokens=4).tolist() == expected
