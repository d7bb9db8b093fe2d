"""What a model API's failure means: try again, drop a parameter, skip the request, or stop the run."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from selfdx.core.files import parse_json

LENGTH_CAPS = ("max_tokens", "max_completion_tokens")
# A request can do without these parameters.
OPTIONAL = (*LENGTH_CAPS, "temperature", "top_p", "seed", "response_format", "stream_options", "stream")
_OPTIONAL_NAME = re.compile(rf"\b(?:{'|'.join(OPTIONAL)})\b")
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS_IN)})"
# Servers word a wait as "try again in 1m30s", "retry after 800 milliseconds" or `"retryDelay": "37s"`.
_WAIT = re.compile(rf'(?:retrydelay\\?"\s*:\s*\\?"|(?:retry|try again) (?:in|after) )(?P<spans>(?:{_SPAN})+)')
_WRONG_KEY = re.compile(
    r"api[ _-]?key.{0,20}(?:not valid|invalid|expired)|(?:invalid|incorrect|valid) api[ _-]?key", re.I
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|daily (?:limit|quota)", re.I)
_PER_DAY = re.compile(r"per[ _-]?day|daily", re.I)
_NO_MODEL = re.compile(r"model_not_found|(?:invalid|unknown|not a valid) model|model \S+ does not exist", re.I)
_REFUSAL = re.compile(
    r"unsupported|unknown|unrecogni[sz]ed|unexpected|deprecated|unavailable|cannot both|invalid|only|extra"
    r"|(?:not|n't) (?:be )?(?:support|allow|permit|accept|enable|available|recogni)",
    re.I,
)
_TOO_LONG = re.compile(r"too (?:large|long)|context|at most|maximum|exceed", re.I)


@dataclass
class Fault(Exception):
    """A request that got no reply. `status` is 0 if the server gave none."""

    status: int
    body: str
    headers: Mapping[str, str] | None = None

    def __str__(self) -> str:
        one_line = " ".join(self._message.split())
        shortened = one_line[:300]
        return f"HTTP {self.status}: {shortened}" if self.status else shortened

    @property
    def _message(self) -> str:
        return str(self._details.get("message") or self.body)

    @property
    def _details(self) -> dict[str, Any]:
        try:
            parsed = parse_json(self.body)
        except ValueError:
            return {}
        # Gemini wraps its error in an array.
        if isinstance(parsed, list) and parsed:
            parsed = parsed[0]
        if not isinstance(parsed, dict):
            return {}
        error = parsed.get("error")
        return error if isinstance(error, dict) else parsed

    @property
    def is_wrong_key(self) -> bool:
        return self.status == 401 or (self.status in (400, 403) and _WRONG_KEY.search(self.body) is not None)

    @property
    def is_spent_quota(self) -> bool:
        # Other errors may quote the user's message, in which "daily" is a dose.
        is_daily = self.status == 429 and _PER_DAY.search(self.body) is not None
        return self.status == 402 or is_daily or _NO_CREDIT.search(self.body) is not None

    @property
    def is_wrong_model(self) -> bool:
        """A wrong address, or a key that may not use the model, looks the same and counts too."""
        if "flagged" in self.body or "moderation" in self.body:
            return False
        return self.status in (403, 404, 405) or (self.status == 400 and _NO_MODEL.search(self.body) is not None)

    @property
    def is_transient(self) -> bool:
        """The same request may succeed if it is sent again."""
        return self.status in (0, 408, 409, 425, 429) or self.status >= 500

    @property
    def wait(self) -> float:
        """The seconds that the server asks for, in a header or in the body."""
        in_header = _header_wait(self.headers or {})
        if in_header > 0 and math.isfinite(in_header):
            return in_header
        return _body_wait(self.body)

    def refused_parameter(self, sent: Mapping[str, object]) -> str | None:
        """Return the parameter that the server seems to object to. Only an answer without it proves that."""
        if self.status not in (400, 422) or not _REFUSAL.search(self.body):
            return None
        message = self._message
        complaint = f"{self._details.get('param')} {message}"
        complaint = complaint.replace("json_schema", "response_format").lower()
        named: list[str] = [name for name in _OPTIONAL_NAME.findall(complaint) if name in sent]
        # A cap that is too high is the user's to lower.
        if _TOO_LONG.search(message):
            named = [name for name in named if name not in LENGTH_CAPS]
        # Of two that exclude each other, the temperature matters more.
        if "top_p" in named and "both" in message:
            return "top_p"
        return named[0] if named else None


def _body_wait(body: str) -> float:
    found = _WAIT.search(body.lower())
    if not found:
        return 0
    seconds = 0.0
    for count, unit in re.findall(_SPAN, found["spans"]):
        seconds += float(count) * _SECONDS_IN[unit]
    return seconds


def _header_wait(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
