"""The settings that engines share: sampling, prices, and how a server is reached."""

import os
import re
from datetime import date
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from selfdx.core.settings import NoEffect, Settings

VARIABLE = re.compile(r"\$\{(\w+)\}")
_SOUNDS_SECRET = re.compile(r"(?:key|token|secret|password|authorization|cookie|signature)$|^(?:sig|code)$", re.I)


def _url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must look like http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("must hold no password or query, since it is stored; use `api_key_env` and `query`")
    return url.rstrip("/").removesuffix("/chat/completions")


def _variable(name: str) -> str:
    if name not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("must be the NAME of an environment variable that holds the key, never the key")
    return name


Url = Annotated[str, AfterValidator(_url)]


class Price(Settings):
    """Per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class Requests(Settings):
    """How a server is asked."""

    concurrency: NoEffect[Annotated[int, Field(ge=1, le=1024)]] = 16
    timeout: NoEffect[PositiveFloat] = 300
    retries: NoEffect[NonNegativeInt] = 8
    # Added to every request, for options such as `reasoning_effort`.
    extra_body: dict[str, Any] = {}


def _no_literal_secrets(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if _SOUNDS_SECRET.search(name) and not VARIABLE.search(value):
            raise ValueError(f"'{name}' looks secret, and a config is stored. Name a variable, as in ${{MY_KEY}}")
    return values


def _as_text(value: Any) -> Any:
    """YAML reads an api-version such as 2024-10-21 as a date."""
    return value.isoformat() if isinstance(value, date) else value


# `${NAME}` in a value stands for that environment variable, which is read for each connection and never stored.
WithVariables = Annotated[dict[str, Annotated[str, BeforeValidator(_as_text)]], AfterValidator(_no_literal_secrets)]


class Connection(Requests):
    headers: WithVariables = {}
    query: WithVariables = {}
    url: Url | None = None
    api_key_env: NoEffect[Annotated[str, AfterValidator(_variable)] | None] = None


class Sampling(Settings):
    samples: PositiveInt = 3
    seed: int = 0
    temperature: NonNegativeFloat = 0.7
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    max_tokens: PositiveInt = 2048
    stop_at_window: bool = False


class Budget(Settings):
    cost: PositiveFloat | None = None
    tokens: PositiveInt | None = None
