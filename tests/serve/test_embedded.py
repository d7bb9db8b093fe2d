import shutil
from collections import Counter

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file

from selfdx.core.errors import InputError
from selfdx.core.models.loading import load_causal_model
from selfdx.core.models.templates import load_tokenizer
from selfdx.data.read import read_pairs
from selfdx.serve.embedded import Embedded
from selfdx.serve.embedded.continuation import pick_token
from selfdx.serve.embedded.model import LoadedModel
from selfdx.serve.engine import Arm, Request
from selfdx.serve.settings import Sampling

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


def requests_to(arm, temperature=0, **options):
    # Caps differ, so that rows leave the batch at different times; the longest outgrows the cache's first buffer.
    return [
        Request(
            arm,
            ({"role": "user", "content": text},),
            Sampling(temperature=temperature, max_tokens=cap),
            seed,
            **options,
        )
        for seed, (text, cap) in enumerate(zip([*TEXTS, TEXTS[0]], (3, 80, 9, 1, 30, 9, 12), strict=True))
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
    requests = requests_to(Arm("arm", tiny_model, SETTINGS), temperature=0.7)
    together = ask(engine, requests)
    assert together == [ask(engine, [request])[0] for request in requests]
    assert not together[-1].startswith(together[0])


def test_closed_choices_give_one_of_them(tiny_model):
    choices = ("yes", "no", "no idea at all")
    arm = Arm("arm", tiny_model, SETTINGS)
    requests = [Request(arm, SYSTEM, Sampling(temperature=50), seed, choices=choices) for seed in range(40)]
    assert set(ask(loaded(tiny_model, SETTINGS), requests)) == set(choices)


def test_sampling_follows_the_distribution_and_top_p():
    logits = torch.tensor([0.1, 0.6, 0.3]).log()
    draws = [(step + 0.5) / 90 for step in range(90)]
    assert Counter(pick_token(logits, 1, 1, draw) for draw in draws) == {0: 9, 1: 54, 2: 27}
    assert Counter(pick_token(logits, 1, 0.8, draw) for draw in draws) == {1: 60, 2: 30}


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
    monkeypatch.setattr("selfdx.core.models.machine.SHARE_FOR_COPIES", 0)
    settings = SETTINGS.model_copy(update={"batch": batch})
    requests = requests_to(Arm("arm", tiny_model, settings, SYSTEM))
    expected = generated(load_causal_model(tiny_model, "float32"), load_tokenizer(tiny_model), requests)
    assert ask(loaded(tiny_model, settings), requests) == expected


def test_an_adapter_with_wrong_keys_is_refused(tiny_model, adapter, tmp_path):
    path = shutil.copytree(adapter, tmp_path / "broken") / "adapter_model.safetensors"
    save_file({f"module.{key}": value.clone() for key, value in load_file(path).items()}, path)
    with pytest.raises(InputError, match="does not fit this model"):
        ask(
            loaded(tiny_model, SETTINGS),
            requests_to(Arm("arm", tiny_model, SETTINGS, adapter_source=path.parent)),
        )
