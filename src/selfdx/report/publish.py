"""Write a report: one self-contained page, its figures and tables as files, and all of it to W&B."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from selfdx.core.console import note
from selfdx.core.files import parse_json, read_text, write_json, write_sheet, write_text
from selfdx.core.files.write import replacing
from selfdx.core.ownership import keep_a_copy
from selfdx.core.tracking import Tracker, artifact_name, tracked
from selfdx.report.blocks import Block, Chart, Section, Table

_FIGURE_FORMATS = ("png", "pdf")


def publish(
    tracker: Tracker,
    title: str,
    sections: Sequence[Section],
    scalars: Mapping[str, float],
    *,
    job: str,
    data: Sequence[Table] = (),
    upload_page: bool = True,
    template: str = "page.html",
    **context: Any,
) -> Path:
    """Return the page's path. The tables in `data` go to files and to W&B, but not on the page."""
    blocks: list[Block] = []
    for section in sections:
        blocks += section.blocks
    blocks += context.get("lead", [])
    blocks += data
    tables = [block for block in blocks if isinstance(block, Table)]
    charts = [block for block in blocks if isinstance(block, Chart)]
    _remove_stale_files(tracker.folder, tables, charts)
    _write_files(tracker.folder, tables, charts)

    page = tracker.folder / "report.html"
    with replacing(page) as draft:
        page_template = _templates().get_template(template)
        stream = page_template.stream(title=title, name=tracker.group, sections=sections, **context)
        stream.dump(str(draft), encoding="utf-8")

    with tracked(tracker, job, job, replaces=True) as run:
        if run:
            _log(run, tracker, tables, charts, page if upload_page and tracker.settings.case_text else None)
            run.summary.update(dict(scalars))
    return page


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("selfdx.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["data_uri"] = _data_uri
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return templates


def _remove_stale_files(folder: Path, tables: Sequence[Table], charts: Sequence[Chart]) -> None:
    """A file that an earlier report wrote and this one does not would pass for current, so each lists its files."""
    current: list[str] = []
    for table in tables:
        current += [f"tables/{table.name}.{ending}" for ending in ("csv", "md", "tex")]
    for chart in charts:
        for ending in _FIGURE_FORMATS:
            current.append(f"figures/{chart.name}.{ending}")

    record = folder / ".published.json"
    earlier = parse_json(read_text(record)) if record.exists() else []
    stale = set(earlier) - set(current)
    for path in (*folder.glob("tables/*"), *folder.glob("figures/*")):
        if path.relative_to(folder).as_posix() in stale:
            path.unlink()
    for name in set(current) - set(earlier):
        if (folder / name).is_file():
            note(f"{folder / name} is not from an earlier report, and is kept as {keep_a_copy(folder / name, folder)}.")
    write_json(record, current)


def _write_files(folder: Path, tables: Sequence[Table], charts: Sequence[Chart]) -> None:
    for table in tables:
        write_sheet(folder / "tables" / f"{table.name}.csv", table.header, table.rows)
        write_text(folder / "tables" / f"{table.name}.md", table.as_markdown())
        write_text(folder / "tables" / f"{table.name}.tex", table.as_latex())
    for chart in charts:
        for ending in _FIGURE_FORMATS:
            with replacing(folder / "figures" / f"{chart.name}.{ending}") as draft:
                chart.figure.savefig(draft, format=ending, dpi=200)


def _data_uri(chart: Chart) -> str:
    svg = io.BytesIO()
    chart.figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _log(run: Any, tracker: Tracker, tables: Sequence[Table], charts: Sequence[Chart], page: Path | None) -> None:
    import wandb

    media = {}
    for chart in charts:
        image_path = tracker.folder / "figures" / f"{chart.name}.png"
        media[chart.name] = wandb.Image(str(image_path))
    for table in tables:
        media[table.name] = wandb.Table(*table.as_numbers(), allow_mixed_types=True)
    run.log(media)
    if page:
        run.log_artifact(str(page), name=artifact_name(tracker.group, "report"), type="report")
