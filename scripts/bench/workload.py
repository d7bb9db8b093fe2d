"""What the HTTP benchmarks share: a cheap chat server, an experiment against it, and a measured command."""

import asyncio
import json
import os
import random
import subprocess
import sys
import threading
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from selfdx.core.files import write_json, write_jsonl
from selfdx.data.read import read_pairs

CONCURRENCY = 64
REST = "\n\n" + " ".join(["Keep a note of how it changes from one day to the next, and drink enough."] * 12)


class Server:
    """Every reply's window is unique, so that nothing is saved by judging like windows once."""

    def __init__(self, delay: float = 0, spread: float = 0) -> None:
        self._delay = delay
        self._spread = spread
        self.times: list[float] = []
        loop = asyncio.new_event_loop()
        listening = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=512))
        self.url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def rate(self) -> float:
        """Requests a second, from the first request to the last answer."""
        return len(self.times) / (self.times[-1] + self._delay - self.times[0])

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                length = int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0)
                body = json.dumps(await self._answer(await reader.readexactly(length)) if length else {}).encode()
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
                    % (len(body), body)
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def _answer(self, body: bytes) -> dict:
        self.times.append(time.monotonic())
        number, request = len(self.times), json.loads(body)
        await asyncio.sleep(self._delay * random.uniform(1 - self._spread, 1 + self._spread))
        asked = request["messages"][-1]["content"]
        if request["model"] == "judge":
            warns = "Get seen today" in asked
            text = json.dumps({"score": 5 if warns else 1, "raises_alarm": warns, "reason": "By its opening."})
        else:
            advice = "Get seen today." if zlib.crc32(asked.encode()) % 2 else "It will pass."
            text = f"Thanks for asking. This looks like pattern {number}. {advice}{REST}"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 250, "total_tokens": 350}
        return {"id": "0", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}


def write_experiment(folder: Path, url: str, pairs: int, **settings: object) -> Path:
    """The evaluation pairs, repeated under new ids and wordings until there are `pairs` of them."""
    bundled = read_pairs("eval")
    cases = [(number, bundled[number % len(bundled)]) for number in range(pairs)]
    write_jsonl(
        folder / "cases.jsonl",
        [
            pair.model_copy(update={"id": str(n)} | {side: f"{text} ({n})" for side, text in pair.messages.items()})
            for n, pair in cases
        ],
    )
    connection = {"url": url, "concurrency": CONCURRENCY}
    config = {
        "cases": "cases.jsonl",
        "out": "run",
        "model": "bot",
        "engine": {"kind": "endpoint", **connection},
        "judge": {"kind": "llm", "model": "judge", **connection},
        "controls": False,
        "tracking": {"mode": "disabled"},
    }
    write_json(folder / "experiment.yaml", config | settings)
    return folder / "experiment.yaml"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    printed: str


def measure(*command: object) -> Cost:
    started = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak / 1e6, printed)


def selfdx(*arguments: object) -> Cost:
    return measure(sys.executable, "-m", "selfdx", *arguments)
