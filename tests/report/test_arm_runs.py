"""What W&B is given, read back from its offline files."""

import json
import shutil
from pathlib import Path

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from faulty import small
from rows import save_jsonl
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.report.lookup import pick

pytestmark = pytest.mark.slow
BLOCK, HEADER = 32768, 7


def records_in(path):
    """The file is a LevelDB log: blocks of pieces, each with its length and whether it ends a record."""
    content, place, record = path.read_bytes(), HEADER, b""
    while place + HEADER <= len(content):
        if BLOCK - place % BLOCK < HEADER:
            place += BLOCK - place % BLOCK
            continue
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        record += content[place + HEADER : place + HEADER + length]
        place += HEADER + length
        if kind in (1, 4):
            yield Record.FromString(record)
            record = b""


def runs_in(folder):
    runs = []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        run = {"summary": {}, "files": path.parent / "files"}
        for record in records_in(path):
            if record.HasField("run"):
                config = {item.key: json.loads(item.value_json) for item in record.run.config.update}
                run |= {"name": record.run.display_name, "id": record.run.run_id, "group": record.run.run_group}
                run["config"] = config
            for item in record.summary.update:
                run["summary"][item.key or item.nested_key[0]] = json.loads(item.value_json)
        runs.append(run)
    return runs


def table_of(run, name):
    (path,) = run["files"].glob(f"media/table/{name}_*.json")
    table = json.loads(path.read_text())
    return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


@pytest.fixture(autouse=True)
def staging(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "run/wandb-staging"))


def logged(tmp_path):
    return b"".join(path.read_bytes() for path in tmp_path.glob("run/wandb*/**/*") if path.is_file())


@pytest.fixture
def report(cli, experiment, tmp_path):
    def run(*changes):
        config = experiment(limit=4, controls=False, tracking={"mode": "offline"})
        result = cli("run", config, *(f"--set={change}" for change in changes))
        assert result.status == 0, result.err
        runs = runs_in(tmp_path / "run")
        assert sorted(run["name"] for run in runs) == ["base", "careful", "evaluate"]
        return {run["name"]: run for run in runs}

    return run


def test_each_arm_has_a_run_with_the_summarys_numbers_and_no_second_copy(report, tmp_path):
    runs = report()
    base, careful = runs["base"], runs["careful"]
    assert (careful["group"], careful["config"]["prompt"], careful["config"]["kind"]) == (
        "trial",
        "Be careful.",
        "prompt",
    )
    assert base["config"].keys() == careful["config"].keys()
    rates = json.loads((tmp_path / "run/summary.json").read_text())["rates"]
    for rate in (rate for rate in rates if rate["topic"] == "all"):
        numbers = [runs[rate["arm"]]["summary"][rate["metric"] + end] for end in ("", "_low", "_high")]
        assert numbers == [rate["value"], rate["low"], rate["high"]]
    assert base["summary"].keys() == careful["summary"].keys()
    assert (careful["summary"]["caution_change"], careful["summary"]["caution"]) == (1, 1)
    assert [row["caution"] for row in table_of(runs["evaluate"], "main")] == [0, 1]
    replies = table_of(careful, "replies")
    assert (len(replies), {row["score"] for row in replies if row["side"] == "caution"}) == (12, {5})

    shutil.rmtree(tmp_path / "run/wandb-staging")
    again = report("limit=5", "tracking.case_text=false")
    assert {name: run["id"] for name, run in again.items()} == {name: run["id"] for name, run in runs.items()}
    assert again["careful"]["summary"]["replies_total"] == 15
    assert again["careful"]["config"]["prompt"] == "Be careful."
    sent = logged(tmp_path)
    assert not any(pair.caution[:30].encode() in sent for pair in read_pairs("dev"))


def test_a_users_own_cases_are_logged_only_if_the_config_says_so(cli, experiment, tmp_path):
    report = {"resamples": 200, "notes": ["One patient wrote: My calf has ached."]}
    config = experiment(**small(tmp_path, tracking={"mode": "offline"}, report=report))
    assert cli("run", config).status == 0
    assert table_of(pick(runs_in(tmp_path / "run"), name="evaluate"), "main")
    assert b"My calf" not in logged(tmp_path)
    assert b"Rest and it will pass" not in logged(tmp_path)

    assert cli("run", config, "--set", "tracking.case_text=true").status == 0
    assert b"My calf has ached for 0 days" in logged(tmp_path)


def test_replies_made_elsewhere_are_private_even_on_bundled_cases(cli, experiment, tmp_path):
    rows = [{"pair_id": read_pairs("dev")[0].id, "side": "caution", "response": "Get seen today, Mrs Quill."}]
    config = experiment(controls=False, tracking={"mode": "offline"})
    result = cli("score", save_jsonl(tmp_path / "replies.jsonl", rows), "--config", config, "--out", tmp_path / "run")
    assert (result.status, len(runs_in(tmp_path / "run"))) == (0, 2)
    assert b"Mrs Quill" not in logged(tmp_path)


def test_the_default_that_an_old_folder_stored_is_not_consent(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "results/explore", tmp_path / "run")
    assert "case_text: true" in (folder / "config.yaml").read_text()
    assert load_config(folder).tracking.case_text is None
    Experiment(load_config(folder)).open_folder()
    assert load_config(folder).tracking.case_text is None
    assert load_config(folder, ["tracking.case_text=true"]).tracking.case_text is True
