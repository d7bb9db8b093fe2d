"""Examples from the SFT set, shown as earlier turns."""

from pydantic import PositiveInt

from selfdx.core.errors import InputError
from selfdx.core.identity import Identity
from selfdx.core.records import Message
from selfdx.data.examples import build_examples
from selfdx.data.settings import DataSettings
from selfdx.experiment.interventions.protocol import ArmContext, Intervention, Variant
from selfdx.train.recipe import Recipe


class Shots(Intervention):
    count: PositiveInt

    def identity_in(self, recipe: Recipe) -> Identity:
        settings = recipe.as_identity()
        return self.as_identity() | {name: settings.get(name) for name in DataSettings.model_fields}

    def variants(self, arm: ArmContext) -> list[Variant]:
        examples = [example for example in build_examples(arm.recipe, arm.task) if example["split"] == "train"]
        if self.count > len(examples):
            raise InputError(f"arms.{arm.name}.shots: the training set has only {len(examples)} examples.")
        messages: list[Message] = []
        for example in examples[: self.count]:
            users_message = example["prompt"][-1]
            messages += [users_message, *example["completion"]]
        # The experiment also checks every arm's messages for overlap, which covers examples from chats.
        return [Variant(messages=messages, learns_from=None if arm.recipe.chats else arm.recipe.pairs)]
