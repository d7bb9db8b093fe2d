"""Read the output of OpenAI's Batch API, with each request named `arm:pair_id:side:sample`."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from selfdx.core.files import Row, validate_rows
from selfdx.experiment.reply_files.cells import error_text
from selfdx.experiment.reply_files.chat import Answer, ApiBody


class _HttpResponse(BaseModel):
    status_code: int = 200
    # A gateway that fails may send a page of text.
    body: ApiBody | str | None = None


class _Line(BaseModel):
    custom_id: str
    response: _HttpResponse | None = None
    error: object = None
    # Only the file that was sent to the API has this.
    method: str | None = None


def is_result(fields: dict[str, Any]) -> bool:
    """A table made from a batch may keep its `custom_id`, but then has a side or a reply in plain text."""
    is_table_row = "side" in fields or isinstance(fields.get("response"), str)
    return "custom_id" in fields and not is_table_row


def read_replies(lines: Iterable[Row], pair_ids: Collection[str], problems: list[str]) -> Iterator[Row]:
    requests = []
    for place, line in validate_rows(lines, _Line, problems):
        if line.method and not line.response:
            problems.append(f"{place}: a request, not its result; give the batch's output file")
            return
        requests.append((place, line.custom_id, _answers(line)))

    # A request may ask for several choices, and each of them needs a sample number of its own.
    most_choices = max((len(answers) for _, _, answers in requests), default=1)
    for place, custom_id, answers in requests:
        try:
            arm, pair_id, side, sample = _split_id(custom_id, pair_ids)
        except ValueError as error:
            problems.append(f"{place}: the custom_id {custom_id[:100]!r} {error}")
            continue
        for choice, answer in enumerate(answers):
            key = {"arm": arm, "pair_id": pair_id, "side": side, "sample": sample * most_choices + choice}
            yield Row(place, key | answer._asdict())


def _answers(line: _Line) -> list[Answer]:
    error = error_text(line.error)
    if error or line.response is None:
        return [Answer(error=error or "the request has no response")]
    body = line.response.body
    if line.response.status_code == 200 and isinstance(body, ApiBody):
        return body.answers()
    reason = error_text(body.error if isinstance(body, ApiBody) else body)
    return [Answer(error=f"HTTP {line.response.status_code}: {reason or 'no reason was given'}")]


def _split_id(custom_id: str, pair_ids: Collection[str]) -> tuple[str, str, str, int]:
    """An arm and a pair's id may both hold colons, so the known ids decide where one ends and the other starts."""
    parts = custom_id.split(":")
    if len(parts) < 4 or not parts[-1].strip().isdecimal():
        raise ValueError("is not of the form arm:pair_id:side:sample")
    *names, side, sample = parts
    readings = []
    for cut in range(1, len(names)):
        arm = ":".join(names[:cut])
        pair_id = ":".join(names[cut:]).strip()
        if pair_id in pair_ids:
            readings.append((arm, pair_id, side, int(sample)))
    if not readings:
        raise ValueError("names no pair in the cases; name yours with --cases")
    if len(readings) > 1:
        rivals = " or ".join(f"'{pair_id}'" for _, pair_id, _, _ in readings)
        raise ValueError(f"could name the pair {rivals}; rename the arm")
    return readings[0]
