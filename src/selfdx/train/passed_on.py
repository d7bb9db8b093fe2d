"""Further settings for TRL and PEFT, checked by name before anything is loaded."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from typing import Any

from selfdx.core.errors import refuse_if
from selfdx.core.records import nearest
from selfdx.train.recipe import Recipe

# The libraries have many more. The others would be ignored, or would break the fixed batches, resuming or the audit.
OPTIMISATION = (
    "weight_decay",
    "adam_beta1",
    "adam_beta2",
    "adam_epsilon",
    "max_grad_norm",
    "lr_scheduler_type",
    "lr_scheduler_kwargs",
    "warmup_steps",
    "neftune_noise_alpha",
)
PREFERENCES = (
    "beta",
    "loss_type",
    "loss_weights",
    "label_smoothing",
    "ld_alpha",
    "f_divergence_type",
    "f_alpha_divergence_coef",
    "use_weighting",
    "discopop_tau",
)
ADAPTER = ("lora_dropout", "use_rslora")


def check_passed_on(recipe: Recipe) -> None:
    if not (recipe.trl or recipe.peft):
        return
    from peft import LoraConfig
    from trl import DPOConfig, SFTConfig

    is_dpo = recipe.method == "dpo"
    taken = OPTIMISATION + PREFERENCES if is_dpo else OPTIMISATION
    problems = list(_problems("trl", recipe.trl, DPOConfig if is_dpo else SFTConfig, taken))
    problems += _problems("peft", recipe.peft, LoraConfig, ADAPTER)
    if recipe.peft.get("lora_dropout") and is_dpo:
        problems.append("peft.lora_dropout: DPO trains with no dropout")
    refuse_if(problems, "train")


def _problems(section: str, given: Mapping[str, Any], library: Any, taken: Collection[str]) -> Iterator[str]:
    known = [field.name for field in fields(library)]
    for name in given:
        if name not in known:
            yield f"{section}.{name}: {library.__name__} has no such setting. {nearest(name, list(taken))}"
        elif name not in taken:
            yield f"{section}.{name}: the kit decides this, or cannot honour it. It passes on {', '.join(taken)}."
