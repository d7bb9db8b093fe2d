"""A saved adapter counts only once its file has been read back and found sound."""

from collections.abc import Iterator
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from selfdx.core.models.adapters import WEIGHTS
from selfdx.core.models.layers import adapted_layers
from selfdx.train.recipe import Recipe


def audit(folder: Path, model: str, recipe: Recipe) -> list[str]:
    """List what is wrong with the adapter, against keys and shapes worked out from the model's config alone."""
    try:
        weights = load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        return [f"{WEIGHTS} cannot be read ({error})"]
    expected = dict(_shapes(model, recipe))
    problems = [f"{name} is missing" for name in expected if name not in weights]
    for name, tensor in weights.items():
        if name not in expected:
            problems.append(f"{name} is not a key of this model")
        elif tuple(tensor.shape) != expected[name]:
            problems.append(f"{name} has shape {tuple(tensor.shape)}, not {expected[name]}")
        elif not tensor.isfinite().all():
            problems.append(f"{name} holds values that are not finite")
        elif not tensor.any():
            problems.append(f"{name} is all zeros, so it was never trained")
    return problems


def _shapes(model: str, recipe: Recipe) -> Iterator[tuple[str, tuple[int, int]]]:
    for name, (inputs, outputs) in adapted_layers(model, recipe.modules).items():
        yield f"base_model.model.{name}.lora_A.weight", (recipe.rank, inputs)
        yield f"base_model.model.{name}.lora_B.weight", (outputs, recipe.rank)
