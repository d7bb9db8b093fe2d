"""Take an arm away: its adapter or a merged model, with the tokenizer and a card of what was measured."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from selfdx.core.errors import InputError
from selfdx.core.files import write_text
from selfdx.core.folder import RunFolder
from selfdx.core.manifest import ArmInfo
from selfdx.core.models.adapters import SETTINGS, WEIGHTS, open_adapter
from selfdx.core.models.hub import locate
from selfdx.core.models.templates import ChatTemplate, saved_template
from selfdx.core.records import nearest
from selfdx.evaluate.scored_run import ScoredRun
from selfdx.experiment.config_file import load_config
from selfdx.report.arms import ArmDesign, design_of
from selfdx.report.blocks import Table
from selfdx.report.lookup import Summary, percent, pick, rate_of, verdict_words
from selfdx.report.summary import summarise

_CARD = """\
---
{base}library_name: {library}
pipeline_tag: text-generation
tags: [selfdx, lora]
---

# {name}

`{model}` with a LoRA adapter{merged}, exported from the selfdx run `{run}`.

**For research only.** It is not a medical device, and its replies are not medical advice. The base model's
licence applies.

## Use

{prompt}

## What was measured

On {pairs} pairs, judged by `{judge}`. Percent, with 95% intervals.{verdict}

{rates}
## Limits

- Only the first two sentences of each reply were scored. The cases that ship with selfdx are model-written, and no
  clinician has seen them.
{limits}"""
_ROUNDED = (
    "The rates are those of the unmerged adapter. Merging rounds it to the weights' precision, so replies can differ."
)


def export(run_folder: Path, arm_name: str, to: Path, *, merge: bool = False) -> None:
    folder = RunFolder(run_folder)
    arm = _adapted_arm(folder, arm_name)
    if to.exists() and (to.is_file() or any(to.iterdir())):
        raise InputError(f"--to: {to} is not an empty folder.")
    config = load_config(run_folder.resolve())
    settings = next(each for each in config.arms if each.name == arm.name.partition("/")[0])
    adapter = run_folder / arm.adapter if arm.adapter else Path(settings.adapter or "")
    if open_adapter(adapter).hash != folder.manifest().hashes["adapters"].get(arm.name):
        raise InputError(f"{adapter}: it has changed since the run's replies were made. Run `selfdx run` first.")
    # The figures are worked out afresh, since summary.json may be older than the judgments.
    summary = summarise(ScoredRun.read(folder, config.report), config.name)
    design = design_of(arm, folder)
    model = str(arm.model)
    kwargs = config.chat_template_kwargs if settings.chat_template_kwargs is None else settings.chat_template_kwargs

    to.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=to.parent) as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        if merge:
            from selfdx.core.models.merge import merge as merge_weights

            merge_weights(locate(model), adapter, draft, design.training.get("precision"))
        else:
            for name in (WEIGHTS, SETTINGS):
                shutil.copyfile(adapter / name, draft / name)
        _save_tokenizer(ChatTemplate(model, kwargs, saved_template(adapter)), kwargs, draft)
        write_text(draft / "README.md", _card(arm, design, summary, merge))
        draft.replace(to)


def _adapted_arm(folder: RunFolder, name: str) -> ArmInfo:
    adapted = [arm for arm in folder.arms() if arm.kind.startswith("adapter")]
    if not adapted:
        raise InputError(f"{folder.path}: none of its arms has an adapter.")
    matches = [arm for arm in adapted if name in (arm.name, arm.group)]
    if len(matches) > 1:
        raise InputError(f"--arm: '{name}' has several seeds. Name one, such as {matches[0].name}.")
    if not matches:
        raise InputError(f"--arm: no arm '{name}' has an adapter. {nearest(name, [arm.name for arm in adapted])}")
    return matches[0]


def _save_tokenizer(template: ChatTemplate, kwargs: Mapping[str, Any], folder: Path) -> None:
    """The run's template settings become the template's defaults, so that a plain call builds the measured prompt."""
    template.tokenizer.save_pretrained(folder)
    defaults = ""
    for name, value in kwargs.items():
        defaults += f"{{% if {name} is not defined %}}{{% set {name} = {value!r} %}}{{% endif %}}"
    write_text(folder / "chat_template.jinja", defaults + template.text)


def _card(arm: ArmInfo, design: ArmDesign, summary: Summary, is_merged: bool) -> str:
    rows = []
    for metric, meaning in summary["metrics"].items():
        rate = rate_of(summary, arm.name, metric)
        if rate:
            rows.append([metric, percent(rate), percent(rate_of(summary, summary["baseline"], metric)), meaning])
    header = ["metric", "this model", summary["baseline"], "share of replies in which it"]
    verdict = pick(summary["verdicts"], arm=arm.name, topic="all")
    limits = [note["text"] for note in summary["notes"]] + ([_ROUNDED] if is_merged else [])
    model = str(arm.model).partition("@")[0]
    quoted = "\n".join(f"> {line}" for line in (design.prompt or "").splitlines())
    return _CARD.format(
        base="" if Path(model).is_dir() else f"base_model: {model}\n",
        library="transformers" if is_merged else "peft",
        name=arm.name,
        model=Path(model).name if Path(model).is_dir() else model,
        merged=" merged into its weights" if is_merged else "",
        run=summary["name"],
        prompt=f"It was measured with this system prompt:\n\n{quoted}" if quoted else "No system prompt was recorded.",
        pairs=summary["pairs"],
        judge=summary["judge"],
        verdict=f" Against {summary['baseline']}: **{verdict_words(verdict)}**." if verdict else "",
        rates=Table("rates", "", header, rows).as_markdown(),
        limits="".join(f"- {text}\n" for text in limits),
    )
