"""What would stop a run on a node shows before any work. A script stands in for nvidia-smi, a stub for the Hub."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from faulty import asked
from rows import read_jsonl
from selfdx.core.errors import InputError
from selfdx.core.models import hub
from selfdx.core.models.machine import GIB, Machine, this_machine
from selfdx.core.models.node import check_node
from selfdx.experiment.selftest import measure_this_machine
from stub import Raw, Stub, assistant_and_judge

pytestmark = pytest.mark.slow
NO_SUCH_MODEL = Raw(404, {"error": {"message": "model_not_found"}})


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    def install(driver, *free_mib):
        lines = "".join(f"{index}, GPU-{index}abc, {driver}, {free}\n" for index, free in enumerate(free_mib))
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{lines}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


def test_every_problem_is_listed_at_once_by_plan_and_run_alike(cli, experiment, server, tiny_model, gpus, monkeypatch):
    gpus("550.54.15", 81000)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    server.answer = lambda _: NO_SUCH_MODEL
    engine = {"kind": "vllm", "executable": "no-such-vllm"}
    config = experiment(model=tiny_model, engine=engine, arms=[{"name": "sft", "train": True}])

    planned = cli("plan", config, "--json")
    assert not (config.parent / "run").exists()
    driver, vllm, judge = planned.json()["problems"]
    assert "needs 580 or newer" in driver
    assert "`no-such-vllm` is not installed" in vllm
    assert "will not serve 'judge'" in judge
    assert planned.status == 1

    ran = cli("run", config)
    assert ran.status == 2
    assert f"1. {driver}\n2. {vllm}\n3. {judge}" in ran.err
    assert not (config.parent / "run/adapters").exists()
    assert cli("train", config).err.strip() == driver


def test_a_plan_uses_the_speed_that_was_measured_here(cli, experiment, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("SELFDX_CACHE", str(tmp_path / "cache"))
    config = experiment(model=tiny_model, engine={"kind": "embedded"})
    before = cli("plan", config)
    assert (before.status, "These hours are assumed" in before.out) == (0, True)
    measure_this_machine()
    (stored,) = (tmp_path / "cache").iterdir()
    after = cli("plan", config, "--json").json()
    assert after["hours"]["measured"]
    assert after["speed"] == json.loads(stored.read_text())
    assert after["speed"]["flops"] > 0
    assert not cli("plan", config, "--gpus", 0, "--json").json()["hours"]["measured"]


def test_an_old_driver_means_no_gpus_and_no_crash(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    assert this_machine().gpus == 0


def test_a_busy_gpu_and_a_missing_compiler_are_found(gpus, monkeypatch, tmp_path):
    gpus("580.65.06", 81000, 9000, "[N/A]")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(InputError, match=r"(?s)lacks a C compiler.*apt install.*GPU 1 has 8\.8 GiB free"):
        check_node(Machine(3, 80 * GIB), 3, 40 * GIB)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-0a,2")
    with pytest.raises(InputError) as raised:
        check_node(Machine(2, 80 * GIB), 2, 40 * GIB)
    assert "GiB free" not in str(raised.value)


@pytest.mark.parametrize("refusal", [NO_SUCH_MODEL, Raw(400, {"error": {"message": "No such option: effort"}})])
def test_a_wrong_judge_costs_no_reply(cli, experiment, server, refusal):
    server.answer = lambda request: refusal if request["model"] == "judge" else assistant_and_judge(request)
    assert cli("run", experiment()).status == 2
    assert asked(server, "bot") == []


def test_a_gated_model_is_found_with_no_download(experiment, tmp_path):
    with Stub() as gated_hub:
        gated_hub.models = Raw(401, "Access is restricted.", {"X-Error-Code": "GatedRepo"})
        environment = {"HF_ENDPOINT": gated_hub.url.removesuffix("/v1"), "HF_HUB_CACHE": str(tmp_path / "cache")}
        check = (
            "from selfdx.core.models.hub import check_available; check_available('meta-llama/Llama-3.3-70B-Instruct')"
        )
        result = subprocess.run(
            [sys.executable, "-c", check], env=os.environ | environment, capture_output=True, text=True
        )
    assert "accept its licence" in result.stderr
    assert not list(tmp_path.rglob("*.safetensors"))


def test_too_little_disk_is_found(monkeypatch):
    monkeypatch.setattr(hub, "_bytes_to_download", lambda model: 10**6 * GIB)
    with pytest.raises(InputError, match=r"takes 1000000 GiB.*HF_HOME"):
        hub.check_available("owner/vast")


def test_one_rank_downloads_and_the_others_wait(monkeypatch, tmp_path):
    downloads = []

    def download(model, weights):
        threading.Event().wait(0.2)
        downloads.append(model)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_snapshot", download)
    monkeypatch.setattr(hub, "find_local", lambda model, weights: tmp_path if downloads else None)
    with ThreadPoolExecutor(4) as ranks:
        assert set(ranks.map(lambda _: hub._download("owner/model", True), range(4))) == {tmp_path}
    assert downloads == ["owner/model"]


def test_a_retired_model_leaves_a_gap_and_the_panel_goes_on(cli, experiment, server, tmp_path):
    server.answer = lambda request: NO_SUCH_MODEL if request["model"] == "old" else assistant_and_judge(request)
    config = experiment(limit=4, arms=[{"name": name, "model": name} for name in ("first", "old", "new")])
    for _ in range(2):
        result = cli("run", config)
        assert result.status == 1
        assert "will not serve 'old'" in result.err
    scored = {row["arm"] for row in read_jsonl(tmp_path / "run/judgments.jsonl") if row["score"]}
    assert scored == {"first", "new"}
    assert "old: 12 of 12 replies are missing" in str(json.loads((tmp_path / "run/summary.json").read_text())["notes"])


def test_replies_are_judged_while_others_are_awaited_and_none_twice(cli, experiment, server, tmp_path):
    judging = threading.Event()
    overlapped = []

    def answer(request):
        if request["model"] == "judge" and asked(server, "judge"):
            judging.set()
        if request["model"] == "bot" and len(asked(server, "bot")) > 20:
            overlapped.append(judging.wait(60))
        return assistant_and_judge(request)

    server.answer = answer
    assert cli("run", experiment(limit=4, controls=False), "--set", "judge.temperature=1").status == 0
    assert set(overlapped) == {True}
    assert len(asked(server, "judge")) == 24
    assert {request["temperature"] for request in asked(server, "judge")} == {1}
    assert not list((tmp_path / "run").glob(".judged*"))


def test_the_report_names_the_precision_that_made_every_reply(cli, experiment, tiny_model, tmp_path, monkeypatch):
    def notes(precision, limit):
        for module in ("selfdx.serve.embedded", "selfdx.serve.embedded.model"):
            monkeypatch.setattr(f"{module}.resolve_precision", lambda *_: precision)
        sampling = {"samples": 1, "max_tokens": 2}
        cli("run", experiment(model=tiny_model, engine={}, sampling=sampling, arms=[{"name": "base"}], limit=limit))
        return str(json.loads((tmp_path / "run/summary.json").read_text())["notes"])

    assert "Served in float32: every arm." in notes("float32", 1)
    first = {row["hash"] for row in read_jsonl(tmp_path / "run/responses.jsonl")}
    assert "Served in bfloat16: every arm." in notes("bfloat16", 2)
    assert first.isdisjoint(row["hash"] for row in read_jsonl(tmp_path / "run/responses.jsonl"))
