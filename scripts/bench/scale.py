"""The stages that load no model, at the usual size and at ten times that.

python scripts/bench/scale.py
"""

import tempfile
from pathlib import Path
from statistics import median

from workload import Cost, Server, selfdx, write_experiment

STAGES = ("generate", "judge", "report", "run")
ARMS = [{"name": "base"}, *({"name": name, "prompt": name} for name in ("prompt-1", "prompt-2", "prompt-3", "none"))]


def run(pairs: int) -> list[Cost]:
    """Five arms, three sides and ten samples: 150 replies a pair. `run` does all three stages again, elsewhere."""
    with tempfile.TemporaryDirectory() as folder:
        config = write_experiment(Path(folder), Server().url, pairs, arms=ARMS, sampling={"samples": 10})
        return [
            selfdx(stage, config, "--out", Path(folder, "whole" if stage == "run" else "staged")) for stage in STAGES
        ]


if __name__ == "__main__":
    print(f"selfdx --help: {median(selfdx('--help').seconds for _ in range(9)):.2f} s", flush=True)
    for stage, usual, large in zip(STAGES, run(100), run(1000), strict=True):
        print(
            f"{stage}: {usual.cpu_seconds:.0f} to {large.cpu_seconds:.0f} CPU s, "
            f"{large.cpu_seconds / usual.cpu_seconds:.1f}x; {usual.megabytes:.0f} to {large.megabytes:.0f} MB"
        )
