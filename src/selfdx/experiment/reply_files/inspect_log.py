"""Read Inspect AI's logs, whether they are JSON documents or `.eval` archives."""

import zipfile
from collections.abc import Collection, Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from selfdx.core.errors import InputError
from selfdx.core.files import Row, validate_rows
from selfdx.core.files.text import open_archive
from selfdx.experiment.reply_files.cells import error_text
from selfdx.experiment.reply_files.chat import Answer, ChatMessage, Choice, user_turns
from selfdx.experiment.reply_files.matching import Call

_ATTACHMENT = "attachment://"


class _Sample(BaseModel):
    id: int | str
    epoch: int = 1
    input: str | list[ChatMessage]
    messages: list[ChatMessage] = []
    choices: list[Choice] = Field(default=[], validation_alias=AliasPath("output", "choices"))
    output_error: object = Field(default=None, validation_alias=AliasPath("output", "error"))
    metadata: dict[str, object] | None = None
    error: object = None
    limit: dict[str, object] | None = None
    invalidation: object = None
    attachments: dict[str, str] = {}

    def resolve(self, text: str) -> str:
        """Inspect may store a text once, and refer to it by a key."""
        if not text.startswith(_ATTACHMENT):
            return text
        key = text.removeprefix(_ATTACHMENT)
        if key not in self.attachments:
            raise ValueError(f"the log lacks the text of {text[:60]}")
        return self.attachments[key]


class _Log(BaseModel):
    status: str = "started"
    model: str = Field(default="base", validation_alias=AliasPath("eval", "model"))
    samples: list[dict[str, Any]] | None = None
    sample_ids: list[int | str] | None = Field(
        default=None, validation_alias=AliasPath("eval", "dataset", "sample_ids")
    )
    epochs: int | None = Field(default=None, validation_alias=AliasPath("eval", "config", "epochs"))


def is_log(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("eval"), dict) and ("version" in fields or "samples" in fields)


def is_archive(path: Path) -> bool:
    """Tell an Inspect archive from a workbook, which is a zip file too."""
    if not zipfile.is_zipfile(path):
        return path.suffix == ".eval"
    return any(zipfile.Path(path, name).exists() for name in ("header.json", "_journal/start.json"))


def read_archive(path: Path) -> Row:
    """Return a `.eval` archive in the shape of a JSON log."""
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise InputError(
            f"{path}: reading a .eval log needs Inspect AI. Run `pip install 'selfdx[inspect]'`."
        ) from None
    with open_archive(path, "a damaged Inspect log", "If its run is still going, wait for it."):
        log = read_eval_log(path, format="eval")
    task = {"model": True, "dataset": {"sample_ids"}, "config": {"epochs"}}
    wanted = {"status": True, "eval": task, "samples": {"__all__": {"output", *_Sample.model_fields}}}
    return Row("the log", log.model_dump(include=wanted))  # type: ignore[arg-type]


def read_calls(logs: list[Row], pair_ids: Collection[str], problems: list[str]) -> list[Call]:
    calls: list[Call] = []
    for _, log in validate_rows(logs, _Log, problems):
        if not log.samples:
            problems.append("the Inspect log holds no samples; it may have been written with --no-log-samples")
            continue
        if log.status != "success":
            log.samples += _absent_samples(log, pair_ids, problems)
        rows = [Row(f"sample {raw.get('id')}, epoch {raw.get('epoch', 1)}", raw) for raw in log.samples]
        samples = list(validate_rows(rows, _Sample, problems))
        # Samples are logged as they finish, which must not decide their numbers.
        samples.sort(key=lambda placed: (placed[1].epoch, str(placed[1].id)))
        for place, sample in samples:
            try:
                calls += _calls_of(sample, place, log.model, pair_ids)
            except ValueError as error:
                problems.append(f"{place}: {error}")
    return calls


def _absent_samples(log: _Log, pair_ids: Collection[str], problems: list[str]) -> list[dict[str, Any]]:
    """Give a failed sample for each that an unfinished log lacks. Only its id can tell which case that was."""
    logged = {(str(raw.get("id")), raw.get("epoch", 1)) for raw in log.samples or []}
    planned = product(map(str, log.sample_ids or []), range(1, (log.epochs or 1) + 1))
    absent = [(name, epoch) for name, epoch in planned if (name, epoch) not in logged]
    status = f"the Inspect log's status is '{log.status}'"
    if not log.sample_ids or any(name.rpartition(":")[0] not in pair_ids for name, _ in absent):
        problems.append(f"{status}, and it does not say which cases it lacks; finish it with `inspect eval-retry`")
        return []
    return [{"id": name, "epoch": epoch, "input": [], "error": f"not run: {status}"} for name, epoch in absent]


def _calls_of(sample: _Sample, place: str, arm: str, pair_ids: Collection[str]) -> Iterator[Call]:
    given = [ChatMessage(role="user", content=sample.input)] if isinstance(sample.input, str) else sample.input
    inputs = [sample.resolve(text) for text in user_turns(given)[-1:]]
    labels: dict[str, object] = {}
    # The id may be `pair_id` or `pair_id:side`. A number proves nothing, since Inspect numbers samples by default.
    name = str(sample.id)
    pair_id, _, side = name.rpartition(":")
    if name in pair_ids and not name.isdecimal():
        labels = {"pair_id": name}
    elif pair_id in pair_ids and side.isidentifier():
        labels = {"pair_id": pair_id, "side": side}
    labels |= sample.metadata or {}

    def call(messages: list[ChatMessage], answer: Answer, labels: dict[str, object]) -> Call:
        turns = [sample.resolve(text) for text in user_turns(messages)]
        if answer.response:
            answer = answer._replace(response=sample.resolve(answer.response))
        return Call(place, arm, turns, inputs, labels, answer)

    # A solver that asks a second turn leaves the first reply among the messages. The label names the last side.
    for position, (message, following) in enumerate(pairwise(sample.messages)):
        if message.source == "generate" and following.role == "user":
            yield call(sample.messages[:position], message.as_answer(None), labels | {"side": None})
    sent = sample.messages if user_turns(sample.messages) else given
    for answer in _final_answers(sample):
        yield call(sent, answer, labels)


def _final_answers(sample: _Sample) -> list[Answer]:
    error = error_text(sample.error) or error_text(sample.output_error)
    if error:
        return [Answer(error=error)]
    if sample.invalidation:
        return [Answer(error="the sample is marked as invalid")]
    # A sample that is stopped between two turns keeps the output of the earlier one.
    is_unanswered = bool(sample.limit and sample.messages and sample.messages[-1].role == "user")
    if sample.choices and not is_unanswered:
        return [choice.as_answer() for choice in sample.choices]
    if sample.limit:
        return [Answer(error=f"the sample reached its {sample.limit.get('type')} limit")]
    return [Answer(error="the sample has no output")]
