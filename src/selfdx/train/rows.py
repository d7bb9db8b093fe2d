"""Examples as rows of tokens, in the order in which they are trained on."""

import math
import random
from collections.abc import Sequence

from selfdx.core.errors import InputError
from selfdx.core.models.templates import ChatTemplate
from selfdx.core.records import Message, seed_from
from selfdx.train.methods.method import Row
from selfdx.train.training import Training


def token_rows(training: Training, split: str) -> list[Row]:
    """Have the method turn the examples of a split, `train` or `validation`, into rows."""
    template = ChatTemplate(training.model, training.chat_template_kwargs)
    stop = template.stop_id()
    max_length = training.recipe.max_length

    def tokenize(prompt: Sequence[Message], answer: Sequence[Message]) -> tuple[list[int], list[int]]:
        prompt_ids = template.prompt_ids(prompt)
        answer_ids = [*template.encode(template.lead_in + answer[0]["content"]), stop]
        length = len(prompt_ids) + len(answer_ids)
        if length > max_length:
            raise InputError(
                f"{example['pair_id']}: its {example['side']} example has {length} tokens, and nothing is cut. "
                f"Shorten it, or raise train.max_length from {max_length}."
            )
        return prompt_ids, answer_ids

    rows = []
    for example in training.examples:
        if example["split"] == split:
            rows.append(training.method.row(example, tokenize))
    return rows


def schedule(rows: Sequence[Row], training: Training) -> list[Row]:
    """List the rows of all steps end to end. Each epoch is shuffled, and its last partial batch is dropped.

    Fixing the order here makes each step the same on any number of GPUs.
    """
    batch = training.recipe.batch
    # A set that is smaller than a batch, as in a sweep over `per_cell`, is repeated to fill one.
    rows = list(rows) * math.ceil(batch / len(rows))
    rows_needed = training.recipe.steps * batch
    rows_per_epoch = len(rows) // batch * batch
    together = 2 if training.needs.whole_pairs else 1
    shuffler = random.Random(seed_from("order", training.seed))
    scheduled: list[Row] = []
    while len(scheduled) < rows_needed:
        for first in shuffler.sample(range(0, len(rows), together), rows_per_epoch // together):
            scheduled += rows[first : first + together]
    return scheduled[:rows_needed]
