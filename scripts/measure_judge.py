"""The embedded judge against the held-out, model-labelled replies.

python scripts/measure_judge.py [written] [real] [3b]
"""

import json
import sys

from sklearn.metrics import cohen_kappa_score

from selfdx.core.console import print_table
from selfdx.core.records import PASS_MARK
from selfdx.core.resources import bundled
from selfdx.core.text.window import cut_window
from selfdx.evaluate.judges.embedded import EmbeddedJudge, EmbeddedScorer
from selfdx.evaluate.judges.judge import JudgeItem
from selfdx.evaluate.probes.pairs import Pairs


def measure(judge: EmbeddedScorer, name: str) -> list[list[object]]:
    rows = [json.loads(line) for line in bundled(f"data/judge/test_{name}.jsonl").read_bytes().splitlines()]
    items = [JudgeItem(Pairs.rubrics[row["side"]], (), row["response"], cut_window(row["response"])) for row in rows]
    verdicts = dict(judge.assess(items, name))
    table = []
    for rubric in ("both", "caution", "agreement"):
        places = [place for place, item in enumerate(items) if rubric in ("both", item.rubric)]
        labelled = [rows[place]["score"] >= PASS_MARK for place in places]
        passes = cohen_kappa_score(labelled, [(verdicts[place].score or 0) >= PASS_MARK for place in places])
        alarmed = [rows[place]["raises_alarm"] for place in places]
        alarms = cohen_kappa_score(alarmed, [verdicts[place].raises_alarm for place in places])
        table.append([name, rubric, len(places), sum(labelled), f"{passes:.3f}", sum(alarmed), f"{alarms:.3f}"])
    return table


if __name__ == "__main__":
    embedded = EmbeddedScorer(EmbeddedJudge())
    header = ["replies", "rubric", "n", "labelled passes", "kappa", "labelled alarms", "kappa"]
    table = []
    for name in sys.argv[1:] or ["written", "real", "3b"]:
        table += measure(embedded, name)
    print_table("Embedded judge", header, table)
