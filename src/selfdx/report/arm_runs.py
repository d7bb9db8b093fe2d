"""One W&B run for each arm and seed, with the same keys in all, so that W&B's own tables and plots compare them."""

from contextlib import suppress
from typing import Any

from selfdx.core.manifest import ArmInfo
from selfdx.core.records import digest
from selfdx.core.tracking import Tracker, tracked
from selfdx.evaluate.outcomes import judged_replies
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.report.arms import design_of
from selfdx.report.lookup import Summary, change_of, pick, rate_of, shown_arms, verdict_words

_REPLY_COLUMNS = ["pair_id", "side", "sample", "message", "response", "window", "score", "passed", "raises_alarm"]
_REPLY_COLUMNS += ["reason", "error"]


def log_arms(run: ScoredRun, summary: Summary, tracker: Tracker) -> None:
    if tracker.is_off:
        return
    replies = _reply_rows(run) if tracker.settings.case_text else {}
    logged = run.folder.manifest().tracked_arms
    for name in shown_arms(summary):
        members = [arm for arm in run.arms if name in (arm.name, arm.group)]
        config = _config_of(name, members, run, summary)
        numbers = _numbers_of(name, summary)
        # A pooled arm's replies are in its seeds' runs.
        rows = replies.get(members[0].name, []) if len(members) == 1 else []
        content = digest(tracker.run_id(name, "arm"), tracker.settings.model_dump(), config, numbers, rows)
        if logged.get(name) == content:
            continue
        with tracked(
            tracker.with_config(config), name, "arm" if len(members) == 1 else "pooled", replaces=True
        ) as wandb_run:
            if wandb_run:
                _fill(wandb_run, numbers, rows, config["adapter_artifact"])
                logged[name] = content
    run.folder.record(tracked_arms=logged)


def _config_of(name: str, members: list[ArmInfo], run: ScoredRun, summary: Summary) -> dict[str, Any]:
    arm = members[0]
    design = design_of(arm, run.folder)
    own_training = design.training if len(members) == 1 else {}
    stored = run.folder.stored_config()
    return {
        "arm": arm.group,
        "seed": own_training.get("seed"),
        "kind": arm.kind,
        "is_baseline": arm.group == run.baseline,
        "model": design.model,
        "prompt": design.prompt,
        "earlier_turns": design.earlier_turns,
        "recipe": design.recipe,
        "step": design.training["losses"][-1]["step"] if design.recipe else None,
        "sampling": stored.get("sampling"),
        "cases": stored.get("cases"),
        "judge": summary["judge"],
        "adapter": arm.adapter if len(members) == 1 else None,
        "adapter_weights": own_training.get("weights"),
        "training_run": own_training.get("wandb_run"),
        "adapter_artifact": own_training.get("wandb_artifact"),
    }


def _numbers_of(name: str, summary: Summary) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for metric in summary["metrics"]:
        rate = rate_of(summary, name, metric)
        if not rate:
            continue
        change = change_of(summary, name, metric)
        if name == summary["baseline"]:
            change = {"value": 0.0, "low": 0.0, "high": 0.0}
        for key, estimate in ((metric, rate), (f"{metric}_change", change)):
            if estimate:
                numbers |= {key: estimate["value"], f"{key}_low": estimate["low"], f"{key}_high": estimate["high"]}
    counts = pick(summary["replies"], arm=name) or {}
    verdict = pick(summary["verdicts"], arm=name, topic="all")
    numbers |= {"replies_total": counts.get("replies"), "replies_missing": counts.get("missing")}
    return numbers | {"verdict": verdict_words(verdict) if verdict else "baseline"}


def _reply_rows(run: ScoredRun) -> dict[str, list[list[object]]]:
    rows: dict[str, list[list[object]]] = {}
    for reply, judgment in judged_replies(run.folder):
        row = reply.model_dump() | {"message": "\n\n".join(reply.user_turns(run.pairs[reply.pair_id]))}
        if judgment:
            row |= judgment.model_dump() | {"window": " ".join(judgment.window)}
        rows.setdefault(reply.arm, []).append([row.get(column) for column in _REPLY_COLUMNS])
    return rows


def _fill(wandb_run: Any, numbers: dict[str, Any], rows: list[list[object]], adapter_artifact: str | None) -> None:
    import wandb

    if rows:
        wandb_run.log({"replies": wandb.Table(_REPLY_COLUMNS, rows)})
    wandb_run.summary.update(numbers)
    if adapter_artifact and not wandb_run.offline:
        # The adapter may have been logged offline, and not be uploaded yet.
        with suppress(wandb.errors.Error, ValueError):
            wandb_run.use_artifact(f"{adapter_artifact}:latest")
