"""Sends each request to its arm's engine, which is opened only when there is work for it."""

import copy
import gc
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from selfdx.core.console import note, progress
from selfdx.core.errors import InputError, run_checks
from selfdx.core.models.loading import release_memory
from selfdx.core.records import CUT_OFF, Message, Usage
from selfdx.serve.engine import Arm, Complete, Deployment, Reply, Request, UnknownModel
from selfdx.serve.spending import Spending

TRIES_FOR_A_READABLE_ANSWER = 3
IndexedReplies = Generator[tuple[int, Reply], None, None]


class EnginePool:
    """Serves `arms`, given in order of use. One model is loaded at a time, until another is needed."""

    def __init__(self, arms: Sequence[Arm], run_folder: Path, spending: Spending, reply_tokens: int) -> None:
        unpriced = [arm.name for arm in arms if arm.engine.address and not arm.price]
        if spending.cap.cost and unpriced:
            raise InputError(
                f"budget.cost: needs a `price` for {unpriced[0]}, as in {{input: 0.5, output: 3}} a million tokens."
            )
        self._arms = arms
        self._deployments = deployments_of(arms, run_folder, reply_tokens)
        self._spending = spending
        self._checked: set[str] = set()
        # Each is a host, and a model that it refuses.
        self._unknown_models: set[tuple[str, str]] = set()
        self._opened: dict[str, Complete] = {}
        self._opening = threading.Lock()
        self._at_exit = ExitStack()
        self._loaded_engine = ExitStack()
        self._loaded_host: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with closing(self._spending), self._at_exit:
            self.unload()

    def for_other_threads(self) -> Self:
        """A pool with the same arms and budget, and engines of its own. It must load no model, and needs no closing."""
        other = copy.copy(self)
        other._opened, other._loaded_host, other._opening = {}, None, threading.Lock()
        other._at_exit, other._loaded_engine = ExitStack(), ExitStack()
        return other

    def unload(self) -> None:
        if self._loaded_host:
            del self._opened[self._loaded_host]
            self._loaded_host = None
            self._loaded_engine.close()
            gc.collect()
            release_memory()

    def check(self, arms: Sequence[Arm] = ()) -> None:
        """Find what would stop any of these arms (or of all) later, before anything is spent on the first."""
        hosts = dict.fromkeys(arm.host for arm in arms or self._arms)
        run_checks(partial(self._check_host, host) for host in hosts)

    def _check_host(self, host: str) -> None:
        if host not in self._checked:
            deployment = self._deployments[host]
            deployment.arms[0].engine.check(deployment)
            self._checked.add(host)

    def check_fit(self) -> None:
        run_checks(partial(each.arms[0].engine.check_fit, each) for each in self._deployments.values())

    def ask(self, requests: Sequence[Request], label: str | None) -> IndexedReplies:
        """Yield one reply for each request, with its index. An answer that fails its `check` is asked for again."""
        if not requests:
            return
        # Earlier arms have no work left, so a new judge needs neither their keys nor their servers.
        hosts = {request.arm.host for request in requests}
        first_needed = next(place for place, arm in enumerate(self._arms) if arm.host in hosts)
        self.check(self._arms[first_needed:])
        to_ask = dict(enumerate(requests))
        wasted: dict[int, Usage] = {}
        with progress(label, len(requests)) as advance:
            for attempt in range(1, TRIES_FOR_A_READABLE_ANSWER + 1):
                asked, to_ask = to_ask, {}
                for index, reply in self._dispatch(asked):
                    usage = wasted.pop(index, Usage()) + self._charge(asked[index], reply)
                    fault = _fault_in(reply, asked[index])
                    if fault and attempt < TRIES_FOR_A_READABLE_ANSWER:
                        to_ask[index] = _corrected(requests[index], fault, attempt)
                        wasted[index] = usage
                        continue
                    error = f"unreadable answer: {fault}" if fault else reply.error
                    yield index, replace(reply, usage=usage, error=error)
                    advance()

    def _dispatch(self, requests: dict[int, Request]) -> IndexedReplies:
        by_host: dict[str, list[int]] = {}
        for index, request in requests.items():
            by_host.setdefault(request.arm.host, []).append(index)
        # The model that is loaded already goes first.
        for host in sorted(by_host, key=lambda host: host != self._loaded_host):
            unanswered = {index: requests[index] for index in by_host[host]}
            while unanswered:
                try:
                    yield from self._ask_host(host, unanswered)
                except UnknownModel as error:
                    yield from self._go_on_without(host, error, unanswered)

    def _ask_host(self, host: str, unanswered: dict[int, Request]) -> IndexedReplies:
        """Each request leaves `unanswered` as its reply is yielded."""
        indices = list(unanswered)
        if self._spending.remains():
            with self._opening:
                complete = self._open(host)
            replies = complete(list(unanswered.values()), self._spending.remains)
            if isinstance(replies, Generator):
                # If the run stops early, this tells the engine's threads to stop too.
                self._at_exit.callback(replies.close)
            for place, reply in replies:
                unanswered.pop(indices[place], None)
                yield indices[place], reply
        if unanswered and not self._spending.remains():
            raise self._spending.exhausted()
        for index in list(unanswered):
            del unanswered[index]
            yield index, Reply(error="the engine gave no reply to this request")

    def _go_on_without(self, host: str, error: UnknownModel, unanswered: dict[int, Request]) -> IndexedReplies:
        """Hosts retire models. In a panel, that leaves one model's replies missing, and the others go on."""
        self._unknown_models.add((host, error.served_name))
        panel = {(arm.host, arm.model) for arm in self._arms if arm.info}
        refused = [index for index, request in unanswered.items() if request.arm.served_name == error.served_name]
        is_in_the_panel = (host, error.served_name) in panel and all(unanswered[index].arm.info for index in refused)
        if not (refused and is_in_the_panel) or panel <= self._unknown_models:
            raise error
        note(f"{error} Going on with the other models.")
        for index in refused:
            del unanswered[index]
            yield index, Reply(error=str(error))

    def _charge(self, request: Request, reply: Reply) -> Usage:
        usage, price = reply.usage or Usage(), request.arm.price
        if price:
            usage = usage.model_copy(update={"cost": price.of(usage.input_tokens, usage.output_tokens)})
        self._spending.charge(usage)
        return usage

    def _open(self, host: str) -> Complete:
        if host in self._opened:
            return self._opened[host]
        deployment = self._deployments[host]
        engine = deployment.arms[0].engine
        if engine.loads_the_model:
            self.unload()
            self._opened[host] = self._loaded_engine.enter_context(engine.open(deployment))
            self._loaded_host = host
        else:
            self._opened[host] = self._at_exit.enter_context(engine.open(deployment))
        return self._opened[host]


def deployments_of(arms: Sequence[Arm], run_folder: Path, reply_tokens: int) -> dict[str, Deployment]:
    """The arms, grouped by their host."""
    by_host: dict[str, list[Arm]] = {}
    for arm in arms:
        by_host.setdefault(arm.host, []).append(arm)
    return {host: Deployment(together, run_folder, reply_tokens) for host, together in by_host.items()}


def _fault_in(reply: Reply, request: Request) -> str | None:
    if request.check is None or reply.error:
        return None
    try:
        request.check(reply.text or "")
    except ValueError as error:
        fault = " ".join(str(error).split())[:300]
        return f"it was cut off at max_tokens, and {fault}" if reply.finish_reason == CUT_OFF else fault
    return None


def _corrected(request: Request, fault: str, attempt: int) -> Request:
    """At temperature 0 the same request would get the same answer, so the next one says what was wrong."""
    *earlier, last = request.turns
    reminder = (
        f"{last['content']}\n\nAn earlier answer could not be used: {fault}. Answer again, in the form asked for."
    )
    return replace(request, turns=(*earlier, Message(role=last["role"], content=reminder)), seed=request.seed ^ attempt)
