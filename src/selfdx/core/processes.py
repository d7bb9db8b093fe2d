"""Child processes that cannot outlive this one."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil

# SLURM and torchrun both wait 30 seconds after SIGTERM, and a training process needs most of them to save.
GRACE_SECONDS = 27
# The pipe closes when this process dies, even of SIGKILL, which no handler sees.
_WATCHDOG = f'read _; kill -TERM -"$0" && sleep {GRACE_SECONDS} && kill -KILL -"$0"'


@contextmanager
def owned(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` in its own process group, and stop the whole group on the way out."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    watch = ["sh", "-c", _WATCHDOG, str(child.pid)]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True, **quiet) as watchdog:
        try:
            yield child
        finally:
            _stop(child)
            watchdog.kill()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    # Workers may have left the group, so they are listed before their parent goes.
    family = []
    if child.poll() is None:
        with suppress(psutil.Error):
            family = psutil.Process(child.pid).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    child.wait()
    psutil.wait_procs(family, timeout=2)
