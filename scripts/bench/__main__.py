"""Run one benchmark, with torch set up as the `selfdx` command sets it up. docs/benchmarks.md lists them.

python scripts/bench NAME [ARGUMENTS]
"""

import importlib
import sys

from selfdx.cpu.environment import tune_torch

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    tune_torch()
    sys.stdout.reconfigure(line_buffering=True)
    importlib.import_module(sys.argv[1]).main(*sys.argv[2:])
