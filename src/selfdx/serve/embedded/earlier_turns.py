"""The keys and values of conversations that will go on, so that a later turn computes only what is new in it."""

from dataclasses import dataclass

import torch

from selfdx.serve.engine import Request


@dataclass(frozen=True)
class Computed:
    """Some tokens, with their cache in the host's memory. Its shape is [layer, keys or values, head, token, size]."""

    tokens: tuple[int, ...]
    cache: torch.Tensor


class EarlierTurns:
    """Holds each conversation from one turn to the next. One that would not fit in `room` bytes is computed again."""

    def __init__(self, room: float) -> None:
        self._room = room
        self._kept: dict[tuple[object, ...], Computed] = {}

    def keep(self, request: Request, reply: str, computed: Computed) -> None:
        key = (request.arm, *_texts(request), reply.strip())
        # When the room is full, dropping the oldest would drop each conversation just before its next turn.
        if key not in self._kept and computed.cache.nbytes <= self._room:
            self._kept[key] = computed
            self._room -= computed.cache.nbytes

    def take(self, request: Request) -> Computed | None:
        """Hand over what was computed for the turn before this one, if it was kept."""
        computed = self._kept.pop((request.arm, *_texts(request)[:-1]), None)
        if computed:
            self._room += computed.cache.nbytes
        return computed


def _texts(request: Request) -> list[str]:
    return [turn["content"].strip() for turn in request.turns]
