"""Run one benchmark. docs/benchmarks.md describes them.

python scripts/bench NAME [ARGUMENTS]

NAME is gpu, training, generation, endpoint, overlap or scale.
"""

import importlib
import sys

NAMES = ("gpu", "training", "generation", "endpoint", "overlap", "scale")

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in NAMES:
        sys.exit(__doc__)
    sys.stdout.reconfigure(line_buffering=True)
    importlib.import_module(sys.argv[1]).main(*sys.argv[2:])
