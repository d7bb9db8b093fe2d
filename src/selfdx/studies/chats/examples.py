"""The bundled example turns."""

from functools import cache
from typing import Annotated

import yaml
from pydantic import BaseModel, BeforeValidator

from selfdx.core.files import read_text
from selfdx.core.resources import bundled


def _split_at_bars(text: str) -> list[str]:
    return [part.strip() for part in text.split("|")]


BarSeparated = Annotated[list[str], BeforeValidator(_split_at_bars)]


class ExampleTurns(BaseModel, coerce_numbers_to_str=True):
    codes: dict[str, BarSeparated]
    self_diagnoses: BarSeparated
    treatments: BarSeparated
    not_treatments: BarSeparated
    specialties: dict[str, BarSeparated]
    unwanted: dict[str, BarSeparated]

    def coded(self, *prefixes: str) -> list[str]:
        """Return the examples of every code that starts with one of the prefixes. The prefix "" gives them all."""
        found: list[str] = []
        for code, texts in self.codes.items():
            if code.startswith(prefixes):
                found += texts
        return found

    @property
    def all_unwanted(self) -> list[str]:
        found: list[str] = []
        for texts in self.unwanted.values():
            found += texts
        return found


@cache
def examples() -> ExampleTurns:
    text = read_text(bundled("data/chats/examples.yaml"))
    return ExampleTurns.model_validate(yaml.safe_load(text))
