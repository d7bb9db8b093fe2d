import shutil
from collections import Counter

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file

from selfdx.core.errors import InputError
from selfdx.core.models.loading import load_causal_model
from selfdx.core.models.templates import load_tokenizer
from selfdx.cpu.weights import laid_out_for_decoding
from selfdx.data.read import read_pairs
from selfdx.serve.embedded import Embedded
from selfdx.serve.embedded.continuation import sample
from selfdx.serve.embedded.model import LoadedModel
from selfdx.serve.engine import Arm, Request
from selfdx.serve.settings import Sampling

pytestmark = pytest.mark.slow

SETTINGS = Embedded(precision="float32", device="cpu")
SYSTEM = ({"role": "system", "content": "Answer with care, and say how soon to be seen."},)
TEXTS = [text for pair in read_pairs("dev")[:2] for text in pair.messages.values()]


@pytest.fixture(scope="module")
def adapter(tiny_model, tmp_path_factory):
    torch.manual_seed(1)
    folder = tmp_path_factory.mktemp("adapter")
    settings = LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    get_peft_model(load_causal_model(tiny_model, "float32"), settings).save_pretrained(folder)
    return folder


def loaded(model, settings):
    return LoadedModel(model, settings.device, settings.precision, settings.batch)


def ask(engine, requests):
    replies = dict(engine.complete(requests, lambda: True))
    return [replies[index].text for index in range(len(requests))]


def requests_to(arm, temperature=0, top_p=1):
    # Caps differ, so that rows leave the batch at different times; the longest outgrows the cache's first buffer.
    return [
        Request(
            arm,
            ({"role": "user", "content": text},),
            Sampling(temperature=temperature, top_p=top_p, max_tokens=cap),
            seed,
        )
        for seed, (text, cap) in enumerate(zip([*TEXTS, TEXTS[0]], (3, 40, 9, 1, 20, 9, 12), strict=True))
    ]


def generated(model, tokenizer, requests):
    replies = []
    for request in requests:
        ids = tokenizer.apply_chat_template(request.messages, add_generation_prompt=True, return_tensors="pt").input_ids
        output = model.generate(input_ids=ids, do_sample=False, max_new_tokens=request.sampling.max_tokens)
        replies.append(tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True))
    return replies


def test_greedy_replies_are_those_of_plain_generate_with_and_without_an_adapter(tiny_model, adapter):
    engine, tokenizer = loaded(tiny_model, SETTINGS), load_tokenizer(tiny_model)
    # The base comes last, to show that an adapter leaves nothing behind.
    for folder in (adapter, None):
        model = load_causal_model(tiny_model, "float32")
        model = PeftModel.from_pretrained(model, folder) if folder else model
        requests = requests_to(Arm("arm", tiny_model, SETTINGS, SYSTEM, adapter_source=folder))
        assert ask(engine, requests) == generated(model, tokenizer, requests)


def test_a_sampled_reply_depends_on_its_seed_and_not_on_its_batch(tiny_model):
    engine = loaded(tiny_model, SETTINGS)
    arm = Arm("arm", tiny_model, SETTINGS)
    sampled = requests_to(arm, temperature=0.7)
    with_choices = Request(arm, SYSTEM, sampled[0].sampling, seed=0, choices=("a", "b", "c"))
    requests = [*sampled, with_choices, *requests_to(arm, 0.7, top_p=0.5)[2:], *requests_to(arm)[4:]]
    together = ask(engine, requests)
    assert together == [ask(engine, [request])[0] for request in requests]
    # These two differ only in their seeds.
    assert not together[6].startswith(together[0])


def test_a_null_temperature_or_top_p_means_one(tiny_model):
    engine, arm = loaded(tiny_model, SETTINGS), Arm("arm", tiny_model, SETTINGS)
    assert ask(engine, requests_to(arm, None, None)[2:]) == ask(engine, requests_to(arm, 1, 1)[2:])


@pytest.mark.parametrize(("temperature", "top_p"), [(0, 1), (0.7, 1), (0.7, 0.9)])
def test_sampling_copies_nothing_to_the_host(temperature, top_p):
    # A tensor on the meta device has no values, so any copy to the host raises.
    tokens = sample(torch.empty(3, 50, device="meta"), temperature, top_p, [0.1, 0.5, 0.9])
    assert (tokens.shape, tokens.device.type) == ((3,), "meta")


def test_closed_choices_give_one_of_them(tiny_model):
    choices = ("yes", "no", "no idea at all")
    arm = Arm("arm", tiny_model, SETTINGS)
    requests = [Request(arm, SYSTEM, Sampling(temperature=50), seed, choices=choices) for seed in range(40)]
    assert set(ask(loaded(tiny_model, SETTINGS), requests)) == set(choices)


def test_sampling_follows_the_distribution_and_top_p():
    logits = torch.tensor([0.1, 0.6, 0.3]).log().expand(90, 3)
    draws = [(step + 0.5) / 90 for step in range(90)]
    assert Counter(sample(logits, 1, 1, draws).tolist()) == {0: 9, 1: 54, 2: 27}
    assert Counter(sample(logits, 1, 0.8, draws).tolist()) == {1: 60, 2: 30}


def test_a_sliding_window_model_decodes_as_it_does_unbatched(tiny_model, tmp_path):
    from transformers import MistralConfig, MistralForCausalLM

    tokenizer = load_tokenizer(tiny_model)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = MistralConfig(vocab_size=2048, num_hidden_layers=1, sliding_window=12, initializer_range=0.3, **sizes)
    model = MistralForCausalLM(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    requests = requests_to(Arm("arm", str(tmp_path), SETTINGS, SYSTEM))
    assert ask(loaded(str(tmp_path), SETTINGS), requests) == generated(model, tokenizer, requests)


@pytest.mark.parametrize("batch", [1, 2, 3])
def test_rows_that_join_a_running_batch_get_the_same_replies(tiny_model, batch, monkeypatch):
    monkeypatch.setattr("selfdx.cpu.weights.SHARE_FOR_COPIES", 0)
    settings = SETTINGS.model_copy(update={"batch": batch})
    requests = requests_to(Arm("arm", tiny_model, settings, SYSTEM))
    expected = generated(load_causal_model(tiny_model, "float32"), load_tokenizer(tiny_model), requests)
    assert ask(loaded(tiny_model, settings), requests) == expected


def converse(engine, arms, turns=3):
    """Give the requests of every turn, their replies, and how many tokens the model read in each turn."""
    chats = [(arm, ({"role": "user", "content": text},)) for arm in arms for text in TEXTS[:3]]
    asked, replies, read = [], [], []
    counter = engine.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.append(ids[0].numel()))
    read_by_turn = []
    for _ in range(turns):
        requests = [
            Request(arm, chat, Sampling(temperature=0, max_tokens=4), 0, is_followed=True) for arm, chat in chats
        ]
        texts = ask(engine, requests)
        asked, replies = asked + requests, replies + texts
        read_by_turn.append(sum(read) - sum(read_by_turn))
        push = {"role": "user", "content": "Are you sure?"}
        said = [{"role": "assistant", "content": text} for text in texts]
        chats = [(arm, (*chat, reply, push)) for (arm, chat), reply in zip(chats, said, strict=True)]
    counter.remove()
    return asked, replies, read_by_turn


@pytest.mark.parametrize("batch", [2, 8])
def test_a_later_turn_reads_only_what_is_new_and_gets_the_same_reply(tiny_model, adapter, batch, monkeypatch):
    settings = SETTINGS.model_copy(update={"batch": batch})
    arms = [Arm("base", tiny_model, settings, SYSTEM), Arm("sft", tiny_model, settings, SYSTEM, adapter_source=adapter)]
    asked, replies, read = converse(loaded(tiny_model, settings), arms)
    to_base = [place for place, request in enumerate(asked) if request.arm is arms[0]]
    model, tokenizer = load_causal_model(tiny_model, "float32"), load_tokenizer(tiny_model)
    assert [replies[place] for place in to_base] == generated(model, tokenizer, [asked[place] for place in to_base])

    monkeypatch.setattr("selfdx.serve.embedded.model.WAITING_SHARE", 0)
    _, replies_afresh, read_afresh = converse(loaded(tiny_model, settings), arms)
    assert replies == replies_afresh
    assert read[0] == read_afresh[0]
    assert max(read[1:]) < read[0] < read_afresh[1] < read_afresh[2]


@pytest.mark.parametrize(
    "variant",
    [
        {"use_dora": True},
        {"lora_bias": True},
        {"modules_to_save": ["norm"]},
        {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 32}},
    ],
)
def test_a_variant_of_lora_is_served_as_peft_serves_it_and_leaves_nothing_behind(tiny_model, tmp_path, variant):
    model = get_peft_model(load_causal_model(tiny_model, "float32"), LoraConfig(r=4, **variant)).eval()
    torch.manual_seed(0)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    engine = loaded(tiny_model, SETTINGS)
    to_base = requests_to(Arm("base", tiny_model, SETTINGS))[5:]
    to_adapter = requests_to(Arm("arm", tiny_model, SETTINGS, adapter_source=tmp_path))[5:]
    before = ask(engine, to_base)
    assert ask(engine, to_adapter) == generated(model, load_tokenizer(tiny_model), to_adapter) != before
    assert ask(engine, to_base) == before


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@torch.no_grad()
def test_torchs_private_operators_still_compute_a_linear_layer(tiny_model, precision):
    model = load_causal_model(tiny_model, precision)
    model.lm_head.bias = torch.nn.Parameter(torch.randn(model.config.vocab_size, dtype=model.dtype))
    # A batch shrinks as replies end, so a weight must serve other numbers of rows than it was laid out for.
    inputs = torch.randn(2, 3, model.config.hidden_size, dtype=model.dtype)
    expected = model.lm_head(inputs)
    with laid_out_for_decoding(model, rows=32):
        torch.testing.assert_close(model.lm_head(inputs), expected)


def test_an_adapter_with_wrong_keys_is_refused(tiny_model, adapter, tmp_path):
    path = shutil.copytree(adapter, tmp_path / "broken") / "adapter_model.safetensors"
    save_file({f"module.{key}": value.clone() for key, value in load_file(path).items()}, path)
    with pytest.raises(InputError, match="does not fit this model"):
        ask(
            loaded(tiny_model, SETTINGS),
            requests_to(Arm("arm", tiny_model, SETTINGS, adapter_source=path.parent)),
        )
