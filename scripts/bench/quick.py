"""A release's `quick` config, whole and from nothing, run by that release's code and then by this one's.

python scripts/bench quick [COMMIT]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from workload import UNTUNED, measure

ROOT = Path(__file__).parents[2]


def rows(path: Path) -> dict[tuple, dict]:
    parsed = map(json.loads, path.read_bytes().splitlines())
    return {(row["arm"], row["pair_id"], row["side"]): row for row in parsed}


def run(code: Path, config: Path, out: Path) -> float:
    cost = measure(*UNTUNED, f"PYTHONPATH={code / 'src'}", sys.executable, "-m", "selfdx", "run", config, "--out", out)
    training = json.loads((out / "adapters/sft/seed-0/training.json").read_bytes())
    replies = rows(out / "responses.jsonl").values()
    tokens = sum(reply["usage"]["output_tokens"] for reply in replies)
    print(f"{out.name}: {cost.seconds:.0f} s, of which {training['seconds']:.0f} training in {training['precision']}")
    print(f"  validation loss {training['validation_loss']:.3f}; {len(replies)} replies of {tokens} tokens in all")
    return cost.seconds


def main(commit: str = "e2cd3c0") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, release = Path(scratch), Path(scratch, "code")
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, release], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=release, check=True)
        before = run(release, release / "configs/quick.yaml", folder / "release")
        now = run(ROOT, release / "configs/quick.yaml", folder / "now")
        theirs, ours = (rows(folder / name / "responses.jsonl") for name in ("release", "now"))
    same = sum(ours[key]["response"] == row["response"] for key, row in theirs.items())
    print(f"{now / before:.2f} of the release's time; {same} replies are the same")
