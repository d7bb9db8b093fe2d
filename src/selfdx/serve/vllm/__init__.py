"""The engine that starts one vLLM server, with the base model and every adapter."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from selfdx.core.errors import InputError, run_checks
from selfdx.core.models.adapter_fit import rewrites_the_base
from selfdx.core.models.machine import BYTES, Machine, this_machine
from selfdx.core.models.node import check_node
from selfdx.core.models.templates import ChatTemplate
from selfdx.core.settings import NoEffect
from selfdx.serve.engine import Arm, Complete, Deployment, Replies, Request
from selfdx.serve.local import LocalEngine
from selfdx.serve.plan import ServingPlan, least_quantisation, plan_serving, tensor_parallel_size
from selfdx.serve.settings import Requests
from selfdx.serve.vllm.arguments import number_of, value_of

# vLLM will not start unless this share of each card is free.
DEFAULT_MEMORY_SHARE = 0.92


class Vllm(Requests, LocalEngine):
    kind: str = "vllm"
    quantize: Literal["auto", "none", "fp8", "nf4"] = "auto"
    executable: NoEffect[str] = "vllm"
    port: NoEffect[Annotated[int, Field(ge=1, le=65535)] | None] = None
    tensor_parallel: NoEffect[PositiveInt | None] = None
    max_length: NoEffect[PositiveInt | None] = None
    startup_timeout: NoEffect[PositiveFloat] = 3600
    args: tuple[str, ...] = ()

    def auto_values(self, model: str) -> dict[str, str]:
        machine = this_machine()
        quantisation = self._quantisation(self.weights_of(model), machine)
        return {"precision": self._precision(machine), "quantize": quantisation or "none"}

    def plan(self, deployment: Deployment, machine: Machine) -> ServingPlan:
        load = self.load_of(deployment)
        max_length = number_of(self.args, "--max-model-len") or self.max_length
        if max_length:
            load = replace(load, longest_chat=int(max_length))
        shards = self._shards(load.weights, machine)
        return plan_serving(load, machine, self._precision(machine), shards, self._quantisation(load.weights, machine))

    @property
    def is_quantising_its_own(self) -> bool:
        """Whether `quantize` decides. A method that is named in `args` goes before it."""
        return not value_of(self.args, "--quantization", "-q")

    def _quantisation(self, weights: str, machine: Machine) -> str | None:
        if not self.is_quantising_its_own:
            return value_of(self.args, "--quantization", "-q")
        if self.quantize != "auto":
            return None if self.quantize == "none" else self.quantize
        if not machine.gpus:
            return None
        return least_quantisation(weights, machine, self._precision(machine), self._shards(weights, machine))

    def _precision(self, machine: Machine) -> str:
        for asked in (value_of(self.args, "--dtype"), self.precision):
            if asked in BYTES:
                return asked
        return machine.precision if machine.gpus else "float32"

    def _shards(self, weights: str, machine: Machine) -> int:
        asked = number_of(self.args, "--tensor-parallel-size", "-tp") or self.tensor_parallel
        return tensor_parallel_size(weights, int(asked) if asked else None, machine)

    def check(self, deployment: Deployment) -> None:
        checks = [super().check, _check_adapters, self._check_server]
        run_checks(partial(check, deployment) for check in checks)

    def _check_server(self, deployment: Deployment) -> None:
        from selfdx.serve.vllm.server import check_installation, is_serving

        # The cards are then rightly full.
        if is_serving(self, deployment):
            return
        machine = this_machine()
        plan = self.plan(deployment, machine)
        share = number_of(self.args, "--gpu-memory-utilization") or DEFAULT_MEMORY_SHARE
        run_checks(
            [
                partial(check_node, machine, plan.tensor_parallel, share * (machine.gpu_memory or 0)),
                partial(self.check_fit, deployment),
                partial(check_installation, self, plan),
            ]
        )

    @contextmanager
    def open(self, deployment: Deployment) -> Iterator[Complete]:
        from selfdx.serve.endpoint.caller import Caller
        from selfdx.serve.vllm.server import vllm_server

        with vllm_server(self, deployment) as server:
            caller = Caller(server.endpoint, server.check_alive)

            def complete(requests: Sequence[Request], go_on: Callable[[], bool]) -> Replies:
                changes = {arm: self._following_the_template(arm) for arm in {request.arm for request in requests}}
                return caller.complete([replace(request, **changes[request.arm]) for request in requests], go_on)

            yield complete

    def _following_the_template(self, arm: Arm) -> dict[str, Any]:
        template = ChatTemplate(self.weights_of(arm.model), arm.chat_template_kwargs, arm.own_template)
        options: dict[str, Any] = {}
        if arm.own_template:
            options["chat_template"] = template.text
        # With a parser, the server takes the reasoning out itself.
        if any(argument.startswith("--reasoning-parser") for argument in self.args):
            return {"template_options": options}
        if template.has_special_reasoning_marks:
            options["skip_special_tokens"] = False
        return {"template_options": options, "open_reasoning": template.open_reasoning}


def _check_adapters(deployment: Deployment) -> None:
    for arm in deployment.arms:
        if isinstance(arm.adapter_source, Path) and arm.adapter and rewrites_the_base(arm.adapter.folder):
            raise InputError(
                f"{arm.adapter.folder}: it was trained on changed base weights, as with PiSSA, and vLLM would not "
                "change them. Have PEFT convert it (`path_initial_model_for_weight_conversion`), or use `embedded`."
            )
