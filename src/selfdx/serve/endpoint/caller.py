"""Many requests to an OpenAI-compatible server: concurrent, with bounded retries."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from queue import SimpleQueue

import tenacity

from selfdx.core.console import note
from selfdx.core.errors import IncompleteError, InputError
from selfdx.serve.endpoint.body import RefusedParameters, build_body, sampling_if_changed, substitute_for
from selfdx.serve.endpoint.client import Client, Unreachable
from selfdx.serve.endpoint.faults import Fault
from selfdx.serve.engine import Replies, Reply, Request, UnknownModel
from selfdx.serve.settings import Connection

FIRST_WAIT = 0.25
LONGEST_BACKOFF = 20
# If a server asks for a longer wait than this, the run stops and can be resumed.
LONGEST_WAIT = 300
FAILURES_IN_A_ROW = 40
# A worker takes the index of a request, or None when it should end.
TodoQueue = SimpleQueue[int | None]
# It hands back that index with a reply, an error that stops the run, or None if the run halted first.
DoneQueue = SimpleQueue[tuple[int, Reply | Exception | None]]


def check_endpoint(settings: Connection) -> None:
    """Find a missing key, a wrong key or a wrong address, at no cost."""
    with closing(Client(settings)) as client:
        try:
            client.call("/models")
        except Unreachable as fault:
            raise InputError(f"url: cannot reach {settings.url} ({fault}). Is the server running?") from None
        except Fault as fault:
            # Many servers have no such route, and some keys may chat but not list.
            if fault.is_wrong_key and "scope" not in fault.body and _chat_refuses_the_key(client):
                raise _wrong_key(settings, fault) from None


def _chat_refuses_the_key(client: Client) -> bool:
    """Anthropic lists models only for another kind of header. An empty request tries the chat route, and is free."""
    try:
        client.call("/chat/completions", {})
    except Fault as fault:
        return fault.is_wrong_key
    return False


def _wrong_key(settings: Connection, fault: Fault) -> InputError:
    fix = f"Check {settings.api_key_env}." if settings.api_key_env else "Name the key's variable in `api_key_env`."
    if settings.headers or settings.query:
        fix += " Check the variables in `headers` and `query` too."
    # The server's own words are left out: they often quote part of the key.
    return InputError(f"{settings.url} refused the key (HTTP {fault.status}). {fix}")


class Caller:
    def __init__(self, settings: Connection, on_fault: Callable[[], None] = lambda: None) -> None:
        """`on_fault` runs after each failed try, and may raise to stop the run."""
        self._settings = settings
        self._on_fault = on_fault
        # The limit holds over all the batches that are under way.
        self._slots = threading.Semaphore(settings.concurrency)
        self._refused_by_model: defaultdict[str, RefusedParameters] = defaultdict(dict)
        self._subjects_said: dict[object, object] = {}
        self._models_that_answered: set[str] = set()
        self._failures_in_a_row = 0

    def complete(self, requests: Sequence[Request], go_on: Callable[[], bool]) -> Replies:
        todo: TodoQueue = SimpleQueue()
        done: DoneQueue = SimpleQueue()
        halt = threading.Event()
        not_started = deque(range(len(requests)))
        workers = min(self._settings.concurrency, len(requests))
        for _ in range(workers):
            todo.put(not_started.popleft())
            client = Client(self._settings)
            # The threads are daemons, so that Ctrl-C does not wait for a server that hangs.
            threading.Thread(target=self._work, args=(client, requests, todo, done, halt), daemon=True).start()

        in_flight = workers
        first_error: Exception | None = None
        try:
            while in_flight:
                index, outcome = done.get()
                in_flight -= 1
                if isinstance(outcome, Reply):
                    yield index, outcome
                elif first_error is None:
                    first_error = outcome
                # A new request starts only once a reply is stored, so a kill loses no more than `concurrency`.
                if not halt.is_set() and go_on() and not_started:
                    todo.put(not_started.popleft())
                    in_flight += 1
        finally:
            halt.set()
            for _ in range(workers):
                todo.put(None)
        if first_error:
            raise first_error

    def _work(
        self, client: Client, requests: Sequence[Request], todo: TodoQueue, done: DoneQueue, halt: threading.Event
    ) -> None:
        retrying = self._retrying(halt)
        with closing(client):
            while True:
                index = todo.get()
                if index is None:
                    return
                try:
                    reply = self._ask(client, requests[index], retrying, halt)
                    done.put((index, reply))
                except Exception as error:
                    halt.set()
                    done.put((index, error))

    def _retrying(self, halt: threading.Event) -> tenacity.Retrying:
        def sleep_unless_halted(seconds: float) -> None:
            halt.wait(seconds)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(1 + self._settings.retries),
            wait=_seconds_to_wait,
            before_sleep=self._announce_retry,
            sleep=sleep_unless_halted,
            reraise=True,
        )

    def _ask(
        self, client: Client, request: Request, retrying: tenacity.Retrying, halt: threading.Event
    ) -> Reply | None:
        suspected: RefusedParameters = {}
        try:
            with self._slots:
                return retrying(self._try_once, client, request, suspected, halt)
        except Fault as fault:
            return self._give_up(fault)

    def _try_once(
        self, client: Client, request: Request, suspected: RefusedParameters, halt: threading.Event
    ) -> Reply | None:
        """Send a request. A parameter that seems refused joins `suspected`, and sending without it costs no retry."""
        model = request.arm.served_name
        while not halt.is_set():
            body = build_body(request, self._settings.extra_body, self._refused_by_model[model] | suspected)
            try:
                reply = client.chat(body, request)
            except Fault as fault:
                self._stop_if_hopeless(fault, model)
                parameter = fault.refused_parameter(body)
                if not parameter:
                    raise
                suspected[parameter] = substitute_for(parameter)
            else:
                self._note_answer(model, suspected)
                sent = sampling_if_changed(body, request)
                return reply if sent is None else replace(reply, sent=sent)
        return None

    def _announce_retry(self, state: tenacity.RetryCallState) -> None:
        fault = _last_fault(state)
        self._say_once(fault.status, f"{self._settings.url}: {fault}. Trying again.")

    def _note_answer(self, model: str, refused: RefusedParameters) -> None:
        self._models_that_answered.add(model)
        self._failures_in_a_row = 0
        # A parameter is dropped for good only now, since an error that names "temperature" may be quoting a patient.
        self._refused_by_model[model] |= refused
        for name, substitute in refused.items():
            way = f"with `{substitute}`" if substitute else "without it"
            self._say_once((model, name), f"{model} refuses `{name}`; going on {way}.")

    def _say_once(self, subject: object, message: str) -> None:
        # `setdefault` is one step, so of many threads only one finds its own mark.
        mark = object()
        if self._subjects_said.setdefault(subject, mark) is mark:
            note(message)

    def _stop_if_hopeless(self, fault: Fault, model: str) -> None:
        self._on_fault()
        url = self._settings.url
        if fault.is_wrong_key:
            raise _wrong_key(self._settings, fault)
        if fault.is_spent_quota:
            raise IncompleteError(f"{url}: the quota is spent ({fault}). Repeat the command when it is renewed.")
        if fault.is_transient and fault.wait > LONGEST_WAIT:
            raise IncompleteError(f"{url} asks for a wait of {fault.wait:,.0f} s ({fault}). Repeat the command then.")
        if fault.is_wrong_model and model not in self._models_that_answered:
            advice = "Check `model`, `url` (often /v1) and the key."
            raise UnknownModel(f"{url} will not serve '{model}' ({fault}). {advice}", model)

    def _give_up(self, fault: Fault) -> Reply:
        # A rejected request is no outage. Counted as one, the same few would stop every repeat before its other work.
        if fault.is_transient:
            self._failures_in_a_row += 1
        else:
            self._say_once(fault.status, f"{self._settings.url} rejected a request ({fault}). Going on with the rest.")
        if isinstance(fault, Unreachable) or self._failures_in_a_row >= FAILURES_IN_A_ROW:
            raise IncompleteError(f"{self._settings.url} keeps failing ({fault}). Repeat the command to go on.")
        return Reply(error=str(fault))


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, Fault) and error.is_transient


def _last_fault(state: tenacity.RetryCallState) -> Fault:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Fault)
    return fault


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """Double the wait with each try, or wait as long as the server asks if that is longer."""
    # Half of the wait is random, so that requests that failed together do not come back together.
    fixed_half = tenacity.wait_exponential(multiplier=FIRST_WAIT / 2, max=LONGEST_BACKOFF / 2)
    random_half = tenacity.wait_random_exponential(multiplier=FIRST_WAIT / 2, max=LONGEST_BACKOFF / 2)
    backoff = fixed_half(state) + random_half(state)
    return max(backoff, _last_fault(state).wait)
