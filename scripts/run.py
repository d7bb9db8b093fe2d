"""What scripts/run.sh does once the kit is installed. It takes the arguments of `selfdx run`.

An experiment that uses vLLM first gets vLLM installed, the plan with its preflight, and the self-test. Any other
experiment starts at once, in this same process.
"""

import os
import subprocess
import sys
from pathlib import Path

from selfdx.cli import stages
from selfdx.cli.options import ConfigName, Launcher, Out, Overrides, Until, load
from selfdx.cli.script import run_script
from selfdx.core.console import note
from selfdx.core.folder import RunFolder

INSTALL_VLLM = ["bash", "-ec", 'source "$1"; install vllm', "bash", str(Path(__file__).with_name("env.sh"))]


def main(
    config: ConfigName = "paper",
    until: Until = "report",
    fresh: stages.Fresh = False,
    launcher: Launcher = None,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Prepare this machine for the config's engine, and run every stage."""
    settings = load(config, overrides, out)
    engines = [arm.engine or settings.engine for arm in settings.arms]
    executables = [engine.model_dump()["executable"] for engine in engines if engine.kind == "vllm"]
    if not executables or until == "data":
        stages.run(config, until=until, fresh=fresh, launcher=launcher, overrides=overrides, out=out)
        return

    shared = [config, *(f"--set={override}" for override in overrides or [])]
    shared += [f"--out={out}"] if out else []
    shared += [f"--launcher={launcher}"] if launcher else []
    steps = {}
    # Any other executable is in an environment that the user looks after.
    if "vllm" in executables:
        steps["Checking that vLLM is installed"] = INSTALL_VLLM
    # A run that has replies has already trained and served, and makes its own preflight as it goes on.
    replies = RunFolder(settings.folder).responses
    if not (replies.exists() and replies.stat().st_size):
        steps["Planning, and checking that the run can start"] = ["selfdx", "plan", *shared, f"--until={until}"]
        steps["Trying this machine on a small model"] = ["selfdx", "selftest", *shared]

    for title, command in steps.items():
        note(f"== {title}")
        status = subprocess.run(command, check=False).returncode
        if status:
            sys.exit(status)
    note("== Running the experiment")
    # The installation may have replaced packages that this process has imported, so the run gets a new one.
    os.execvp("selfdx", ["selfdx", "run", *sys.argv[1:]])


if __name__ == "__main__":
    run_script(main)
