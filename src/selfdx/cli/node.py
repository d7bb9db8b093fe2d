"""Commands for a GPU node: plan, fetch, test and serve."""

import json
import shlex
import time
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from selfdx.cli.options import AsJson, ConfigName, Launcher, Out, Overrides, Until, load, load_experiment
from selfdx.core.errors import InputError, SeveralProblems

if TYPE_CHECKING:
    from selfdx.experiment.plan import Plan
    from selfdx.serve.engine import Arm, Deployment

app = Typer()


@app.command()
def plan(
    config: ConfigName = "paper",
    gpus: Annotated[int | None, Option(min=0, help="Plan for another machine, with this many GPUs.")] = None,
    gpu_memory: Annotated[float | None, Option(min=1, metavar="GB", help="Memory of each of its GPUs.")] = None,
    host_memory: Annotated[float | None, Option(min=1, metavar="GB", help="Its RAM.")] = None,
    disk: Annotated[float | None, Option(min=1, metavar="GB", help="Its free disk.")] = None,
    until: Until = "report",
    launcher: Launcher = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit 1 for any problem, and not only if it does not fit.")
    ] = False,
    as_json: AsJson = False,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Will it fit and start, and what will it take? Downloads no weights."""
    from selfdx.core.console import print_json
    from selfdx.core.models.machine import GIB, Machine, this_machine, what_would_fit
    from selfdx.experiment.pipeline import problems_ahead, stages_until
    from selfdx.experiment.plan import plan_experiment

    experiment = load_experiment(config, overrides, out, launcher, trains=True)
    if gpus is not None:
        machine = Machine(
            gpus=gpus,
            gpu_memory=gpu_memory * GIB if gpu_memory else None,
            host_memory=host_memory * GIB if host_memory else None,
            disk=disk * GIB if disk else None,
            precision="bfloat16" if gpus else "float32",
        )
    elif gpu_memory or host_memory or disk:
        raise InputError("--gpus: give it too, to describe another machine. It may be 0.")
    else:
        machine = this_machine()
    found = plan_experiment(experiment, machine, is_here=gpus is None)
    advice = None
    if found.faults:
        advice = what_would_fit(lambda other: not plan_experiment(experiment, other).faults)
    # Nothing can be checked on a machine that is only described.
    problems = problems_ahead(experiment, stages_until(until)) if gpus is None else []
    if as_json:
        print_json(found.as_json() | {"advice": advice, "problems": problems})
    else:
        _print_plan(experiment.config.name, found, advice)
        if problems:
            print(SeveralProblems(problems))
    raise Exit(1 if found.faults or (strict and problems) else 0)


def _print_plan(name: str, plan: "Plan", advice: str | None) -> None:
    from selfdx.core.console import print_table
    from selfdx.experiment.plan_text import rows_of

    print_table(f"{name} on a machine with {plan.machine}", ["", "estimate"], rows_of(plan))
    for requirement in plan.requirements:
        print(f"Requires {requirement}.")
    for fault in plan.faults:
        print(f"Does not fit: {fault}.")
    print(advice or "It fits.")


@app.command()
def fetch(config: ConfigName = "paper", overrides: Overrides = None, out: Out = None) -> None:
    """Download the models ahead, for a node with no internet."""
    from selfdx.experiment import plan

    for folder in plan.fetch(load_experiment(config, overrides, out)):
        print(folder)


@app.command()
def selftest(
    config: ConfigName = "paper",
    launcher: Launcher = None,
    model: Annotated[str | None, Option(help="The small model that stands in.", show_default="a random Llama")] = None,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Take this node through two steps, a save and a served reply, on a small model."""
    from selfdx.experiment.selftest import self_test

    print(self_test(load(config, overrides, out), launcher, model))


@app.command()
def serve(config: ConfigName = "paper", overrides: Overrides = None, out: Out = None) -> None:
    """Keep a vLLM server up with the base and every adapter. `generate` attaches to it."""
    from selfdx.core.store import lock
    from selfdx.serve.vllm import Vllm
    from selfdx.serve.vllm.server import vllm_server

    experiment = load_experiment(config, overrides, out)
    on_vllm: list[tuple[Vllm, Deployment]] = []
    for deployment in experiment.deployments:
        first = deployment.arms[0]
        if isinstance(first.engine, Vllm) and first is not experiment.judge_arm:
            on_vllm.append((first.engine, deployment))
    if len(on_vllm) != 1:
        raise InputError("engine.kind: `serve` needs exactly one model on vllm. Try --set engine.kind=vllm.")
    engine, deployment = on_vllm[0]
    engine.check(deployment)
    experiment.open_folder()
    with lock(experiment.folder.path / "server.json"), vllm_server(engine, deployment) as server:
        for arm in deployment.arms:
            if arm is not experiment.judge_arm:
                command = _curl_command(arm, server.endpoint.url, experiment.config.sampling.max_tokens)
                print(f"# {arm.name}\n{command}\n")
        print("Serving. Ctrl-C stops it.", flush=True)
        while True:
            server.check_alive()
            time.sleep(1)


def _curl_command(arm: "Arm", url: str | None, max_tokens: int) -> str:
    from selfdx.core.models.templates import SAMPLE_CHAT

    body = {"model": arm.served_name, "messages": [*arm.preamble, SAMPLE_CHAT[-1]], "max_tokens": min(max_tokens, 400)}
    if arm.chat_template_kwargs:
        body["chat_template_kwargs"] = dict(arm.chat_template_kwargs)
    return f"curl {url}/chat/completions -H 'Content-Type: application/json' -d {shlex.quote(json.dumps(body))}"
