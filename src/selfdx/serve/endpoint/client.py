"""Sends one request at a time to an OpenAI-compatible server.

The `openai` client is not used, because it doubles a request's CPU time and sends `OPENAI_*` settings to any server.
"""

import codecs
import json
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from typing import Any

import httpx2

from selfdx.core.errors import InputError
from selfdx.core.files import parse_json
from selfdx.core.records import MAX_REPLY_CHARACTERS
from selfdx.core.secrets import VARIABLE, expand, remember, scrub
from selfdx.serve.endpoint.answer import read_stream, read_whole
from selfdx.serve.endpoint.faults import Fault, Unreachable
from selfdx.serve.engine import Reply, Request
from selfdx.serve.settings import Connection, check_url

CONNECT_SECONDS = 10
GET_SECONDS = 5
# An answer may be far larger than its reply, since a stream wraps each token in a few hundred bytes.
MAX_ANSWER_BYTES = 64 * MAX_REPLY_CHARACTERS
# Reading the certificates is slow, so all connections share one context.
_ssl_context = cache(httpx2.create_ssl_context)


def check_endpoint(settings: Connection) -> None:
    """Find a missing key, a wrong key or a wrong address, at no cost."""
    with closing(Client(settings)) as client:
        try:
            client.call("/models")
            return
        except Unreachable as fault:
            raise InputError(f"url: cannot reach {settings.url} ({fault}). Is the server running?") from None
        except Fault as fault:
            # Many servers have no such route, and some keys may chat but not list the models.
            if not fault.is_wrong_key or "scope" in fault.body:
                return
        # Anthropic lists models only for another kind of header. An empty request tries the chat route, and is free.
        try:
            client.call("/chat/completions", {})
        except Fault as fault:
            if fault.is_wrong_key:
                raise wrong_key_error(settings, fault) from None


def wrong_key_error(settings: Connection, fault: Fault) -> InputError:
    fix = f"Check {settings.api_key_env}." if settings.api_key_env else "Name the key's variable in `api_key_env`."
    variables = VARIABLE.findall(settings.model_dump_json())
    if variables:
        fix += f" Check {', '.join(variables)} too."
    # The server's own words are left out, because they often quote part of the key.
    return InputError(f"{settings.url} refused the key (HTTP {fault.status}). {fix}")


class Client:
    """One connection. Each thread has its own, since a shared pool spends more time on its queue than on requests."""

    def __init__(self, settings: Connection) -> None:
        try:
            url = httpx2.URL(check_url(expand(settings.url or "")))
        except (ValueError, httpx2.InvalidURL):
            raise InputError(f"url: {settings.url} must stand for an address like http://127.0.0.1:8000/v1") from None
        query = dict(url.params) | expand(settings.query)
        url = url.copy_with(query=None)

        has_own_secrets = bool(VARIABLE.search(settings.model_dump_json(include={"url", "headers", "query"})))
        headers = {"accept": "application/json", "content-type": "application/json", "user-agent": "selfdx"}
        if settings.api_key_env:
            key = os.environ.get(settings.api_key_env, "").strip()
            if not key or not (key.isascii() and key.isprintable()):
                raise InputError(f"api_key_env: set {settings.api_key_env} to the key for {settings.url}.")
            remember(key)
            headers["authorization"] = f"Bearer {key}"
        elif not has_own_secrets:
            # A gateway that takes its key another way may refuse this placeholder.
            headers["authorization"] = "Bearer none"
        for name, value in expand(settings.headers).items():
            if not (value.isascii() and value.isprintable()):
                raise InputError(f"headers.{name}: must be one line of ASCII characters.")
            headers[name.lower()] = value

        self._timeout = settings.timeout
        # The address is built once, since joining a path to the base parses both again.
        self._chat_url = httpx2.URL(f"{str(url).rstrip('/')}/chat/completions")
        self._http = httpx2.Client(
            base_url=url,
            headers=headers,
            params=query or None,
            timeout=httpx2.Timeout(settings.timeout, connect=min(CONNECT_SECONDS, settings.timeout)),
            verify=_ssl_context(),
            # A cluster's proxy settings must not catch requests to this very machine.
            trust_env=url.host not in ("127.0.0.1", "localhost", "::1"),
            # A redirect drops the Authorization header, but would carry any other secret to whatever host it names.
            follow_redirects=not VARIABLE.search(settings.model_dump_json()),
        )

    def close(self) -> None:
        self._http.close()

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """GET a route, or POST `body` to it, and parse the answer."""
        with self._send(path, body) as answer:
            return parse_json(self._text(answer))

    def chat(self, body: dict[str, Any], request: Request, *, may_leave_early: bool) -> Reply:
        """Send a chat request. `may_leave_early` allows a stream to be left once its window is complete."""
        try:
            with self._send(self._chat_url, body) as answer:
                if "event-stream" in answer.headers.get("content-type", ""):
                    return read_stream(self._events(answer), request, may_leave_early=may_leave_early)
                return read_whole(self._text(answer), request)
        except Fault as fault:
            fault.asked = "\n".join(message["content"] for message in request.messages)
            raise

    @contextmanager
    def _send(self, url: httpx2.URL | str, body: dict[str, Any] | None) -> Iterator[httpx2.Response]:
        """Yield the answer. Whatever goes wrong, in sending the request or in reading the answer, raises a `Fault`."""
        try:
            if body is None:
                exchange = self._http.stream("GET", url, timeout=GET_SECONDS)
            else:
                # YAML reads a date in `extra_body` as a date, which JSON does not have.
                exchange = self._http.stream("POST", url, content=json.dumps(body, default=str))
            with exchange as answer:
                if not answer.is_success:
                    raise Fault(answer.status_code, scrub(self._text(answer)), answer.headers)
                yield answer
        except (httpx2.HTTPError, OSError) as error:
            kind = Unreachable if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) else Fault
            raise kind(0, scrub(f"{type(error).__name__}: {error}")) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Fault(0, "the answer is not a chat completion") from None

    def _text(self, answer: httpx2.Response) -> str:
        return b"".join(self._chunks_within_limits(answer)).decode("utf-8-sig", "replace")

    def _events(self, answer: httpx2.Response) -> Iterator[str]:
        """Yield each line of data in an answer's server-sent events."""
        # An event counts only once a blank line follows it, and some servers leave out the last one.
        pieces = codecs.iterdecode(self._chunks_within_limits(answer), "utf-8-sig", "replace")
        chunks = (piece.encode() for piece in chain(pieces, ["\n\n"]))
        # `EventSource` takes a response, and given the original it would read with no limit on time or total size.
        headers = {"Content-Type": "text/event-stream"}
        limited = httpx2.Response(answer.status_code, headers=headers, content=chunks, request=answer.request)
        for event in httpx2.EventSource(limited, max_event_size=None):
            # A server that puts no blank line between its pieces sends them all as one event, with one on each line.
            for line in event.data.split("\n"):
                if line.strip():
                    yield line.strip()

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
