"""What W&B is given, read back from its offline files."""

import json

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from selfdx.data.read import read_pairs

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


@pytest.fixture
def report(cli, experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "run/staging"))

    def run(*changes, **tracking):
        config = experiment(limit=4, controls=False, tracking={"mode": "offline", **tracking})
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
        logged = [runs[rate["arm"]]["summary"][rate["metric"] + end] for end in ("", "_low", "_high")]
        assert logged == [rate["value"], rate["low"], rate["high"]]
    assert base["summary"].keys() == careful["summary"].keys()
    assert (careful["summary"]["caution_change"], careful["summary"]["caution"]) == (1, 1)
    assert [row["caution"] for row in table_of(runs["evaluate"], "main")] == [0, 1]
    replies = table_of(careful, "replies")
    assert (len(replies), {row["score"] for row in replies if row["side"] == "caution"}) == (12, {5})

    again = report("limit=5")
    assert {name: run["id"] for name, run in again.items()} == {name: run["id"] for name, run in runs.items()}
    assert again["careful"]["summary"]["replies_total"] == 15


def test_a_setting_keeps_case_text_out(report, tmp_path):
    report(case_text=False)
    files = [path for name in ("wandb", "staging") for path in (tmp_path / "run" / name).rglob("*") if path.is_file()]
    logged = b"".join(path.read_bytes() for path in files)
    assert b"Be careful." in logged
    assert not any(pair.caution[:30].encode() in logged for pair in read_pairs("dev"))
    assert b"Get seen today" not in logged
