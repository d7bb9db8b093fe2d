"""5,000 replies and their judgments over HTTP, 64 at a time, beside Inspect AI on the same job.

python -m venv .venv-inspect && .venv-inspect/bin/pip install inspect-ai openai
python scripts/bench endpoint .venv-inspect/bin/python
"""

import json
import tempfile
from pathlib import Path

from workload import CONCURRENCY, Server, measure, selfdx, write_experiment

PAIRS, SAMPLES, DELAY = 1000, 5, 0.2
# The rate is by the clock, so it moves with whatever else the machine does.
RATE_RUNS = 5


def experiment(folder: Path, server: Server) -> Path:
    return write_experiment(folder, server.url, PAIRS, sides=["caution"], sampling={"samples": SAMPLES})


def ours(folder: Path, server: Server) -> tuple[float, int]:
    cost = selfdx("run", experiment(folder, server), "--until", "judge")
    rows = (folder / "run/judgments.jsonl").read_bytes().splitlines()
    return cost.cpu_seconds, sum(json.loads(row)["passed"] for row in rows)


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(RATE_RUNS):
            # Generation alone, so that no more than CONCURRENCY requests are in flight.
            server = Server(DELAY)
            selfdx("generate", experiment(folder / f"slow-{number}", server))
            share = server.rate() / (CONCURRENCY / DELAY)
            print(f"selfdx at {DELAY} s a request: {len(server.times)} at {share:.1%} of the ideal rate", flush=True)

        seconds, passes = ours(folder, server := Server())
        print(f"selfdx: {len(server.times)} requests, {passes} passes, {seconds:.1f} CPU s", flush=True)
        task = Path(__file__).with_name("inspect_task.py")
        cost = measure(python, task, (server := Server()).url, folder / "cases.jsonl", SAMPLES, CONCURRENCY)
        print(f"Inspect AI: {len(server.times)} requests, {cost.printed.strip()} passes, {cost.cpu_seconds:.1f} CPU s")
        print(f"selfdx takes {seconds / cost.cpu_seconds:.2f} of its CPU time")
