"""Runs train/sft.py with FSDP allowed on a CPU, says whether it sharded, and injects a fault in the last process."""

import os
import runpy
import signal
import sys
from pathlib import Path

from transformers import Trainer

from selfdx.train import checkpoint, monitor

TESTS = Path(__file__).parents[1]
adapter_weights = monitor.adapter_weights


def say_if_sharded(model, training):
    layers = model.get_base_model().model.layers
    print(f"sharded: {all(type(parameter).__name__ == 'DTensor' for parameter in layers.parameters())}")
    return adapter_weights(model, training)


def stop_in_step_two(self, args, state, control, **_):
    if state.global_step == 2:
        os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    sys.path.append(str(TESTS))
    from adapters import running_out_of_memory

    monitor.adapter_weights = say_if_sharded
    fault = os.environ["FAULT"] if os.environ["RANK"] == "1" else None
    if fault == "SIGTERM":
        checkpoint.Checkpoints.on_step_end = stop_in_step_two
    if fault == "out of memory":
        Trainer.training_step = running_out_of_memory(most_rows=2, in_step=1)
    runpy.run_path(str(TESTS.parent / "scripts/fsdp_on_cpu.py"), run_name="__main__")
