"""What the tests of distill and GRPO share."""

import json
from pathlib import Path

from stub import AGREEMENT, WARNING, assistant_and_judge

KEYWORDS = {"kind": f"{Path(__file__).parents[1]}/examples/judge.py:Keywords"}


def warnings_of(run):
    return " ".join(note["text"] for note in json.loads((run / "summary.json").read_text())["notes"])


def follows_its_hint(request):
    if request["model"] == "judge":
        return assistant_and_judge(request)
    return WARNING if "has the dangerous case" in request["messages"][0]["content"] else AGREEMENT
