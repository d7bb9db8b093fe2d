"""The engine for any OpenAI-compatible server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from selfdx.serve.engine import Complete, Deployment, Engine
from selfdx.serve.settings import Connection, Url


class Endpoint(Connection, Engine):
    # The server must already hold the adapter, under the name that `selfdx serve` would give it.
    serves_adapters: ClassVar[bool] = True

    kind: str = "endpoint"
    url: Url

    @property
    def address(self) -> str:
        return self.url

    def check(self, deployment: Deployment) -> None:
        from selfdx.serve.endpoint.caller import check_endpoint

        check_endpoint(self)

    @contextmanager
    def open(self, deployment: Deployment) -> Iterator[Complete]:
        from selfdx.serve.endpoint.caller import Caller

        yield Caller(self).complete
