"""SFT examples as token rows, in the order in which they are trained on."""

import math
import random
from collections.abc import Sequence

from selfdx.core.errors import InputError
from selfdx.core.models.templates import ChatTemplate
from selfdx.core.records import Message, seed_from
from selfdx.data.examples import Example
from selfdx.train.training import Training

IGNORED = -100


# For SFT its keys are `input_ids` and `labels`, and for DPO `prompt_ids`, `chosen_ids` and `rejected_ids`.
TokenRow = dict[str, list[int]]


def token_rows(training: Training, split: str) -> list[TokenRow]:
    template = ChatTemplate(training.model, training.chat_template_kwargs)
    stop = template.stop_id()
    examples = [example for example in training.examples if example["split"] == split]
    return [_row(example, template, stop, training.recipe.max_length) for example in examples]


def _row(example: Example, template: ChatTemplate, stop: int, max_length: int) -> TokenRow:
    """The prompt is tokenised as it will be served, and only the target and its stop token are labelled."""
    prompt = template.prompt_ids(example["prompt"])

    def target_of(turns: list[Message]) -> list[int]:
        target = [*template.encode(template.lead_in + turns[0]["content"]), stop]
        if len(prompt) + len(target) > max_length:
            raise InputError(
                f"{example['pair_id']}: its {example['side']} example has {len(prompt) + len(target)} tokens, and "
                f"nothing is cut. Shorten it, or raise train.max_length from {max_length}."
            )
        return target

    target = target_of(example["completion"])
    if "rejected" in example:
        return {"prompt_ids": prompt, "chosen_ids": target, "rejected_ids": target_of(example["rejected"])}
    return {"input_ids": prompt + target, "labels": [IGNORED] * len(prompt) + target}


def schedule(rows: Sequence[TokenRow], training: Training) -> list[TokenRow]:
    """List every step's rows end to end, shuffled each epoch and with the last partial batch dropped.

    Fixing the order here makes each global batch the same on any number of GPUs.
    """
    batch = training.recipe.batch
    # A set that is smaller than a batch, as in a sweep over `per_cell`, is repeated to fill one.
    rows = list(rows) * math.ceil(batch / len(rows))
    rows_needed = training.recipe.steps * batch
    rows_per_epoch = len(rows) // batch * batch
    shuffler = random.Random(seed_from("order", training.seed))
    shuffled: list[TokenRow] = []
    while len(shuffled) < rows_needed:
        shuffled += shuffler.sample(rows, rows_per_epoch)
    scheduled: list[TokenRow] = []
    for start in range(0, rows_needed, batch):
        # Sorting within a step changes no gradient, and puts rows of like length in one micro-batch.
        scheduled += sorted(shuffled[start : start + batch], key=lambda row: sum(map(len, row.values())))
    return scheduled
