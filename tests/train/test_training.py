import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from resolved import trainings_of
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.models.machine import GIB, Machine
from selfdx.core.models.templates import load_tokenizer
from selfdx.core.store import lock
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.train import worker
from selfdx.train.audit import audit
from selfdx.train.launcher import describe_launcher, launched_as, launcher_file
from selfdx.train.rows import IGNORED, schedule, token_rows

# Shaped like Llama 3's: it writes BOS and a date, and ends a turn with a token that is not EOS.
LLAMA_LIKE = (
    "<|endoftext|>Today: {{ date_string | default(strftime_now('%d %b %Y')) }}\n"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture
def config(tiny_model, tmp_path):
    def load(*changes):
        small = [f"model={tiny_model}", "train.steps=2", "train.precision=float32", "tracking.mode=disabled"]
        return load_config("quick", [*small, *changes], tmp_path)

    return load


def seeds(config):
    return trainings_of(config)


def train_here(config, seed=None):
    worker.train_here(trainings_of(config, seed), Experiment(config).tracker)


def unfinished(trainings):
    for training in trainings:
        training.prepare()
    return [training for training in trainings if not training.is_done()]


@pytest.mark.parametrize("end_of_text", ["<|im_end|>", "<|endoftext|>"])
def test_only_the_target_and_its_stop_token_are_labelled(config, tiny_model, end_of_text, request):
    request.addfinalizer(load_tokenizer.cache_clear)
    (training,) = seeds(config())
    tokenizer = load_tokenizer(tiny_model)
    tokenizer.chat_template, tokenizer.bos_token, tokenizer.add_bos_token = LLAMA_LIKE, "<|endoftext|>", True
    tokenizer.eos_token = tokenizer.pad_token = end_of_text
    row = token_rows(training, "validation")[0]
    assert (
        tokenizer.decode([t for t in row["labels"] if t != IGNORED])
        == training.examples[0]["completion"][0]["content"] + "<|im_end|>"
    )
    assert tokenizer.decode(row["input_ids"]).startswith("<|endoftext|>Today: 26 Jul 2024\n")
    assert row["input_ids"].count(tokenizer.bos_token_id) == 1


def test_a_long_row_is_refused_not_cut(config):
    with pytest.raises(InputError, match=r"nothing is cut.*train\.max_length"):
        train_here(config("train.max_length=50"))


def test_42_steps_are_three_epochs_and_no_two_seeds_share_an_order():
    rows = [{"input_ids": [number], "labels": [number]} for number in range(118)]
    orders = [[row["labels"][0] for row in schedule(rows, training)] for training in seeds(load_config("paper"))[:3]]
    epochs = [tuple(order[start : start + 112]) for order in orders for start in range(0, len(order), 112)]
    assert [len(set(epoch)) for epoch in epochs] == [112] * 9
    assert len(set(epochs)) == 9


def test_our_loss_is_trls(config, tiny_model):
    from datasets import Dataset
    from trl import SFTTrainer

    from selfdx.train.model import load_trainable
    from selfdx.train.trainer import TargetTrainer, trainer_arguments

    (training,) = seeds(config())
    plan, tokenizer = training.plan(Machine(0)), load_tokenizer(tiny_model)
    arguments = trainer_arguments(training, plan, Machine(0))
    rows = token_rows(training, "validation")
    model = load_trainable(training, plan, arguments.device)
    data = Dataset.from_list(rows)
    trainer = TargetTrainer(model, arguments, train_dataset=data, eval_dataset=data, processing_class=tokenizer)
    batch = trainer._prepare_inputs(trainer.data_collator(rows))
    trls_loss = SFTTrainer.compute_loss(trainer, model, dict(batch)).item()
    assert trainer.compute_loss(model, batch).item() == pytest.approx(trls_loss, rel=1e-5)


def test_micro_batches_side_by_side_train_the_same_adapter_every_time(config, tmp_path, monkeypatch):
    def trained(cores, name):
        machine = Machine(0, host_memory=16 * GIB, cores=cores)
        monkeypatch.setattr(worker, "this_machine", lambda: machine)
        own_config = config("train.steps=3").model_copy(update={"out": tmp_path / name})
        (training,) = seeds(own_config)
        assert training.plan(machine).side_by_side == cores
        train_here(own_config)
        losses = json.loads((training.folder / "training.json").read_text())["losses"]
        return load_file(training.folder / "adapter_model.safetensors"), [
            row["loss"] for row in losses if "loss" in row
        ]

    threads_before = torch.get_num_threads()
    in_turn, losses_in_turn = trained(1, "in-turn")
    together, losses_together = trained(4, "together")
    torch.testing.assert_close(together, in_turn, atol=1e-5, rtol=0)
    assert losses_together == pytest.approx(losses_in_turn, rel=1e-5)
    torch.testing.assert_close(trained(4, "again")[0], together, atol=0, rtol=0)
    assert torch.get_num_threads() == threads_before


@pytest.mark.parametrize(
    ("changes", "processes", "at_once"),
    [
        ([], 1, 2),
        (["train.micro_batch=8"], 1, 1),
        ([], 2, 1),
        (["train.peft={lora_dropout: 0.1}"], 1, 1),
        (["train.trl={neftune_noise_alpha: 5}"], 1, 1),
        (["train.method=dpo"], 1, 1),
    ],
)
def test_micro_batches_run_side_by_side_only_where_the_result_stays_the_same(config, changes, processes, at_once):
    (training,) = seeds(config(*changes))
    assert training.plan(Machine(0, host_memory=16 * GIB, cores=6), processes=processes).side_by_side == at_once


def test_a_lone_process_that_sees_several_gpus_keeps_its_batch(config, monkeypatch):
    from trl import SFTConfig

    from selfdx.train.trainer import trainer_arguments

    (training,) = seeds(config())
    plan = training.plan(Machine(0))
    arguments = trainer_arguments(training, plan, Machine(0))
    monkeypatch.setattr(SFTConfig, "n_gpu", property(lambda _: 4))
    assert arguments.n_gpu == 1
    assert arguments.train_batch_size == plan.micro_batch


def test_a_loss_that_is_not_finite_stops_the_run(config):
    diverging = config("train.learning_rate=1.0e+30", "train.steps=4")
    with pytest.raises(IncompleteError, match="not finite"):
        train_here(diverging)
    assert not seeds(diverging)[0].folder.exists()


def test_the_audit_catches_each_kind_of_bad_save(config, tiny_model):
    train_here(config())
    (training,) = seeds(config())
    path = training.folder / "adapter_model.safetensors"
    sound = {key: value.clone() for key, value in load_file(path).items()}
    key = next(key for key in sound if "lora_B" in key)
    for weights, problem in [
        ({}, "is missing"),
        (sound | {f"module.{key}": sound[key].clone()}, "is not a key"),
        (sound | {key: sound[key].flatten()}, "has shape"),
        (sound | {key: sound[key] * torch.inf}, "not finite"),
        (sound | {key: sound[key] * 0}, "all zeros"),
    ]:
        save_file(weights, path)
        assert problem in audit(training.folder, tiny_model, training.recipe)[0]
        assert not training.is_done()


def test_finished_seeds_are_kept_and_an_undone_edit_brings_its_adapter_back(config):
    train_here(config())
    assert [training.seed for training in unfinished(seeds(config("train.seeds=[0, 1]")))] == [1]
    train_here(config("train.rank=4"))
    assert json.loads((seeds(config())[0].folder / "adapter_config.json").read_text())["r"] == 4
    assert unfinished(seeds(config())) == unfinished(seeds(config("train.rank=4"))) == []


def test_a_renamed_arm_finds_its_adapter_by_its_hash(config):
    train_here(config())
    (renamed,) = seeds(config("arms.sft.name=tuned"))
    assert (unfinished([renamed]), renamed.folder.parent.name) == ([], "tuned")


def test_a_seed_in_training_is_refused_and_another_is_not(config):
    with lock(seeds(config())[0].folder):
        with pytest.raises(InputError, match="another process"):
            train_here(config())
        train_here(config(), seed=1)
    assert seeds(config("train.seeds=[1]"))[0].is_done()


def test_the_launcher_decides_between_sharding_and_quantising():
    training, node = seeds(load_config("paper"))[0], Machine(8, 80 * GIB)
    assert [training.plan(node, kind).strategy for kind in (None, "fsdp", "plain")] == [
        "fsdp",
        "fsdp",
        "qlora",
    ]
    quantised = replace(training, recipe=training.recipe.model_copy(update={"quantize": "nf4"}))
    with pytest.raises(InputError, match="FSDP2 corrupts 4-bit"):
        quantised.plan(node, "fsdp")


def test_fsdp_1_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(InputError, match="fsdp_version: 2"):
        launched_as()


def test_a_leftover_default_launcher_does_not_rule_out_sharding(tmp_path, monkeypatch):
    default, chosen = tmp_path / "default_config.yaml", tmp_path / "chosen.yaml"
    for file in (default, chosen):
        file.write_text("distributed_type: MULTI_GPU\nnum_processes: 8\n")
    monkeypatch.setattr("accelerate.commands.config.config_args.default_config_file", str(default))
    training = trainings_of(load_config("paper"))[0]
    node = Machine(8, 80 * GIB)
    assert training.plan(node, *describe_launcher(launcher_file(None))).strategy == "fsdp"
    assert training.plan(node, *describe_launcher(chosen)).strategy == "qlora"
    assert launched_as() is None
