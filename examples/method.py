"""A training method: SFT with a penalty for drifting from the base model, so that the adapter forgets less.

arms:
  - {name: anchored, train: {method: {kind: examples/method.py:Anchored, weight: 0.5}}}
"""

import torch
from torch.nn.functional import cross_entropy, kl_div
from trl import SFTConfig, SFTTrainer

from selfdx.extend import Method, target_logits


class Anchored(Method):
    # How much the KL divergence from the base model counts beside the loss on the targets.
    weight: float = 0.5

    def row(self, example, tokenize):
        prompt, target = tokenize(example["prompt"], example["completion"])
        # The label -100 keeps the prompt out of the loss.
        return {"input_ids": prompt + target, "labels": [-100] * len(prompt) + target}

    def config(self, **settings):
        return SFTConfig(**settings, dataset_kwargs={"skip_prepare_dataset": True})

    def trainer(self, **parts):
        return AnchoredTrainer(self.weight, **parts)


class AnchoredTrainer(SFTTrainer):
    def __init__(self, weight, **parts):
        super().__init__(**parts)
        self.weight = weight

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        # With the adapter turned off, the same model is the base, so no second copy is needed.
        with torch.no_grad(), model.disable_adapter():
            base_logits, _ = target_logits(model, inputs)
        logits, labels = target_logits(model, inputs)

        imitation = cross_entropy(logits, labels, reduction="sum")
        drift = kl_div(logits.log_softmax(-1), base_logits.log_softmax(-1), log_target=True, reduction="sum")
        total = imitation + self.weight * drift
        if num_items_in_batch is None:
            return total / len(labels)
        # That is the number of targets in the whole step, over all processes, whose gradients are averaged.
        return total / num_items_in_batch * self.accelerator.num_processes
