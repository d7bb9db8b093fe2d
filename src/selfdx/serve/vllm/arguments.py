"""Reading the user's own arguments for `vllm serve`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from selfdx.core.secrets import VARIABLE, expand, hide_literals

# These options are secrets, which vLLM also reads from these environment variables.
VLLM_VARIABLES = {"--hf-token": "HF_TOKEN", "--api-key": "VLLM_API_KEY"}


@dataclass
class Option:
    """One option with its values. `words` is how it was written. Variables are not filled in."""

    name: str
    values: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)

    @property
    def holds_a_secret(self) -> bool:
        """Whether a variable in it looks like a secret, by its own name, by its place or by its value."""
        if self.name in VLLM_VARIABLES:
            return True
        variables = {match[1]: expand(match[0], must_be_set=False) for match in VARIABLE.finditer(" ".join(self.words))}
        _, secrets = hide_literals([variables, self.name.replace(".", "-"), *expand(self.values, must_be_set=False)])
        return bool(secrets)


def options_in(arguments: Sequence[str]) -> list[Option]:
    """Group arguments as vLLM does: `_` in a name stands for `-`, and `=` after it for a space."""
    options: list[Option] = []
    for word in arguments:
        named = re.fullmatch(r"(--?[A-Za-z][^=\s]*)(?:[=\s](.*))?", word, re.DOTALL)
        if named:
            # What follows a dot is a key inside the option's JSON value.
            name, dot, inner_key = named[1].partition(".")
            options.append(Option(name.replace("_", "-") + dot + inner_key))
        elif not options:
            options.append(Option(""))
        value = named[2] if named else word
        if value is not None:
            options[-1].values.append(value)
        options[-1].words.append(word)
    return options


def value_of(arguments: Sequence[str], *names: str) -> str | None:
    """Find the value of an option that has any of these names. The last mention wins."""
    found = None
    for option in options_in(arguments):
        if option.name in names and option.values:
            found = expand(option.values[0])
    return found


def number_of(arguments: Sequence[str], *names: str) -> float | None:
    """Find an option's number. Any other value, such as `auto`, is left for vLLM to make sense of."""
    value = value_of(arguments, *names) or ""
    return float(value) if value.replace(".", "", 1).isdigit() else None


def without_credentials(arguments: Sequence[str]) -> list[str]:
    """Leave out the token for the Hub and the server's key, which change no reply."""
    kept = []
    for option in options_in(arguments):
        if option.name not in VLLM_VARIABLES:
            kept += option.words
    return kept
