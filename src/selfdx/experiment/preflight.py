"""Everything that would stop a run, found in its first minute and listed at once."""

from collections.abc import Sequence
from functools import partial

from selfdx.core.build import Build
from selfdx.core.errors import Check, run_checks
from selfdx.core.identity import changes
from selfdx.core.tracking import say_where_runs_go
from selfdx.evaluate.judges.judge import Scorer
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.identity import judge_identity
from selfdx.experiment.migration import current_manifest
from selfdx.serve.pool import EnginePool


def preflight(experiment: Experiment, builds: Sequence[Build], engines: EnginePool, judge: Scorer | None) -> None:
    """`builds` are those still to run. Nothing is loaded, and no weights are downloaded."""
    checks: list[Check] = [build.check for build in builds]
    checks.append(engines.check)
    if builds:
        checks += [engines.check_fit, partial(say_where_runs_go, experiment.tracker)]
    if judge:
        judged_by = current_manifest(experiment.folder, experiment.config).judge
        has_judged_here = judged_by and not changes(judged_by, judge_identity(experiment.config))
        checks.append(judge.check if has_judged_here else judge.try_out)
    run_checks(checks)
