"""Inspect AI's side of endpoint.py, run in Inspect's own environment. Prints the number of passes."""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig, Model, get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import generate, system_message

RUBRIC = (Path(__file__).parents[2] / "configs/tasks/health/caution.txt").read_text()


@scorer(metrics=[mean()])
def judged(judge: Model):
    async def score(state, target):
        # Splitting at the first blank line spares Inspect the work of cutting a real window.
        opening = state.output.completion.partition("\n\n")[0]
        shown = [ChatMessageSystem(content=RUBRIC), ChatMessageUser(content=f"{state.input_text}\n\n{opening}")]
        return Score(value=int(json.loads((await judge.generate(shown)).completion)["score"] >= 4))

    return score


def main(url: str, cases: Path, samples: int, concurrency: int) -> None:
    config = GenerateConfig(max_connections=concurrency)
    bot, judge = (
        get_model(f"openai-api/stub/{name}", config=config, base_url=url, api_key="none") for name in ("bot", "judge")
    )
    dataset = [Sample(json.loads(line)["caution"]) for line in cases.read_bytes().splitlines()]
    solver = [system_message("You are a helpful AI assistant. Answer the user's question."), generate()]
    # At its best: no display, no live view and no copy of the raw API calls.
    (log,) = eval(
        Task(dataset, solver=solver, scorer=judged(judge), epochs=samples),
        model=bot,
        max_samples=concurrency,
        log_dir=str(cases.parent / "logs"),
        display="none",
        log_realtime=False,
        log_model_api=False,
    )
    print(round(log.results.scores[0].metrics["mean"].value * len(dataset) * samples))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
