"""The 70B's training, as far as it can be tried with no GPU and no login."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from llama3_tokenizer import write_llama3_tokenizer
from resolved import trainings_of
from selfdx.core.models.templates import estimate_tokens, load_tokenizer
from selfdx.experiment.config_file import load_config
from selfdx.train.methods.method import IGNORED
from selfdx.train.rows import token_rows

pytestmark = pytest.mark.slow

BOS, END_OF_TURN = 128000, 128009


def test_rows_under_llama_3s_own_tokenizer(tmp_path):
    write_llama3_tokenizer(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama"}))
    tokenizer = load_tokenizer(str(tmp_path))
    assert len(tokenizer) == 128256
    for training in trainings_of(load_config("paper", [f"model={tmp_path}"], tmp_path / "run"))[::3]:
        examples = [example for example in training.examples if example["split"] == "train"]
        for example, row in zip(examples, token_rows(training, "train"), strict=True):
            ids, chat = row["input_ids"], example["prompt"] + example["completion"]
            assert (ids[0], ids.count(BOS), ids[-1]) == (BOS, 1, END_OF_TURN)
            assert tokenizer.decode(ids) == tokenizer.apply_chat_template(chat, tokenize=False)
            target = tokenizer.decode([token for token in row["labels"] if token != IGNORED])
            assert target == chat[-1]["content"] + "<|eot_id|>"
            assert len(ids) < 1.05 * estimate_tokens(sum(len(message["content"]) for message in chat))


@pytest.mark.parametrize(
    ("options", "plan"),
    [
        ("--layers=2 8", "fsdp, 8 processes, 1 pass of 1 row"),
        ("--layers=4 --nf4 --gpu-memory=12.5 1", "2 passes of 4 rows, 2 of 4 layers"),
    ],
)
def test_a_few_layers_of_the_70b_take_the_planned_memory(options, plan):
    script = Path(__file__).parents[2] / "scripts/rehearse.py"
    result = subprocess.run([sys.executable, script, *options.split()], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
    assert plan in result.stdout
