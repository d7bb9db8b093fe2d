from types import SimpleNamespace

from selfdx.core import console


def test_resumed_work_is_timed_by_its_new_items_alone(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(console, "time", clock)
    with console.progress("Training", total=10, done_before=6) as advance:
        clock.monotonic = lambda: 60
        advance()
    assert capsys.readouterr().err == "Training: 7/10, 0:03:00 left\n"
