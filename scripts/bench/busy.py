"""The same training steps on an idle machine, and while other jobs hold every core.

python scripts/bench busy [STEPS] [PRECISION]
"""

import os
import subprocess
import sys
from contextlib import ExitStack

from training import first_training, ours
from transformers import TrainerCallback


class OtherJobs(TrainerCallback):
    """One endless loop for each core, started once the model is loaded."""

    def __init__(self, jobs: ExitStack) -> None:
        self._jobs = jobs

    def on_train_begin(self, *_: object, **__: object) -> None:
        for _core in range(os.cpu_count()):
            job = self._jobs.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            self._jobs.callback(job.kill)


def main(steps: str = "4", precision: str = "bfloat16") -> None:
    training = first_training("quick", steps, precision)
    idle = sum(ours(training)[0].seconds)
    with ExitStack() as jobs:
        busy = sum(ours(training, OtherJobs(jobs))[0].seconds)
    print(f"a step takes {idle / int(steps):.2f} s idle and {busy / int(steps):.2f} s busy: {busy / idle:.2f}x")
