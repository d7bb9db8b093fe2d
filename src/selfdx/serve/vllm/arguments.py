"""What the user's own options for `vllm serve` mean for the kit."""

from collections.abc import Sequence


def value_of(arguments: Sequence[str], *names: str) -> str | None:
    """Find an option's value as vLLM would: `_` stands for `-`, `=` for a space, and the last mention wins."""
    found = None
    for place, argument in enumerate(arguments):
        name, _, joined_value = argument.partition("=")
        if name.replace("_", "-") in names:
            found = joined_value or next(iter(arguments[place + 1 :]), None)
    return found


def number_of(arguments: Sequence[str], *names: str) -> float | None:
    """A value that is no plain number, such as `auto`, is left for vLLM to make sense of."""
    value = value_of(arguments, *names) or ""
    return float(value) if value.replace(".", "", 1).isdigit() else None
