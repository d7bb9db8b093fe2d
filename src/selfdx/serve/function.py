"""The engine that calls a Python function, so that a model is tested with whatever has been built around it."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import ClassVar

from selfdx.core.console import note_once
from selfdx.core.errors import InputError
from selfdx.core.records import MAX_REPLY_CHARACTERS
from selfdx.core.secrets import scrub
from selfdx.core.settings import NoEffect
from selfdx.core.user_code import blame, load_reference
from selfdx.serve.engine import Complete, Deployment, Engine, Replies, Reply, Request, estimate_usage
from selfdx.serve.settings import Concurrency
from selfdx.serve.threads import answer_in_threads

# This gives the function's result for one request, waiting for it if the function is async.
Call = Callable[[Request], object]


class Function(Engine):
    takes_template_kwargs: ClassVar[bool] = False

    kind: str = "function"
    # This is written as `bot.py:reply`, where `reply(messages)` returns text.
    function: str
    concurrency: NoEffect[Concurrency] = 1

    @property
    def default_model(self) -> str:
        return Path(self.function).name

    def check(self, deployment: Deployment) -> None:
        function = load_reference(self.function)
        try:
            inspect.signature(function).bind([])
        except (TypeError, ValueError):
            raise InputError(f"{self.function}: must be a function that takes one argument, the messages.") from None

    @contextmanager
    def open(self, deployment: Deployment) -> Iterator[Complete]:
        function = load_reference(self.function)
        # One loop serves all calls, as async clients expect. It has its own thread, since a notebook's is taken.
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()

        def call(request: Request) -> object:
            # Each call gets copies, since a bot may well add to the messages or rewrite them.
            result = function([dict(message) for message in request.messages])
            if inspect.isawaitable(result):
                return asyncio.run_coroutine_threadsafe(asyncio.wait_for(result, timeout=None), loop).result()
            return result

        try:
            yield partial(self._complete, call)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join(timeout=1)
            if not loop.is_running():
                loop.close()

    def _complete(self, call: Call, requests: Sequence[Request], go_on: Callable[[], bool]) -> Replies:
        if self.concurrency > 1:
            calls = [nullcontext(call)] * min(self.concurrency, len(requests))
            yield from answer_in_threads(lambda own, request, _: self._reply(own, request), calls, requests, go_on)
            return
        # On the thread that loaded the file, objects that are bound to their thread keep working, as SQLite's are.
        for index, request in enumerate(requests):
            if not go_on():
                return
            yield index, self._reply(call, request)

    def _reply(self, call: Call, request: Request) -> Reply:
        try:
            text = call(request)
        except Exception as error:
            return _failed(blame(error) or f"{self.function}: {type(error).__name__}: {error}")
        if not isinstance(text, str):
            return _failed(f"{self.function}: returned {type(text).__name__}, not text")
        if len(text) > MAX_REPLY_CHARACTERS:
            return _failed(f"{self.function}: the reply is over the limit of {MAX_REPLY_CHARACTERS:,} characters")
        return Reply(text.encode(errors="replace").decode(), "stop", estimate_usage(request, text))


def _failed(error: str) -> Reply:
    error = scrub(error)
    note_once(f"{error[:300]}. Going on with the rest.")
    return Reply(error=error[:1000])
