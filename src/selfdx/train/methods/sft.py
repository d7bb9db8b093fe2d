"""Supervised fine-tuning: the adapter learns to write each example's target."""

from typing import TYPE_CHECKING, Any

from selfdx.data.examples import Example
from selfdx.train.methods.method import IGNORED, Method, Row, Tokenize

if TYPE_CHECKING:
    from torch import Tensor


class SFT(Method):
    def row(self, example: Example, tokenize: Tokenize) -> Row:
        prompt, target = tokenize(example["prompt"], example["completion"])
        return {"input_ids": prompt + target, "labels": [IGNORED] * len(prompt) + target}

    def config(self, **settings: Any) -> Any:
        from trl import SFTConfig

        if settings.get("loss_type", "nll") not in ("nll", "dft"):
            raise ValueError("the loss_type of SFT must be nll or dft")
        return SFTConfig(**settings, dataset_kwargs={"skip_prepare_dataset": True})

    def trainer(self, **parts: Any) -> Any:
        from torch.nn.functional import cross_entropy
        from trl import SFTTrainer

        class Trainer(SFTTrainer):  # type: ignore[misc]
            """It has TRL's loss, but computes it with the same code on a GPU and a CPU, and only for the targets."""

            def compute_loss(
                self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
            ) -> Any:
                logits, labels = target_logits(model, inputs)
                if self.args.loss_type == "dft":
                    losses = cross_entropy(logits, labels, reduction="none")
                    losses = losses * (-losses.detach()).exp()
                else:
                    smoothing = self.args.label_smoothing_factor
                    losses = cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
                if num_items_in_batch is None:
                    return losses.mean()
                # That is the number of targets in the whole step, over all processes, whose gradients are averaged.
                return losses.sum() / num_items_in_batch * self.accelerator.num_processes

        return Trainer(**parts)


def target_logits(model: Any, batch: dict[str, "Tensor"]) -> tuple["Tensor", "Tensor"]:
    """Run the model, and compute logits only where a target is predicted, since logits are large.

    Args:
        model: The model that the trainer hands to `compute_loss`.
        batch: Padded `input_ids`, `attention_mask` and `labels`.

    Returns:
        The logits in float32, with one row for each labelled token of the batch, and those tokens.
    """
    # Each position predicts the next token. The roll brings round a prompt's first label, which is ignored.
    next_labels = batch["labels"].roll(-1, dims=1).flatten()
    places = (next_labels != IGNORED).nonzero().flatten()

    def keep_targets(_head: Any, inputs: tuple["Tensor"]) -> "Tensor":
        return inputs[0].flatten(0, 1).index_select(0, places)[None]

    with model.get_output_embeddings().register_forward_pre_hook(keep_targets):
        output = model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"], use_cache=False)
    return output.logits.squeeze(0).float(), next_labels[places]
