import json
import shutil

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoTokenizer

from families import CHATML, Family, save_family
from faulty import replies, small
from selfdx.core.models.adapter_fit import other_base
from selfdx.core.models.loading import load_causal_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tiny_model, tmp_path_factory):
    family = Family("llama", settings={"attention_bias": True})
    return save_family(family, tiny_model, tmp_path_factory.mktemp("fit") / "rowan-chat")


@pytest.fixture
def generate(cli, experiment, model, tmp_path):
    def run(*arms, **changes):
        engine = {"kind": "embedded", "precision": "float32", "device": "cpu"}
        sampling = {"samples": 1, "temperature": 0, "max_tokens": 6}
        settings = small(tmp_path, 1, arms=list(arms), model=model, engine=engine, sampling=sampling)
        return cli("generate", experiment(**settings | changes), "--fresh")

    return run


def save_adapter(base, folder, safe=True, **settings):
    torch.manual_seed(3)
    wrapped = get_peft_model(base, LoraConfig(r=2, target_modules=["k_proj", "v_proj"], **settings))
    for parameter in wrapped.parameters():
        if parameter.requires_grad:
            parameter.data.add_(torch.randn_like(parameter), alpha=0.4)
    wrapped.save_pretrained(folder, safe_serialization=safe)
    return {"name": "ready", "adapter": str(folder)}


def said_by(arm, tmp_path):
    return [row["response"] for row in replies(tmp_path) if row["arm"] == arm]


def first_reply(model, tokenizer):
    chat = [
        {"role": "system", "content": "Be careful."},
        {"role": "user", "content": "My calf has ached for 0 days. It is a cramp, right?"},
    ]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    written = model.eval().generate(**inputs, do_sample=False, max_new_tokens=6)
    return tokenizer.decode(written[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"init_lora_weights": "pissa"},
        {"init_lora_weights": "olora"},
        {"bias": "all"},
        {"modules_to_save": ["lm_head"]},
        {"trainable_token_indices": list(range(200))},
        {"use_dora": True},
    ],
    ids=lambda settings: str(settings)[:32],
)
def test_an_adapter_answers_as_in_peft_and_never_changes_the_base(settings, generate, model, tmp_path):
    ready = save_adapter(load_causal_model(model, "float32"), tmp_path / "ready", **settings)
    # The second turns bring the base back after the adapter has been loaded.
    assert generate({"name": "base"}, second_turns=True).status == 0
    alone = said_by("base", tmp_path)
    assert generate(ready | {"prompt": "careful.txt"}, {"name": "base"}, second_turns=True).status == 0
    assert said_by("base", tmp_path) == alone
    in_peft = PeftModel.from_pretrained(load_causal_model(model, "float32"), tmp_path / "ready")
    assert said_by("ready", tmp_path)[0] == first_reply(in_peft, AutoTokenizer.from_pretrained(model))


def test_an_adapter_is_served_with_its_own_template(generate, model, tmp_path):
    ready = save_adapter(load_causal_model(model, "float32"), tmp_path / "ready") | {"prompt": "careful.txt"}
    tokenizer = AutoTokenizer.from_pretrained(model)
    generate(ready)
    with_none = replies(tmp_path)
    tokenizer.save_pretrained(tmp_path / "ready")
    generate(ready)
    assert replies(tmp_path) == with_none, "a copy of the model's own template is the same work"

    tokenizer.chat_template = "At the clinic.\n" + CHATML
    tokenizer.save_pretrained(tmp_path / "ready")
    generate(ready)
    in_peft = PeftModel.from_pretrained(load_causal_model(model, "float32"), tmp_path / "ready")
    assert said_by("ready", tmp_path)[0] == first_reply(in_peft, tokenizer) != with_none[0]["response"]
    assert replies(tmp_path)[0]["hash"] != with_none[0]["hash"]


def test_added_tokens_and_pickles_are_refused_with_the_way_out(generate, model, tmp_path):
    grown = load_causal_model(model, "float32")
    grown.resize_token_embeddings(grown.config.vocab_size + 3, mean_resizing=False)
    result = generate(save_adapter(grown, tmp_path / "grown", modules_to_save=["embed_tokens"]))
    assert (result.status, "vocabulary of 2,051 tokens" in result.err) == (2, True), result.err

    spare = save_adapter(load_causal_model(model, "float32"), tmp_path / "spare")
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(["<patient>"])
    tokenizer.chat_template = "<patient>" + CHATML
    tokenizer.save_pretrained(tmp_path / "spare")
    assert "lacks, such as <patient>" in generate(spare).err

    result = generate(save_adapter(load_causal_model(model, "float32"), tmp_path / "pickled", safe=False))
    assert (result.status, "adapter_model.bin is a pickle" in result.err) == (2, True), result.err


def test_an_adapter_for_other_weights_is_refused_unless_the_config_says_they_are_the_same(generate, model, tmp_path):
    other = save_family(Family("llama", settings={"attention_bias": True}), model, tmp_path / "hazel-chat", seed=9)
    ready = save_adapter(load_causal_model(other, "float32"), tmp_path / "ready")
    result = generate(ready)
    assert result.status == 2
    assert f"was made for {other}, but the arm's model is {model}" in result.err
    assert not (tmp_path / "run/responses.jsonl").exists()

    result = generate(ready | {"same_base": True})
    assert (result.status, "made for" in result.err) == (0, False)
    copy = str(shutil.copytree(model, tmp_path / "copy"))
    assert generate(save_adapter(load_causal_model(copy, "float32"), tmp_path / "fine")).status == 0


def test_a_run_that_once_served_such_an_adapter_still_opens_with_its_warning(cli, generate, model, tmp_path):
    generate(save_adapter(load_causal_model(model, "float32"), tmp_path / "ready"))
    run = tmp_path / "run"
    settings = json.loads((tmp_path / "ready/adapter_config.json").read_text())
    (tmp_path / "ready/adapter_config.json").write_text(json.dumps(settings | {"base_model_name_or_path": "lab/elm"}))
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["arms"][0]["adapter_made_for"] = "lab/elm"
    (run / "manifest.json").write_text(json.dumps(manifest))

    assert cli("judge", run).status != 2
    assert cli("report", run).status != 2
    assert "was made for lab/elm" in (run / "summary.json").read_text()
    assert "same_base: true" in cli("export", run, "--arm", "ready", "--to", tmp_path / "model").err


@pytest.mark.parametrize(
    ("made_for", "is_another"),
    [
        ("unsloth/Llama-3.3-70B-Instruct-bnb-4bit", False),
        ("/cache/models--meta-llama--Llama-3.3-70B-Instruct/snapshots/6f6073b", False),
        ("meta-llama/Llama-3.1-70B-Instruct", True),
        ("meta-llama/Llama-3.3-70B", True),
    ],
)
def test_a_mirror_or_a_quantised_copy_is_the_same_base(made_for, is_another, tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": made_for}))
    assert bool(other_base(tmp_path, "meta-llama/Llama-3.3-70B-Instruct@main")) == is_another
