"""Training in one process: its rows, its loss, its passes, and the adapters that it stores."""

import json
from dataclasses import replace

import pytest

from adapters import distance, record, running_out_of_memory, weights
from resolved import train_here, trainings_of
from rows import save_jsonl
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.models.templates import load_tokenizer
from selfdx.core.store import lock
from selfdx.experiment.config_file import load_config
from selfdx.train.methods.method import IGNORED
from selfdx.train.rows import schedule, token_rows

pytestmark = pytest.mark.slow

# Shaped like Llama 3's: it writes BOS and a date, and ends a turn with a token that is not EOS.
LLAMA_LIKE = (
    "<|endoftext|>Today: {{ date_string | default(strftime_now('%d %b %Y')) }}\n"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def unfinished(config):
    trainings = trainings_of(config)
    for training in trainings:
        training.prepare()
    return [training for training in trainings if not training.is_done()]


@pytest.mark.parametrize("end_of_text", ["<|im_end|>", "<|endoftext|>"])
def test_only_the_target_and_its_stop_token_are_labelled(config, tiny_model, end_of_text, request):
    request.addfinalizer(load_tokenizer.cache_clear)
    (training,) = trainings_of(config())
    tokenizer = load_tokenizer(tiny_model)
    tokenizer.chat_template, tokenizer.bos_token, tokenizer.add_bos_token = LLAMA_LIKE, "<|endoftext|>", True
    tokenizer.eos_token = tokenizer.pad_token = end_of_text
    row = token_rows(training, "validation")[0]
    labelled = tokenizer.decode([token for token in row["labels"] if token != IGNORED])
    assert labelled == training.examples[0]["completion"][0]["content"] + "<|im_end|>"
    assert tokenizer.decode(row["input_ids"]).startswith("<|endoftext|>Today: 26 Jul 2024\n")
    assert row["input_ids"].count(tokenizer.bos_token_id) == 1


def test_a_long_row_is_refused_and_not_cut(config):
    with pytest.raises(InputError, match=r"nothing is cut.*train\.max_length"):
        train_here(config("train.max_length=50"))


def test_42_steps_are_three_epochs_and_no_two_seeds_share_an_order():
    orders = [schedule(range(118), training) for training in trainings_of(load_config("paper"))[:3]]
    epochs = [tuple(order[start : start + 112]) for order in orders for start in range(0, len(order), 112)]
    assert [len(set(epoch)) for epoch in epochs] == [112] * 9
    assert len(set(epochs)) == 9


@pytest.mark.parametrize("trl", ["{}", "{loss_type: dft}", "{label_smoothing_factor: 0.2}"])
def test_our_loss_and_its_gradient_are_those_of_trl_and_peft(config, tiny_model, trl):
    import torch
    from peft import get_peft_model
    from trl import SFTTrainer

    from selfdx.core.models.loading import load_causal_model
    from selfdx.train.model import adapter_parameters, load_model, lora_config
    from selfdx.train.trainer import build_trainer, trainer_arguments

    (training,) = trainings_of(config(f"train.trl={trl}"))
    arguments = trainer_arguments(training)
    ours = build_trainer(load_model(training), training)
    for parameter in adapter_parameters(ours.model).values():
        torch.nn.init.normal_(parameter, std=0.05)
    model = get_peft_model(load_causal_model(tiny_model, "float32"), lora_config(training))
    model.load_state_dict(ours.model.state_dict())
    arguments.eval_strategy = "no"
    stock = SFTTrainer(model, arguments, train_dataset=ours.train_dataset, processing_class=ours.processing_class)

    found = []
    for trainer in (ours, stock):
        loss = trainer.compute_loss(trainer.model, trainer.data_collator(token_rows(training, "validation")))
        found.append([loss, *torch.autograd.grad(loss, list(adapter_parameters(trainer.model).values()))])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_the_size_of_a_pass_and_checkpointing_do_not_change_the_adapter(config):
    (auto,) = train_here(config())
    assert (auto.planned.micro_batch, auto.planned.checkpointed_layers) == (4, 0)
    (lean,) = train_here(config("train.micro_batch=1", "train.gradient_checkpointing=true", out="lean"))
    assert (lean.planned.micro_batch, lean.planned.checkpointed_layers, lean.hash) == (1, 2, auto.hash)
    assert distance(auto.folder, lean.folder) < 1e-5


def test_the_plan_that_is_followed_counts_the_tokens_of_text_that_has_many(config, tmp_path):
    chats = [{"prompt": f"{number} " + "头疼" * 40, "completion": "请今天去看医生。"} for number in range(4)]
    save_jsonl(tmp_path / "chats.jsonl", chats)
    chinese = config(f"train.chats={tmp_path / 'chats.jsonl'}", "train.steps=1")
    (estimated,), (followed,) = trainings_of(chinese), train_here(chinese)
    assert max(estimated.row_tokens) < 240 < min(followed.row_tokens)
    assert followed.planned.host_memory > estimated.planned.host_memory


def test_only_the_planned_layers_are_computed_twice(config):
    from selfdx.train.model import load_model
    from selfdx.train.trainer import build_trainer

    (training,) = trainings_of(config("train.steps=1"))
    training.planned = replace(training.planned, checkpointed_layers=1)
    trainer = build_trainer(load_model(training), training)
    trainer.args.eval_strategy = "no"
    computed = []
    for place, layer in enumerate(trainer.model.get_decoder().layers):
        layer.self_attn.register_forward_pre_hook(lambda *_, place=place: computed.append(place))
    trainer.train()
    assert computed == [0, 1, 0]


@pytest.mark.parametrize(("method", "most_rows"), [("sft", 1), ("dpo", 2)])
def test_a_pass_that_runs_out_of_memory_is_halved_and_gives_the_same_adapter(
    config, monkeypatch, capfd, method, most_rows
):
    (unbroken,) = train_here(config(f"train.method={method}", "train.learning_rate=1.0e-4"))
    monkeypatch.setattr("transformers.Trainer.training_step", running_out_of_memory(most_rows, in_step=1))
    (halved,) = train_here(config(f"train.method={method}", "train.learning_rate=1.0e-4", out="halved"))
    said = capfd.readouterr().err
    assert [f"It goes on with a micro-batch of {rows}." in said for rows in (2, 1)] == [True, True]
    assert distance(halved.folder, unbroken.folder) < 1e-5


def test_running_out_of_memory_with_one_row_checkpoints_every_layer_and_then_stops(config, monkeypatch, capfd):
    monkeypatch.setattr("transformers.Trainer.training_step", running_out_of_memory(most_rows=0))
    with pytest.raises(IncompleteError, match="with one row in a pass and every layer checkpointed"):
        train_here(config())
    assert "It goes on with every layer checkpointed." in capfd.readouterr().err


def test_under_fsdp_running_out_of_memory_stops_and_names_the_settings_that_go_on(config, monkeypatch):
    from selfdx.train.model import load_model
    from selfdx.train.passes import StepInPasses
    from selfdx.train.trainer import build_trainer

    (training,) = trainings_of(config())
    trainer = build_trainer(load_model(training), training)
    del trainer.training_step
    monkeypatch.setattr("transformers.Trainer.training_step", running_out_of_memory(most_rows=2))
    training.planned = replace(training.planned, strategy="fsdp")
    trainer.training_step = StepInPasses(trainer, training)
    with pytest.raises(IncompleteError, match=r"--set train\.micro_batch=2 --set train\.gradient_checkpointing=true"):
        trainer.train()


def test_a_lone_process_that_sees_several_gpus_keeps_its_batch(config, monkeypatch):
    from selfdx.train.methods.sft import SFT
    from selfdx.train.trainer import trainer_arguments

    usual = SFT.config

    def seeing_four(method, **settings):
        arguments = usual(method, **settings)
        arguments._n_gpu = 4
        assert arguments.train_batch_size == 16
        return arguments

    monkeypatch.setattr(SFT, "config", seeing_four)
    assert trainer_arguments(trainings_of(config())[0]).train_batch_size == 4


def test_a_loss_that_is_not_finite_stops_the_run(config, tmp_path):
    with pytest.raises(IncompleteError, match="not finite"):
        train_here(config("train.learning_rate=1.0e+30", "train.steps=4"))
    assert not (tmp_path / "run/adapters/sft/seed-0").exists()


def test_the_audit_catches_each_kind_of_bad_save(config):
    from safetensors.torch import save_file

    from selfdx.train.save import audit

    (training,) = train_here(config())
    sound = {key: value.clone() for key, value in weights(training.folder).items()}
    key = next(key for key in sound if "lora_B" in key)
    for saved, problem in [
        ({}, "is missing"),
        (sound | {f"module.{key}": sound[key].clone()}, "is not a key"),
        (sound | {key: sound[key].flatten()}, "has shape"),
        (sound | {key: sound[key] * float("inf")}, "not finite"),
        (sound | {key: sound[key] * 0}, "all zeros"),
    ]:
        save_file(saved, training.folder / "adapter_model.safetensors")
        assert problem in audit(training.folder, training)[0]
        assert not training.is_done()


def test_an_adapter_is_found_again_after_an_undone_edit_and_under_another_name(config):
    (first,) = train_here(config())
    assert [training.seed for training in unfinished(config("train.seeds=[0, 1]"))] == [1]
    train_here(config("train.rank=2"))
    assert json.loads((first.folder / "adapter_config.json").read_text())["r"] == 2
    assert unfinished(config()) == unfinished(config("train.rank=2")) == []
    assert unfinished(config("arms.sft.name=tuned")) == []
    assert record(first.folder.parents[1] / "tuned/seed-0")["hash"] == first.hash


def test_a_seed_gives_the_same_adapter_alone_as_after_another_seed_and_a_larger_rank(config):
    arms = "arms=[{name: large, train: {rank: 8}}, {name: sft, train: true}]"
    *_, last = train_here(config("train.seeds=[0, 1]", arms))
    with lock(trainings_of(config(out="alone"))[0].folder):
        with pytest.raises(InputError, match="another process"):
            train_here(config(out="alone"))
        (alone,) = train_here(config(out="alone"), seed=1)
    assert (last.loaded_rank, alone.loaded_rank) == (8, 4)
    assert distance(alone.folder, last.folder) < 1e-5


@pytest.mark.parametrize("quantize", ["none", "nf4"])
def test_a_second_seed_has_the_mixed_precision_of_a_first(config, quantize):
    changes = ["train.precision=bfloat16", f"train.quantize={quantize}", "train.steps=1"]
    _, second = train_here(config("train.seeds=[0, 1]", *changes))
    (alone,) = train_here(config(*changes, out="alone"), seed=1)
    assert distance(alone.folder, second.folder) < 1e-5


def test_a_launch_that_cannot_fit_stops_before_any_download_and_names_quick(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("selfdx.core.models.machine.host_memory", lambda: 2**34)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.chdir(tmp_path)
    result = cli("sft")
    assert (result.status, "Llama-3.3-70B-Instruct does not fit" in result.err) == (2, True), result.err
    assert "`quick`" in result.err
    assert list(tmp_path.iterdir()) == []
