"""Answers several requests at a time, each on a thread."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import TypeVar

from selfdx.serve.engine import Replies, Reply, Request

Resource = TypeVar("Resource")


def answer_in_threads(
    answer: Callable[[Resource, Request, Callable[[], bool]], Reply | None],
    resources: Sequence[AbstractContextManager[Resource]],
    requests: Sequence[Request],
    go_on: Callable[[], bool],
) -> Replies:
    """Yield each reply with its request's index. After an error, the requests in flight still finish.

    Args:
        answer: Answers one request. It may give None once its last argument says that the run has stopped.
        resources: What each thread answers with, such as a connection. There are no more of them than requests.
        requests: What to ask.
        go_on: No request starts once this returns false.
    """
    # A worker takes the index of a request, or None when it should end.
    todo: SimpleQueue[int | None] = SimpleQueue()
    done: SimpleQueue[tuple[int, Reply | None]] = SimpleQueue()
    errors: list[BaseException] = []
    halt = threading.Event()

    def is_running() -> bool:
        return not halt.is_set() and go_on()

    def work(resource: AbstractContextManager[Resource]) -> None:
        with resource as own:
            while (index := todo.get()) is not None:
                try:
                    done.put((index, answer(own, requests[index], is_running)))
                except BaseException as error:
                    errors.append(error)
                    halt.set()
                    done.put((index, None))

    for index, resource in enumerate(resources):
        todo.put(index)
        # The threads are daemons, so that Ctrl-C does not wait for a call that hangs.
        threading.Thread(target=work, args=(resource,), daemon=True).start()

    not_started = deque(range(len(resources), len(requests)))
    in_flight = len(resources)
    try:
        while in_flight:
            index, reply = done.get()
            in_flight -= 1
            if reply:
                yield index, reply
            # A new request starts only once a reply is stored, so a kill loses no more than `concurrency`.
            if not_started and is_running():
                todo.put(not_started.popleft())
                in_flight += 1
    finally:
        halt.set()
        for _ in resources:
            todo.put(None)
    if errors:
        raise errors[0]
