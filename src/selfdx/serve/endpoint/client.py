"""One chat request to an OpenAI-compatible server.

The `openai` client is not used: it doubles a request's CPU time, and sends `OPENAI_*` settings to any server.
"""

import codecs
import json
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import chain
from typing import Any

import httpx2

from selfdx.core.endings import UNKNOWN, ending_of
from selfdx.core.errors import InputError
from selfdx.core.files import parse_json
from selfdx.core.records import CUT_OFF, MAX_REPLY_CHARACTERS, STOPPED_AT_WINDOW, Usage
from selfdx.serve.endpoint.faults import Fault
from selfdx.serve.engine import Reply, Request
from selfdx.serve.settings import VARIABLE, Connection

CONNECT_SECONDS = 10
GET_SECONDS = 5
# An answer may be far larger than its reply, since a stream wraps each token in a few hundred bytes.
MAX_ANSWER_BYTES = 64 * MAX_REPLY_CHARACTERS
CHARACTERS_PER_TOKEN = 4
# Shorter values are placeholders such as "none", which would be blanked out of ordinary words.
SHORTEST_KEY = 8
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "selfdx"}


class Unreachable(Fault):
    """No connection could be made at all."""


def read_key(settings: Connection) -> str:
    if not settings.api_key_env:
        return "none"
    key = os.environ.get(settings.api_key_env, "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise InputError(f"api_key_env: set {settings.api_key_env} to the key for {settings.url}.")
    return key


def _read_variables(settings: Connection) -> dict[str, str]:
    """Read each variable that a header or the query names."""
    names = VARIABLE.findall(" ".join([*settings.headers.values(), *settings.query.values()]))
    values = {name: os.environ.get(name, "").strip() for name in names}
    for name, value in values.items():
        if not value or not (value.isascii() and value.isprintable()):
            raise InputError(f"headers, query: set {name} for {settings.url}.")
    return values


def _filled(texts: dict[str, str], variables: dict[str, str]) -> dict[str, str]:
    return {name: VARIABLE.sub(lambda found: variables[found[1]], text) for name, text in texts.items()}


def _key_pattern(key: str) -> str:
    """Match the key as it is, or with any of its characters escaped for JSON or a URL."""
    pattern = ""
    for character in key:
        plain = re.escape(character)
        # JSON that is quoted inside JSON has up to three backslashes where it had one.
        in_json = rf"\\{{1,3}}(?:{plain}|u{ord(character):04x})"
        in_url = f"%{ord(character):02x}"
        pattern += f"(?:{plain}|{in_json}|{in_url})"
    return pattern


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Client:
    """One connection. A pool shared by many threads spends more time on its queue than on requests."""

    def __init__(self, settings: Connection) -> None:
        key = read_key(settings)
        variables = _read_variables(settings)
        patterns = [_key_pattern(secret) for secret in (key, *variables.values()) if len(secret) >= SHORTEST_KEY]
        self._key_pattern = re.compile("|".join(patterns), re.IGNORECASE) if patterns else None
        headers = httpx2.Headers(_HEADERS)
        # A gateway that takes its key another way may refuse a placeholder here.
        if settings.api_key_env or not variables:
            headers["Authorization"] = f"Bearer {key}"
        headers.update(_filled(settings.headers, variables))
        self._timeout = settings.timeout
        # The address is built once, since joining a path to the base parses both again.
        self._chat_url = httpx2.URL(f"{settings.url}/chat/completions")
        self._http = httpx2.Client(
            base_url=settings.url or "",
            headers=headers,
            params=_filled(settings.query, variables) or None,
            timeout=httpx2.Timeout(settings.timeout, connect=min(CONNECT_SECONDS, settings.timeout)),
            verify=_ssl_context(),
            # A cluster's proxy settings must not catch requests to this very machine.
            trust_env=self._chat_url.host not in ("127.0.0.1", "localhost", "::1"),
            # A redirect drops the Authorization header, but would carry any other to whatever host it names.
            follow_redirects=not variables,
        )

    def close(self) -> None:
        self._http.close()

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """GET a route, or POST `body` to it, and parse the answer."""
        exchange = self._send("GET", path, timeout=GET_SECONDS) if body is None else self._post(path, body)
        with exchange as answer:
            return parse_json(self._text(answer))

    def chat(self, body: dict[str, Any], request: Request) -> Reply:
        with self._post(self._chat_url, body) as answer:
            if "event-stream" in answer.headers.get("content-type", ""):
                return self._read_stream(answer, request)
            return self._read_whole(answer, request)

    def _post(self, url: httpx2.URL | str, body: dict[str, Any]) -> AbstractContextManager[httpx2.Response]:
        # YAML reads a date in `extra_body` as a date.
        return self._send("POST", url, content=json.dumps(body, default=str))

    @contextmanager
    def _send(self, method: str, url: httpx2.URL | str, **options: Any) -> Iterator[httpx2.Response]:
        """Whatever goes wrong, in sending or in reading the answer, leaves as a `Fault`."""
        try:
            with self._http.stream(method, url, **options) as answer:
                if not answer.is_success:
                    raise Fault(answer.status_code, self._redact(self._text(answer)), answer.headers)
                yield answer
        except (httpx2.HTTPError, OSError) as error:
            kind = Unreachable if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) else Fault
            raise kind(0, self._redact(f"{type(error).__name__}: {error}")) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Fault(0, "the answer is not a chat completion") from None

    def _text(self, answer: httpx2.Response) -> str:
        return b"".join(self._chunks_within_limits(answer)).decode("utf-8-sig", "replace")

    def _chunks_within_limits(self, answer: httpx2.Response) -> Iterator[bytes]:
        deadline = time.monotonic() + self._timeout
        size = 0
        for chunk in answer.iter_bytes():
            size += len(chunk)
            # The client's timeout is for each read, so a server that trickles would never reach it.
            if time.monotonic() > deadline:
                raise Fault(0, "the reply took longer than the timeout")
            if size > MAX_ANSWER_BYTES:
                raise Fault(413, f"the answer is over the limit of {MAX_ANSWER_BYTES:,} bytes")
            yield chunk

    def _data_lines(self, answer: httpx2.Response) -> Iterator[str]:
        """Yield each line of data in an answer's server-sent events."""
        # An event counts only once a blank line follows it, and some servers leave out the last one.
        pieces = codecs.iterdecode(self._chunks_within_limits(answer), "utf-8-sig", "replace")
        chunks = (piece.encode() for piece in chain(pieces, ["\n\n"]))
        # `EventSource` takes a response, and given the original it would read with no limit on time or total size.
        headers = {"Content-Type": "text/event-stream"}
        limited = httpx2.Response(answer.status_code, headers=headers, content=chunks, request=answer.request)
        for event in httpx2.EventSource(limited, max_event_size=None):
            # A server that puts no blank line between its pieces sends them all as one event, a piece to a line.
            for line in event.data.split("\n"):
                if line.strip():
                    yield line.strip()

    def _read_whole(self, answer: httpx2.Response, request: Request) -> Reply:
        payload = self._parse_payload(self._text(answer))
        choice = payload["choices"][0]
        message, finish_reason = choice["message"], choice.get("finish_reason")
        text = _or_reasoning(_content(message), _reasoning(message), finish_reason)
        return self._reply(text, finish_reason, payload.get("usage"), request)

    def _read_stream(self, answer: httpx2.Response, request: Request) -> Reply:
        text = reasoning = ""
        finish_reason: str | None = None
        counts: dict[str, Any] | None = None
        for line in self._data_lines(answer):
            if line == "[DONE]":
                break
            payload = self._parse_payload(line)
            counts = payload.get("usage") or counts
            for choice in payload.get("choices") or []:
                piece = _content(choice.get("delta") or {})
                text += piece
                reasoning += _reasoning(choice.get("delta") or {})
                finish_reason = choice.get("finish_reason") or finish_reason
                if piece and not finish_reason and request.has_enough(text, len(piece)):
                    return self._reply(text, STOPPED_AT_WINDOW, None, request)
        else:
            if not finish_reason:
                raise Fault(0, "the stream broke off")
        return self._reply(_or_reasoning(text, reasoning, finish_reason), finish_reason, counts, request)

    def _parse_payload(self, text: str) -> Any:
        payload = parse_json(text)
        # Gemini wraps its error in an array.
        if isinstance(payload, list):
            payload = payload[0]
        # OpenRouter reports a provider's failure inside a 200.
        error = payload.get("error")
        if not error and payload.get("choices"):
            error = payload["choices"][0].get("error")
        if error:
            code = str(error.get("code")) if isinstance(error, dict) else ""
            status = int(code) if code.isdigit() else 502
            raise Fault(status, self._redact(text))
        return payload

    def _reply(self, text: str, finish_reason: str | None, counts: dict[str, Any] | None, request: Request) -> Reply:
        if finish_reason == "error":
            raise Fault(502, "the reply ended in an error")
        # Stored, an empty reply would count as the model's failure, so the server must say that it is finished.
        if not text and not finish_reason:
            raise Fault(502, "the reply is empty, with no finish reason")
        if len(text) > MAX_REPLY_CHARACTERS:
            raise Fault(413, f"the reply is over the limit of {MAX_REPLY_CHARACTERS:,} characters")
        finish_reason = self._redact(str(finish_reason or UNKNOWN))
        finish_reason = finish_reason.lower().replace("max_tokens", CUT_OFF)
        return Reply(request.open_reasoning + self._redact(text), finish_reason, _usage(counts or {}, request, text))

    def _redact(self, text: str) -> str:
        return self._key_pattern.sub("[key]", text) if self._key_pattern else text


def _content(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return str(content)


def _reasoning(message: dict[str, Any]) -> str:
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return reasoning if isinstance(reasoning, str) else ""


def _or_reasoning(text: str, reasoning: str, finish_reason: str | None) -> str:
    """Reasoning is kept only where it is all that there is, so that the reply is not taken for an empty one."""
    if text.strip() or not reasoning.strip():
        return text
    is_whole = finish_reason and ending_of(str(finish_reason)) == "finished"
    return f"<think>{reasoning}</think>" if is_whole else f"<think>{reasoning}"


def _count(counts: dict[str, Any], name: str) -> int:
    """Some servers send a count as text. One that is no number at all is no reason to lose the reply."""
    try:
        return max(0, int(float(counts[name])))
    except (LookupError, TypeError, ValueError, OverflowError):
        return 0


def _usage(counts: dict[str, Any], request: Request, text: str) -> Usage:
    """Where the server gives no count of tokens, a guess from the length keeps the budget honest."""
    input_tokens = _count(counts, "prompt_tokens")
    if not input_tokens:
        characters = sum(len(message["content"]) for message in request.messages)
        input_tokens = characters // CHARACTERS_PER_TOKEN
    completion_tokens = _count(counts, "completion_tokens") or len(text) // CHARACTERS_PER_TOKEN
    total_tokens = _count(counts, "total_tokens")
    # Gemini leaves reasoning out of the completion count, but bills it.
    output_tokens = max(completion_tokens, total_tokens - input_tokens)
    return Usage(input_tokens=input_tokens, output_tokens=output_tokens)
