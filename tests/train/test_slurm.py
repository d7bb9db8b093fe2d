"""The jobs' handling of signals. Shell functions stand in for SLURM's commands."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

REQUEUE = Path(__file__).parents[2] / "scripts/slurm/requeue.sh"
COMMAND = "trap 'sleep 0.1; echo saved; exit 143' TERM; echo started; while :; do sleep 0.02; done"
STAND_INS = """
scontrol() { echo "$@"; }
srun() { exec "$@"; }
scancel() { echo "$@"; kill -TERM $!; }
"""
ARRAY = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "2"}


@pytest.mark.parametrize(
    ("prefix", "variables", "ending", "printed"),
    [
        ("", {}, signal.SIGTERM, "saved\n"),
        ("", {}, signal.SIGUSR1, "saved\nrequeue 7\n"),
        ("", ARRAY, signal.SIGUSR1, "saved\nrequeue 7_2\n"),
        ("srun", {}, signal.SIGUSR1, "--signal=TERM 7\nsaved\nrequeue 7\n"),
    ],
)
def test_a_job_lets_its_command_save_and_requeues_itself_alone_at_its_time_limit(prefix, variables, ending, printed):
    job = f'set -euo pipefail; {STAND_INS} source {REQUEUE}; run_or_requeue {prefix} bash -c "$0"'
    environment = os.environ | {"SLURM_JOB_ID": "7"} | variables
    with subprocess.Popen(["bash", "-c", job, COMMAND], env=environment, stdout=subprocess.PIPE, text=True) as running:
        assert running.stdout.readline() == "started\n"
        running.send_signal(ending)
        assert running.stdout.read() == printed
    assert running.returncode == 143
