"""scripts/run.sh, in a copy of the scripts whose `install` and `selfdx` only write down how they were called."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture
def run_script(tmp_path):
    scripts, programs = tmp_path / "scripts", tmp_path / "bin"
    scripts.mkdir()
    programs.mkdir()
    for name in ("run.sh", "run.py"):
        shutil.copy(SCRIPTS / name, scripts)
    (scripts / "env.sh").write_text(f'ROOT="{tmp_path}"\ninstall() {{ echo install "$@" >>calls; }}\n')
    (programs / "selfdx").write_text('#!/bin/sh\necho "$@" >>calls\n[ "$1" != "$FAILING" ]\n')
    (programs / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    for program in programs.iterdir():
        program.chmod(0o755)

    def run(*arguments, failing=""):
        environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "FAILING": failing}
        result = subprocess.run([scripts / "run.sh", *arguments], cwd=tmp_path, env=environment)
        return result.returncode, (tmp_path / "calls").read_text().splitlines()

    return run


def test_a_config_on_vllm_is_installed_planned_and_tried_before_it_runs(run_script):
    status, calls = run_script("quick", "--fresh", "--set", "engine.kind=vllm")
    assert status == 0
    assert calls == [
        "install",
        "install vllm",
        "plan quick --set=engine.kind=vllm --until=report",
        "selftest quick --set=engine.kind=vllm",
        "run quick --fresh --set engine.kind=vllm",
    ]


def test_a_failed_preflight_stops_the_script(run_script):
    assert run_script("paper", failing="plan") == (1, ["install", "install vllm", "plan paper --until=report"])


def test_a_run_that_has_replies_goes_straight_on(run_script, tmp_path):
    (tmp_path / "runs/paper").mkdir(parents=True)
    (tmp_path / "runs/paper/responses.jsonl").write_text("{}\n")
    assert run_script("paper", "--set", "engine.executable=/opt/vllm") == (
        0,
        ["install", "run paper --set engine.executable=/opt/vllm"],
    )


def test_any_other_config_runs_at_once_whatever_its_name(run_script, experiment, tmp_path):
    config = experiment(name="paper", limit=1)
    assert run_script(config, "--until", "generate") == (0, ["install"])
    assert (tmp_path / "run/responses.jsonl").read_text()
