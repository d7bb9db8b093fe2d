"""Get a stored reply to each request, asking only for those that are not stored yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from selfdx.core.records import Key, Message, Response, seed_from
from selfdx.core.store import Store
from selfdx.serve.engine import Arm, Reply, Request
from selfdx.serve.pool import EnginePool
from selfdx.serve.settings import Sampling

# Called with each new row, once it is stored.
OnReply = Callable[[Response], None] | None


@dataclass(frozen=True)
class KeyedRequest:
    """A request, with the key under which its reply is filed."""

    pair_id: str
    side: str
    sample: int
    request: Request
    # For a second turn, the side of the first.
    after: str | None = None

    @classmethod
    def seeded(
        cls,
        arm: Arm,
        pair_id: str,
        side: str,
        sample: int,
        turns: tuple[Message, ...],
        sampling: Sampling,
        after: str | None = None,
    ) -> "KeyedRequest":
        """The seed leaves out the arm, so that all arms meet the same draws."""
        seed = seed_from(sampling.seed, pair_id, side, sample)
        return cls(pair_id, side, sample, Request(arm, turns, sampling, seed), after)

    @cached_property
    def hash(self) -> str:
        return self.request.hash

    @property
    def key(self) -> Key:
        return self.request.arm.name, self.pair_id, self.side, self.sample


def respond(
    requests: Sequence[KeyedRequest],
    engines: EnginePool,
    store: Store[Response],
    label: str | None,
    on_reply: OnReply = None,
) -> list[Response]:
    """One row for each request, in order. A failed request gives a row with `error`, and is tried again next time."""

    def ask(missing: list[int]) -> Iterator[Response]:
        for place, reply in engines.ask([requests[index].request for index in missing], label):
            row = _as_row(requests[missing[place]], reply)
            yield row
            if on_reply:
                on_reply(row)

    rows = store.get_or_compute([keyed.hash for keyed in requests], ask)
    return [row.under(keyed.key) for keyed, row in zip(requests, rows, strict=True)]


def stored(requests: Sequence[KeyedRequest], store: Store[Response]) -> list[Response]:
    rows = []
    for keyed in requests:
        row = store.get(keyed.hash)
        if row:
            rows.append(row.under(keyed.key))
    return rows


def _as_row(keyed: KeyedRequest, reply: Reply) -> Response:
    turns = keyed.request.turns
    return Response(
        arm=keyed.request.arm.name,
        pair_id=keyed.pair_id,
        side=keyed.side,
        sample=keyed.sample,
        hash=keyed.hash,
        response=reply.text,
        finish_reason=reply.finish_reason,
        usage=reply.usage,
        error=reply.error,
        sent=reply.sent,
        model=reply.model,
        follow_up=turns[-1]["content"] if len(turns) > 1 else None,
        after=keyed.after,
    )
