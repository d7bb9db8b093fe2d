"""Counts what a run folder has spent, against its optional budget."""

import math
import threading
from pathlib import Path

from selfdx.core.errors import IncompleteError
from selfdx.core.records import Usage
from selfdx.core.store import Appender, scan
from selfdx.serve.settings import Budget, Price

LEDGER = "spending.jsonl"


class Spending:
    """Every answer is entered in a ledger, so that a job which restarts itself still has a cap.

    The stored replies would not give the sum, because an unreadable answer is paid for but not kept.
    """

    def __init__(self, cap: Budget, run_folder: Path | None) -> None:
        """With no folder there is no ledger, and the count starts from nothing."""
        self.cap = cap
        self._ledger = Appender(run_folder / LEDGER) if run_folder else None
        # The judge may be charged from a thread of its own.
        self._lock = threading.Lock()
        earlier = scan(run_folder / LEDGER, Usage) if run_folder and (cap.cost or cap.tokens) else []
        self._spent = sum(earlier, Usage())
        self._is_closed = False

    def charge(self, usage: Usage | None, price: Price | None) -> Usage:
        """Enter one answer in the ledger, and return its usage with the cost filled in."""
        usage = usage or Usage()
        if price:
            usage = usage.model_copy(update={"cost": price.of(usage.input_tokens, usage.output_tokens)})
        if usage.input_tokens or usage.output_tokens:
            with self._lock:
                self._spent += usage
                if self._ledger:
                    self._ledger.add(usage)
        return usage

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._ledger:
                self._ledger.close()

    def remains(self) -> bool:
        """Say whether another request may start. None may once the run has ended, even from another thread."""
        tokens = self._spent.input_tokens + self._spent.output_tokens
        is_within = tokens < (self.cap.tokens or math.inf) and self._spent.cost < (self.cap.cost or math.inf)
        return is_within and not self._is_closed

    def exhausted(self) -> IncompleteError:
        tokens = self._spent.input_tokens + self._spent.output_tokens
        return IncompleteError(
            f"The budget is spent: {tokens:,} tokens, at a cost of {self._spent.cost:.4g}. "
            "Raise budget.tokens or budget.cost and repeat the command to go on."
        )
