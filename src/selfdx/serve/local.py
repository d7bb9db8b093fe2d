"""What the engines that load a model's weights on this machine have in common."""

from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import ClassVar

from selfdx.core.errors import Check, InputError, run_checks
from selfdx.core.identity import Identity
from selfdx.core.models.adapter_fit import refuse_another_vocabulary
from selfdx.core.models.hub import check_available, model_identity
from selfdx.core.models.loading import Precision
from selfdx.core.models.machine import Machine, this_machine, what_would_fit
from selfdx.core.models.templates import estimate_tokens
from selfdx.serve.engine import Arm, Deployment, Engine
from selfdx.serve.plan import ServingLoad, ServingPlan

MESSAGE_TOKENS = 1024
QUANTISED_HINT = "To serve on less, use the vllm engine with `quantize`, or name a quantised copy in engine.checkpoint."


class LocalEngine(Engine):
    serves_adapters: ClassVar[bool] = True
    loads_the_model: ClassVar[bool] = True

    precision: Precision = "auto"
    checkpoint: str | None = None

    @abstractmethod
    def plan(self, deployment: Deployment, machine: Machine) -> ServingPlan: ...

    @abstractmethod
    def auto_values(self, model: str) -> dict[str, str]:
        """What `auto` means on this machine, for each setting that allows it."""

    def resolve(self, model: str) -> Identity:
        settings = self.as_identity()
        if "auto" in settings.values():
            settings |= {name: value for name, value in self.auto_values(model).items() if settings[name] == "auto"}
        return {"engine": settings, "weights": model_identity(self.weights_of(model))}

    def check(self, deployment: Deployment) -> None:
        weights = self.weights_of(deployment.arms[0].model)
        check_available(weights)
        checks: list[Check] = []
        for arm in deployment.arms:
            if isinstance(arm.adapter_source, Path) and arm.adapter:
                checks.append(partial(refuse_another_vocabulary, arm.adapter.folder, weights))
        run_checks(checks)

    def check_fit(self, deployment: Deployment) -> None:
        plan = self.plan(deployment, this_machine())
        if not plan.fits:
            advice = what_would_fit(lambda machine: self.plan(deployment, machine).fits)
            raise InputError(f"Serving {plan.model} does not fit: {plan.why}.\n{advice}\n{QUANTISED_HINT}")

    def weights_of(self, model: str) -> str:
        return self.checkpoint or model

    def load_of(self, deployment: Deployment) -> ServingLoad:
        arms = deployment.arms
        ranks = {arm.adapter_folder: _rank(arm) for arm in arms if arm.adapter_folder}
        longest_preamble = max(_preamble_tokens(arm) for arm in arms)
        return ServingLoad(
            model=arms[0].model,
            weights=self.weights_of(arms[0].model),
            engine=self.kind,
            adapter_ranks=list(ranks.values()),
            # The preamble counts twice, since its tokens are only estimated.
            longest_chat=2 * longest_preamble + MESSAGE_TOKENS + deployment.reply_tokens,
        )


def _rank(arm: Arm) -> int:
    if arm.build:
        return arm.build.adapter_rank
    return arm.adapter.rank if arm.adapter else 0


def _preamble_tokens(arm: Arm) -> int:
    return estimate_tokens(sum(len(message["content"]) for message in arm.preamble))
