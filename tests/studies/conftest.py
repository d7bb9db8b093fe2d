import pytest

from selfdx.report import charts
from selfdx.studies import study


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing and saving the charts takes seconds, and one test of each study does it."""
    monkeypatch.setattr(study, "publish", lambda tracker, *_, **__: (tracker.folder / "report.html").touch())
    for name in ("roles", "audit", "chats"):
        for chart in (charts.interval_chart, charts.heat_map):
            monkeypatch.setattr(f"selfdx.studies.{name}.page.{chart.__name__}", lambda *_, **__: None, raising=False)


@pytest.fixture
def logged():
    """Return every byte of the offline W&B runs in a folder."""
    return lambda folder: b"".join(file.read_bytes() for file in (folder / "wandb").rglob("*") if file.is_file())
