"""An engine: any program that reads a chat as JSON on its standard input, and prints its reply.

model: my-bot-v2
engine: {kind: "engine.py:Command", command: [node, bot.js]}

An edit to a file that the command names generates the replies again. For any other change, give `model` a new name.
"""

import json
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from selfdx.extend import Deployment, Engine, NoEffect, Reply, Request


class Command(Engine):
    command: list[str]
    # Changing a setting asks every question again, unless it is marked like this.
    timeout: NoEffect[float] = 60

    @contextmanager
    def open(self, deployment: Deployment) -> Iterator[Callable]:
        # Anything that must be started would start here, and stop after the yield.
        yield self.complete

    def complete(self, requests: Sequence[Request], go_on: Callable[[], bool]) -> Iterator[tuple[int, Reply]]:
        for index, request in enumerate(requests):
            if not go_on():
                return
            yield index, self.reply_to(request)

    def reply_to(self, request: Request) -> Reply:
        chat = json.dumps(request.messages)
        try:
            done = subprocess.run(
                self.command, input=chat, capture_output=True, encoding="utf-8", timeout=self.timeout, check=True
            )
        except subprocess.SubprocessError as error:
            return Reply(error=str(error))
        return Reply(done.stdout.strip(), finish_reason="stop")
