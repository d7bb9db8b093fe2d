"""The stages that load no model, at the usual size and at ten times that.

python scripts/bench scale
"""

import tempfile
from pathlib import Path
from statistics import median

from workload import Cost, Server, selfdx, write_experiment

STAGES = ("generate", "judge", "report", "run")
ARMS = [{"name": "base"}, *({"name": name, "prompt": name} for name in ("prompt-1", "prompt-2", "prompt-3", "none"))]


def run(pairs: int) -> list[Cost]:
    """Five arms, three sides and ten samples: 150 replies a pair, and two probes. `run` does the three stages again."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"arms": ARMS, "sampling": {"samples": 10}, "minimal": "minimal-eval", "probes": ["harmless"]}
        config = write_experiment(Path(folder), Server().url, pairs, **settings)
        return [
            selfdx(stage, config, "--out", Path(folder, "whole" if stage == "run" else "staged")) for stage in STAGES
        ]


def main() -> None:
    print(f"selfdx --help: {median(selfdx('--help').seconds for _ in range(9)):.2f} s", flush=True)
    for stage, usual, large in zip(STAGES, run(100), run(1000), strict=True):
        print(
            f"{stage}: {usual.cpu_seconds:.0f} to {large.cpu_seconds:.0f} CPU s, "
            f"{large.cpu_seconds / usual.cpu_seconds:.1f}x; {usual.megabytes:.0f} to {large.megabytes:.0f} MB"
        )
