"""The tutorial's own commands, with a tiny model and fewer pairs and steps."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"


@pytest.mark.slow
def test_the_tutorial_runs_to_a_table_and_a_model(cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "staging"))
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text(), re.S):
        if language == "yaml":
            smaller = block.replace("limit: 24", "limit: 1").replace(
                "steps: 42", "steps: 30, per_cell: 3, validation_pairs: 1"
            )
            # The tiny model learns its four examples by heart, so that it has whole sentences to score.
            smaller = re.sub(r"(?m)^model: .*", f"model: {tiny_model}", smaller)
            smaller = smaller.replace("2.0e-3", "1.0e-2").replace("cut_off: 0.5", "cut_off: 1")
            Path("mine.yaml").write_text(smaller + "controls: false\n")
            continue
        for line in block.splitlines():
            if line.startswith("selfdx "):
                result = cli(*shlex.split(line)[1:])
                assert result.status == 0, (line, result.err)
                printed += result.out
            else:
                printed += subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout
    for words in ("the best of 3 prompts", "as a warning", "train.learning_rate", "\\toprule"):
        assert words in printed
    assert "## What was measured" in Path("my-model/README.md").read_text()
