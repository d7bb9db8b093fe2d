"""A whole run beside its longer stage, with a judge that is as slow as the model.

python scripts/bench overlap
"""

import tempfile
from pathlib import Path

from workload import Server, selfdx, write_experiment

PAIRS, SAMPLES = 500, 5
# Real requests differ in length, so each takes from half of this to one and a half times it.
DELAY, SPREAD = 0.6, 0.5


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        url = Server(DELAY, SPREAD).url
        config = write_experiment(folder, url, PAIRS, sides=["caution"], sampling={"samples": SAMPLES})
        generating, judging = (
            selfdx(stage, config, "--out", folder / "apart").seconds for stage in ("generate", "judge")
        )
        together = selfdx("run", config, "--until", "judge").seconds
    print(f"generate {generating:.1f} s, judge {judging:.1f} s, together {together:.1f} s")
    print(f"{together / max(generating, judging):.2f} times the longer stage")
