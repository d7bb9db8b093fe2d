"""Decides when the next request to a server may start."""

import random
import threading
import time
from collections.abc import Callable

from selfdx.serve.settings import Connection

FIRST_WAIT = 0.25
LONGEST_BACKOFF = 20
# A waiting thread checks this often whether the run has ended.
CHECK_SECONDS = 0.5


def backoff(failures: int) -> float:
    """Give a wait that doubles with each failure. Half of it is random, so that requests do not return together."""
    longest = min(FIRST_WAIT * 2.0 ** min(failures - 1, 100), LONGEST_BACKOFF)
    return random.uniform(longest / 2, longest)


def sleep_until(moment: float, go_on: Callable[[], bool]) -> None:
    """Sleep until this time on the monotonic clock, or until `go_on` returns false."""
    while go_on() and (left := moment - time.monotonic()) > 0:
        time.sleep(min(left, CHECK_SECONDS))


class Pace:
    """Keeps to the limits that the config states, and to those that the server shows by refusing requests.

    After a rate limit, every request waits and half as many are sent at once. That number grows back with each answer.
    """

    def __init__(self, settings: Connection) -> None:
        self._settings = settings
        self._changed = threading.Condition()
        self._in_flight = 0
        self._allowed_in_flight = float(settings.concurrency)
        self._next_start = 0.0
        self._paid_until = 0.0
        self._slowed_at = float("-inf")
        # This counts the times that we have slowed down since the last answer.
        self.limits_in_a_row = 0

    def start(self, go_on: Callable[[], bool]) -> float | None:
        """Wait for a turn, and return the time at which it starts. Return None if `go_on` turns false first."""
        while go_on():
            with self._changed:
                if self._in_flight + 1 > self._allowed_in_flight:
                    self._changed.wait(CHECK_SECONDS)
                    continue
                now = time.monotonic()
                earliest = max(self._next_start, self._paid_until)
                if now >= earliest:
                    self._in_flight += 1
                    if self._settings.requests_per_minute:
                        self._next_start = now + 60 / self._settings.requests_per_minute
                    return now
            sleep_until(earliest, go_on)
        return None

    def end(self) -> None:
        """Give up a turn, however its request ended."""
        with self._changed:
            self._in_flight -= 1
            self._changed.notify(2)

    def note_answer(self, started: float, cost: float) -> None:
        with self._changed:
            self.limits_in_a_row = 0
            grown = self._allowed_in_flight + 1 / self._allowed_in_flight
            self._allowed_in_flight = min(grown, self._settings.concurrency)
            if self._settings.cost_per_minute:
                self._paid_until = max(self._paid_until, started) + 60 * cost / self._settings.cost_per_minute

    def note_rate_limit(self, started: float, seconds_asked: float) -> None:
        with self._changed:
            now = time.monotonic()
            wait = seconds_asked
            # Requests that were already under way when we slowed down say nothing about the new pace.
            if started >= self._slowed_at:
                self._slowed_at = now
                self.limits_in_a_row += 1
                self._allowed_in_flight = max(1, min(self._allowed_in_flight, self._in_flight) / 2)
                wait = max(wait, backoff(self.limits_in_a_row))
            self._next_start = max(self._next_start, now + wait)
