"""Settings of TRL and PEFT are honoured from the first step to the saved adapter, or refused with the reason."""

import json

import pytest

from adapters import distance, record, weights
from resolved import train_here, trainings_of
from selfdx.core.errors import InputError
from selfdx.core.models.loading import load_causal_model
from selfdx.train.passed_on import check_passed_on
from selfdx.train.recipe import Recipe
from selfdx.train.rows import token_rows

HONOURED = {
    "dropout": "peft: {lora_dropout: 0.1, use_rslora: true}, trl: {neftune_noise_alpha: 5}",
    "dora": "peft: {use_dora: true, rank_pattern: {q_proj: 2}, alpha_pattern: {v_proj: 64}}",
    "layers": "peft: {init_lora_weights: gaussian, layers_to_transform: [1], modules_to_save: [norm, lm_head]}",
    "orthogonal": "peft: {init_lora_weights: orthogonal, trainable_token_indices: [1, 2]}",
    "adafactor": "trl: {optim: adafactor, lr_scheduler_type: cosine, warmup_steps: 1, weight_decay: 0.1}",
    "sgd": "trl: {optim: sgd, optim_args: 'momentum=0.9', eval_on_start: true}",
    "8 bits": "trl: {optim: adamw_8bit}, rank: 32",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HONOURED)
def test_a_setting_survives_a_crash_and_the_saved_adapter_is_the_trained_one(config, monkeypatch, capfd, name):
    import torch
    from peft import PeftModel

    from selfdx.train import checkpoint

    arms = f"arms=[{{name: sft, train: {{steps: 3, {HONOURED[name]}}}}}]"
    (unbroken,) = train_here(config(arms))

    def crash_in_step_two(self, args, state, control, **_):
        if state.global_step == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as crashing, pytest.raises(KeyboardInterrupt):
        crashing.setattr(checkpoint, "TIME_SHARE", 1e9)
        crashing.setattr(checkpoint.Checkpoints, "on_step_end", crash_in_step_two)
        train_here(config(arms, out="resumed"))
    (resumed,) = train_here(config(arms, out="resumed"))
    assert "going on from step 1." in capfd.readouterr().err
    assert distance(resumed.folder, unbroken.folder) == 0
    assert record(resumed.folder)["losses"] == record(unbroken.folder)["losses"]

    model = PeftModel.from_pretrained(load_causal_model(resumed.model, "float32"), resumed.folder)
    rows = [{key: torch.tensor([ids]) for key, ids in row.items()} for row in token_rows(resumed, "validation")]
    loss = sum(model(**row).loss.item() for row in rows) / len(rows)
    assert loss == pytest.approx(record(resumed.folder)["validation_loss"], abs=1e-5)
    assert sum(tensor.numel() for tensor in weights(resumed.folder).values()) == resumed.planned.trainable_parameters
    assert resumed.recipe.peft.items() <= json.loads((resumed.folder / "adapter_config.json").read_text()).items()


@pytest.mark.slow
def test_another_initialisation_is_pefts_own_and_a_later_arm_starts_from_all_of_the_adapter(config):
    peft = "train.peft={init_lora_weights: gaussian, use_dora: true}"
    later = "{name: later, train: {start: sft, learning_rate: 1.0e-9, seeds: [0]}}"
    first, second, later = train_here(config(peft, f"arms=[{{name: sft, train: {{seeds: [0, 1]}}}}, {later}]"))
    down = next(tensor for key, tensor in weights(first.folder).items() if "lora_A" in key)
    assert float(down.std()) == pytest.approx(1 / first.recipe.rank, rel=0.2)
    assert distance(first.folder, second.folder) > 0.1
    assert distance(first.folder, later.folder) < 1e-6


@pytest.mark.parametrize(
    ("section", "settings", "words"),
    [
        ("trl", {"packing": True}, "trl.packing is not passed on: the kit tokenises"),
        ("trl", {"num_train_epochs": 2}, "set train.steps instead"),
        ("trl", {"hub_token": "${HF_TOKEN}"}, "the kit uploads nothing"),
        ("trl", {"optim": "galore_adamw"}, "cannot hold the state of this optimiser"),
        ("trl", {"optim": "adafactor"}, "under FSDP2 it must be one of adamw_torch"),
        ("trl", {"lr_scheduler_type": "reduce_lr_on_plateau"}, "follows the validation loss"),
        ("peft", {"r": 4}, "set train.rank instead"),
        ("peft", {"init_lora_weights": "OLoRA"}, "it changes the base model"),
        ("peft", {"bias": "all"}, "it changes the base model"),
    ],
)
def test_what_the_kit_owns_is_refused_with_the_reason(section, settings, words):
    with pytest.raises(InputError, match=words):
        check_passed_on(Recipe(**{section: settings}), is_sharded=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("{trl: {weight_decai: 0.1}}", "Did you mean 'weight_decay'"),
        ("{trl: {beta: 0.2}}", "SFTConfig has no such setting"),
        ("{trl: {lr_scheduler_type: bumpy}}", "train.trl: bumpy"),
        ("{trl: {lr_scheduler_type: cosine_with_min_lr}}", "train.trl: .*min_lr"),
        ("{trl: {adam_beta1: 2}}", "train.trl: Invalid beta"),
        ("{trl: {loss_type: hinge}}", "nll or dft"),
        ("{method: dpo, trl: {loss_type: bumpy}}", "bumpy"),
        ("{peft: {use_dorra: true}}", "Did you mean 'use_dora'"),
        ("{peft: {init_lora_weights: bumpy}}", "train.peft: Unknown initialization"),
        ("{method: dpo, peft: {lora_dropout: 0.1}}", "DPO turns dropout off"),
    ],
)
def test_a_wrong_setting_is_refused_before_the_model_is_loaded(config, monkeypatch, settings, words):
    monkeypatch.setattr("selfdx.train.model.load_model", None)
    with pytest.raises(InputError, match=words):
        train_here(config(f"arms.sft.train={settings}"))


@pytest.mark.slow
@pytest.mark.parametrize("train", ["{trl: {neftune_noise_alpha: 5}}", "{method: dpo, trl: {loss_type: [ipo, sft]}}"])
def test_a_loss_that_depends_on_the_length_of_a_pass_takes_one_row_at_a_time(config, train):
    assert trainings_of(config(f"arms.sft.train={train}"))[0].planned.micro_batch == 1


@pytest.mark.slow
@pytest.mark.parametrize(("trl", "is_applied"), [("{}", True), ("{use_liger_kernel: false}", False)])
def test_liger_is_applied_on_cuda_with_the_methods_own_loss(config, monkeypatch, trl, is_applied):
    from selfdx.train import model

    (training,) = trainings_of(config(f"train.trl={trl}"))
    base, applied = load_causal_model(training.model, "float32"), []
    monkeypatch.setattr(model, "apply_liger_kernel", lambda _, kernels: applied.append(kernels))
    monkeypatch.setattr(model, "is_liger_kernel_available", lambda: True)
    monkeypatch.setattr(model, "best_device", lambda: "cuda")
    model.add_adapter(base, training)
    assert applied == [{"cross_entropy": False, "fused_linear_cross_entropy": False}] * is_applied
