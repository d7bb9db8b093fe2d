"""Serve the base model and every adapter with one vLLM server, until Ctrl-C.

python serve/launch.py [CONFIG]
"""

from selfdx.cli.options import ConfigName, Out, Overrides, load_experiment
from selfdx.cli.script import run_script
from selfdx.core.store import lock
from selfdx.experiment.serving import print_requests, vllm_deployment
from selfdx.serve.vllm.server import prove_server, start_server


def main(config: ConfigName = "paper", overrides: Overrides = None, out: Out = None) -> None:
    """Keep a vLLM server up with the base and every adapter. `selfdx generate` attaches to it."""
    experiment = load_experiment(config, overrides, out)
    # A deployment is the arms that share a server: the base, its prompts, and an adapter for each seed.
    engine, deployment = vllm_deployment(experiment)

    # Loading a 70B takes minutes, so first check the GPUs, the weights, the port and vLLM itself.
    engine.check(deployment)
    experiment.open_folder()

    # The serving plan chooses the tensor parallelism, the quantisation, the context length and the concurrency.
    with lock(experiment.folder.path / "server.json"), start_server(engine, deployment) as server:
        # vLLM loads an adapter with wrong keys and then ignores it, so each one must be seen to change the model.
        prove_server(server, engine, deployment)
        print_requests(experiment, deployment, server.endpoint)
        server.wait()


if __name__ == "__main__":
    run_script(main)
