"""Runs train/sft.py with FSDP allowed on a CPU, says whether it sharded, and stops it on request."""

import os
import runpy
import signal
from pathlib import Path


def _say_if_sharded(save):
    def checked(model, rank):
        sharded = all(
            type(parameter).__name__ == "DTensor" for parameter in model.get_base_model().model.layers.parameters()
        )
        print(f"sharded: {sharded}")
        return save(model, rank)

    return checked


def _stop_during_step_two(ending):
    """Only the last process is signalled, so the others must learn of it. A kill finds a checkpoint of step one."""
    from selfdx.train import checkpoint

    def on_step_end(self, args, state, control, **_):
        if state.global_step == 2 and args.process_index == args.world_size - 1:
            os.kill(os.getpid(), ending)

    checkpoint.Checkpoints.on_step_end = on_step_end
    checkpoint.TIME_SHARE = 1e9 if ending == signal.SIGKILL else 1e-9


if __name__ == "__main__":
    import selfdx.train.model

    if "STOP_WITH" in os.environ:
        _stop_during_step_two(signal.Signals[os.environ["STOP_WITH"]])
    selfdx.train.model.adapter_weights = _say_if_sharded(selfdx.train.model.adapter_weights)
    runpy.run_path(str(Path(__file__).parents[2] / "scripts/fsdp_on_cpu.py"), run_name="__main__")
