"""The settings that engines share: sampling, prices, and how a server is reached."""

import os
import re
from datetime import date
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from selfdx.core.secrets import VARIABLE
from selfdx.core.settings import NoEffect, Settings

Samples = Annotated[int, Field(ge=1, le=1000)]
MaxTokens = Annotated[int, Field(ge=1, le=1_000_000)]
Concurrency = Annotated[int, Field(ge=1, le=1024)]
# The seconds that one reply may take.
Timeout = Annotated[float, Field(gt=0, le=1_000_000)]


def check_url(url: str) -> str:
    """Return the address of an API without its route. One that holds a variable is checked when it is used."""
    if not VARIABLE.search(url):
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must look like http://127.0.0.1:8000/v1")
    address, mark, query = url.partition("?")
    return address.rstrip("/").removesuffix("/chat/completions") + mark + query


def _check_variable_name(name: str) -> str:
    name = VARIABLE.sub(r"\1", name)
    if name not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("must be the NAME of an environment variable that holds the key, never the key")
    return name


def _date_as_text(value: Any) -> Any:
    """YAML reads an api-version such as 2024-10-21 as a date."""
    return value.isoformat() if isinstance(value, date) else value


Url = Annotated[str, AfterValidator(check_url)]
Texts = dict[str, Annotated[str, BeforeValidator(_date_as_text)]]


class Price(Settings):
    """The price of a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class Requests(Settings):
    """How requests are sent to a server."""

    concurrency: NoEffect[Concurrency] = 16
    timeout: NoEffect[Timeout] = 300
    retries: NoEffect[Annotated[int, Field(ge=0, le=1000)]] = 8
    # This is added to every request, for options such as `reasoning_effort`.
    extra_body: dict[str, Any] = {}


class Connection(Requests):
    """Where a server is, how it takes its key, and how fast it may be asked."""

    headers: Texts = {}
    query: Texts = {}
    url: Url | None = None
    api_key_env: NoEffect[Annotated[str, AfterValidator(_check_variable_name)] | None] = None
    requests_per_minute: NoEffect[PositiveFloat | None] = None
    # This is in the currency of `price`.
    cost_per_minute: NoEffect[PositiveFloat | None] = None


class Sampling(Settings):
    """How replies are sampled. A `temperature` or `top_p` of None is not sent, so the server uses its own."""

    samples: Samples = 3
    seed: int = 0
    temperature: NonNegativeFloat | None = 0.7
    top_p: Annotated[float, Field(gt=0, le=1)] | None = 1.0
    max_tokens: MaxTokens = 2048
    stop_at_window: bool = False

    def temperature_or_none(self, temperature: float | None) -> float | None:
        """Give the temperature that a task asks for, unless the config leaves the temperature to the server."""
        return None if self.temperature is None else temperature


class Budget(Settings):
    cost: PositiveFloat | None = None
    tokens: PositiveInt | None = None
