"""`train.trl` and `train.peft` pass on any setting of those libraries, except the ones that are listed here."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from selfdx.core.errors import refuse_if
from selfdx.core.secrets import VARIABLE
from selfdx.train.recipe import Recipe

# Each reason, with the settings that it rules out. A setting with `=` is refused only with that value.
REFUSED_FOR_TRL = {
    "set train.steps instead": "max_steps num_train_epochs",
    "set train.learning_rate instead": "learning_rate",
    "set train.seeds instead": "seed data_seed",
    "set train.precision instead": "bf16* fp16*",
    "set train.gradient_checkpointing instead": "gradient_checkpointing*",
    "set train.max_length instead": "max_length truncation_mode",
    "set train.batch or train.micro_batch instead, which keep a step the same on any number of GPUs": (
        "per_device_* gradient_accumulation_steps auto_find_batch_size average_tokens_across_devices"
    ),
    "the kit tokenises the rows as they will be served, orders them, and removes the padding": (
        "*packing* padding_free pad_* eos_token chat_template_path *_only_loss dataset_* shuffle_dataset label_names "
        "train_sampling_strategy dataloader_drop_last dataloader_in_order length_column_name remove_unused_columns"
    ),
    "the kit loads the model as it will be served": "model_init_kwargs trust_remote_code use_cache use_cpu",
    "the launcher and the memory plan decide how the processes work together": (
        "fsdp* ddp_* deepspeed parallelism_config accelerator_config local_rank"
    ),
    "the kit checkpoints and saves the adapter. To keep earlier steps, set the arm's `checkpoints`": (
        "output_dir save_* *_checkpoint ignore_data_skip load_best_model_at_end metric_for_best_model greater_is_better"
    ),
    "the kit uploads nothing. Use `selfdx export`, and upload its folder": "push_to_hub hub_*",
    "the kit records the loss of every step, and `tracking` says where it is logged": (
        "logging_* eval_strategy report_to run_name project trackio_* disable_tqdm"
    ),
    "every pass has a new shape, so the model would be compiled again and again": "torch_compile*",
    "that loss depends on which rows share a pass, and a mixture's routers are not trained": "router_aux_loss_coef",
    "the reference is a frozen copy of the adapter, run in each pass": "precompute_ref_* sync_ref_model ref_model_*",
    "a checkpoint cannot hold the state of this optimiser": (
        "optim=galore* optim=apollo* optim=*lomo optim=schedule_free* optim=grokadamw optim=adamw_torch_?bit "
        "optim_target_modules"
    ),
    "a checkpoint cannot hold the state of a schedule that follows the validation loss": (
        "lr_scheduler_type=reduce_lr_on_plateau lr_scheduler_type=greedy"
    ),
}
REFUSED_FOR_PEFT = {
    "set train.rank instead": "r",
    "set train.alpha instead": "lora_alpha",
    "set train.modules instead": "target_modules",
    "the kit writes it when it saves the adapter": (
        "task_type peft_type peft_version auto_mapping base_model_name_or_path revision inference_mode"
    ),
    "it changes the base model, and every arm is served on the unchanged base": (
        "bias=all bias=lora_only layer_replication loftq_config corda_config astra_config lora_ga_config kasa_config "
        "init_lora_weights=pissa* init_lora_weights=olora init_lora_weights=loftq init_lora_weights=corda "
        "init_lora_weights=astra init_lora_weights=lora_ga"
    ),
    "it needs a pass over data before training, which the kit does not make": "eva_config init_lora_weights=eva",
    "a checkpoint cannot hold the state that it keeps beside the adapter": "velora_config monteclora_config",
    "it needs padded rows, and the kit removes the padding": "alora_invocation_tokens",
    "it is for a kind of model or adapter that the kit does not train": (
        "megatron_* use_qalora qalora_group_size arrow_config use_bdlora runtime_config"
    ),
}
# These optimisers update each number on its own, so they also work on a shard of a matrix.
OPTIMISERS_FOR_FSDP = ("adamw_torch", "adamw_torch_fused", "sgd", "adagrad", "rmsprop")


def check_passed_on(recipe: Recipe, *, is_sharded: bool = False) -> None:
    """Refuse what the kit must own or cannot honour. The libraries check the rest before the model is loaded."""
    problems = _refused("trl", recipe.trl, REFUSED_FOR_TRL) + _refused("peft", recipe.peft, REFUSED_FOR_PEFT)
    if is_sharded and recipe.trl.get("optim", "adamw_torch") not in OPTIMISERS_FOR_FSDP:
        problems.append(f"trl.optim: under FSDP2 it must be one of {', '.join(OPTIMISERS_FOR_FSDP)}.")
    refuse_if(problems, "train")


def peft_settings(recipe: Recipe) -> dict[str, Any]:
    """Give the settings of PEFT's LoraConfig, except for the layers to adapt."""
    return {"r": recipe.rank, "lora_alpha": recipe.alpha, **recipe.peft}


def _refused(section: str, given: Mapping[str, Any], reasons: Mapping[str, str]) -> list[str]:
    problems = []
    for name, value in given.items():
        if variable := VARIABLE.search(str(value)):
            problems.append(f"{section}.{name}: {variable[0]} is not expanded here. Write the value, or use --set.")
        for reason, patterns in reasons.items():
            for pattern in patterns.split():
                if fnmatchcase(f"{name}={value}".lower() if "=" in pattern else name, pattern):
                    problems.append(f"{section}.{name} is not passed on: {reason}.")
    return list(dict.fromkeys(problems))
