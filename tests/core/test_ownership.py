import pytest

from faulty import skip_the_page, small
from selfdx.core.folder import RunFolder

MINE = '{"note": "my only copy"}\n'


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *[("run", name) for name in ("config.yaml", "cases.jsonl", "responses.jsonl", "judgments.jsonl")],
        *[("generate", name) for name in ("summary.json", "report.html", "manifest.json")],
        ("roles", "roles/summary.json"),
        ("audit", "audit/responses.jsonl"),
    ],
)
def test_a_users_file_in_the_folder_is_refused_by_name(cli, experiment, server, tmp_path, command, name):
    mine = tmp_path / "run" / name
    mine.parent.mkdir(parents=True)
    mine.write_text(MINE)
    result = cli(command, experiment(**small(tmp_path)))
    assert (result.status, f"its {mine.name} would be overwritten" in result.err) == (2, True), result.err
    assert (mine.read_text(), server.requests) == (MINE, [])


def test_building_the_sft_set_spares_a_users_own(cli, tmp_path):
    (tmp_path / "sft.jsonl").write_text(MINE)
    assert cli("data", "build", "quick", "--out", tmp_path).status == 2
    assert (tmp_path / "sft.jsonl").read_text() == MINE


def test_edits_and_figures_in_a_run_folder_are_kept(cli, experiment, tmp_path):
    (tmp_path / "run/figures").mkdir(parents=True)
    (tmp_path / "run/figures/trade_off.png").write_text(MINE)
    config = experiment(**small(tmp_path))
    assert cli("generate", config).status == 0
    (tmp_path / "run/cases.jsonl").write_text(MINE)
    assert cli("run", config).status == 0
    kept = [path.name.split("-")[0] for path in (tmp_path / "run/superseded").iterdir() if path.read_text() == MINE]
    assert sorted(kept) == ["cases", "trade_off"]


@pytest.mark.parametrize("command", ["run", "train", "generate", "judge", "report"])
def test_one_process_works_on_a_folder_at_a_time(cli, experiment, monkeypatch, tmp_path, command):
    skip_the_page(monkeypatch)
    config = experiment(**small(tmp_path))
    assert cli("run", config).status == 0
    with RunFolder(tmp_path / "run").locked():
        result = cli(command, config)
    assert (result.status, "another process is working" in result.err) == (2, True), result.err
