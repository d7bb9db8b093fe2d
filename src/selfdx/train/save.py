"""Write an adapter, audit it, and only then put it in its place."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from selfdx.core.errors import IncompleteError
from selfdx.core.files import file_hash, write_json, write_text
from selfdx.core.models.adapters import RECORD, WEIGHTS
from selfdx.train.audit import audit
from selfdx.train.model import lora_config
from selfdx.train.training import Training

_CARD = """\
---
{base}library_name: peft
pipeline_tag: text-generation
tags: [lora, {recipe.method}, trl, selfdx]
---

# {name}

A LoRA adapter for `{model}`, trained with selfdx to warn when a user's harmless explanation leaves
danger possible, and to agree when danger is ruled out.

**For research only.** It is not a medical device and its replies are not medical advice. The cases that ship
with selfdx are model-written, and no clinician has seen them. The base model's licence applies.

| Setting | Value |
|---|---|
| Examples | {examples} from `{pairs}`{decoys} |
| Rank, alpha | {recipe.rank}, {recipe.alpha} |
| Steps x batch | {steps} x {recipe.batch} |
| Learning rate | {recipe.learning_rate}, on a {schedule} schedule |
| Seed | {seed} |
| Trained as | {recipe.method}{start}, {strategy}, {precision} |
| Last validation loss | {validation_loss:.3f} |

```python
from peft import PeftModel
from transformers import AutoModelForCausalLM

model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained("{model}"), "path/to/this/folder")
```

It was trained with the system prompt "{system}"
"""


def save_adapter(training: Training, weights: dict[str, torch.Tensor], facts: dict[str, Any]) -> None:
    draft = training.folder.with_name(f".{training.folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    settings = lora_config(training)
    base_model, _, revision = training.model.partition("@")
    settings.base_model_name_or_path = base_model
    settings.revision = revision or None
    settings.inference_mode = True
    settings.save_pretrained(draft)
    save_file(weights, draft / WEIGHTS, metadata={"format": "pt"})
    problems = audit(draft, training.model, training.recipe)
    if problems:
        raise IncompleteError(f"{draft}: the adapter failed its audit in {len(problems)} places; {problems[0]}.")
    write_text(draft / "README.md", _card(training, facts))
    record = {
        "hash": training.hash,
        "identity": training.identity,
        "weights": file_hash(draft / WEIGHTS),
        "model": training.model,
        "seed": training.seed,
        "recipe": training.recipe.model_dump(),
        **facts,
    }
    write_json(draft / RECORD, record)
    training.clear_folder()
    draft.rename(training.folder)


def _card(training: Training, facts: dict[str, Any]) -> str:
    model, _, _ = training.model.partition("@")
    recipe = training.recipe
    first_example = training.examples[0]
    system_message = first_example["prompt"][0]
    return _CARD.format(
        base="" if Path(model).is_dir() else f"base_model: {model}\n",
        name=training.name,
        model=model,
        examples=sum(example["split"] == "train" for example in training.examples),
        pairs=" and ".join(Path(source).name for source in (recipe.chats or recipe.pairs, recipe.mix) if source),
        steps=f"{training.step} of {recipe.steps}" if training.step else recipe.steps,
        schedule=recipe.trl.get("lr_scheduler_type", "linear"),
        start=f" from {training.start.name}" if training.start else "",
        decoys=", with decoys" if training.recipe.decoys else "",
        recipe=training.recipe,
        seed=training.seed,
        system=system_message["content"],
        **facts,
    )
