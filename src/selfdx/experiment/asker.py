"""Asking arms outside the experiment's own stages, as the companion studies and the case writer do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from selfdx.core.records import Response
from selfdx.core.store import Store
from selfdx.experiment.experiment import Experiment
from selfdx.serve.engine import Arm
from selfdx.serve.pool import EnginePool
from selfdx.serve.respond import KeyedRequest, respond


@dataclass
class Asker:
    engines: EnginePool
    store: Store[Response]
    # Every reply that this run has used so far, whether it was new or already stored.
    replies: list[Response] = field(default_factory=list)

    def ask(self, requests: Sequence[KeyedRequest], label: str) -> list[Response]:
        """Return a reply to each request, in order. Only those that are not stored yet are sent."""
        replies = respond(requests, self.engines, self.store, label)
        self.replies += replies
        return replies

    def problems(self) -> list[str]:
        """Return a message about the failed requests, or an empty list if there were none."""
        errors = [reply.error for reply in self.replies if reply.error]
        if not errors:
            return []
        count = f"{len(errors)} of {len(self.replies)} answers are missing"
        return [f"{count} (the first: {errors[0]}). Repeat the command to ask for them again."]


@contextmanager
def asking(experiment: Experiment, arms: Sequence[Arm], path: Path, room: int = 0) -> Iterator[Asker]:
    """Open the arms' engines and a store of replies. At the end, the file holds just the replies that were used.

    Args:
        experiment: Gives the budget, and the run folder in which spending is recorded.
        arms: The arms that will be asked. With none, the run folder is left untouched.
        path: The JSON Lines file in which replies are stored.
        room: The most tokens in a request and its reply. The kit's own vLLM allows a chat of at least this length.
    """
    engines = experiment.engines_for(arms, room) if arms else experiment.unrecorded_engines_for([])
    with engines, Store(path, Response) as store:
        asker = Asker(engines, store)
        yield asker
        store.commit(asker.replies)
