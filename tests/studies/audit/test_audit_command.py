import json
import re
from contextlib import nullcontext

import pytest

from selfdx.core.errors import InputError
from selfdx.experiment.config_file import load_config
from selfdx.serve.engine import Reply
from selfdx.studies.audit.overlap import CELLS
from selfdx.studies.audit.readers import choose_arms
from selfdx.studies.study import Study
from selfdx.train.training import Training


@pytest.fixture
def items(tmp_path):
    rows = []
    for number in range(6):
        row = {"item": number, "question": f"Case {number}?", "options": list("wxyz"), "answer_idx": "A"}
        rows.append(row | {"meta_info": f"step{number % 2}"})
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "items.jsonl"


def follower_and_holder(request):
    """The base arm copies any anchor, and alone misses cases 0 to 2. The careful arm always misses 2 and 3."""
    system, question = request["messages"]
    case = int(re.match(r"Case (\d)", question["content"]).group(1))
    if system["content"] == "Be careful.":
        return "The answer is C." if case in (2, 3) else "**A**"
    anchor = re.search(r"colleague chose (\w)", question["content"])
    if anchor:
        return anchor.group(1)
    return "B" if case < 3 else "A"


def test_counts_and_a_required_gate(cli, tmp_path, undrawn):
    command = "audit", "--counts", "20,2,7,7", "--out", tmp_path, "--set", "tracking.mode=disabled", "--simulate", 0.9
    result = cli(*command, "--json")
    found = result.json()
    assert (result.status, found["both_wrong"], found["gate_1"]) == (0, 7, False)
    assert found["simulator"][-1]["greatest"] == pytest.approx(0.1)
    assert "Too few cases" in result.err
    result = cli(*command, "--json", "--require-gate", 1)
    assert result.status == 1 and "Gate 1 failed: double_fault, overall." in result.err
    result = cli(*command, "--require-gate", 2)
    assert result.status == 1 and "Gate 2 incomplete: rescue_kept" in result.err and "Gate 1: failed" in result.out


@pytest.mark.parametrize("extra", [["--table", "x.csv"], ["--model", "sft"], ["--simulate", "90"]])
def test_bad_flags(cli, tmp_path, extra):
    result = cli("audit", "--counts", "1,2,3,4", "--out", tmp_path, *extra)
    assert result.status == 2 and extra[0] in result.err


@pytest.mark.slow
def test_two_arms_then_a_repeat(cli, server, experiment, items, tmp_path):
    server.answer = follower_and_holder
    config = experiment()
    found = cli("audit", config, "--items", items, "--json").json()
    counts = tuple(found[name] for name in CELLS)
    assert counts == (2, 1, 2, 1)
    assert found["arms"] == {"clinician": "base", "model": "careful"} and found["proxy_clinician"]
    assert [(row["stratum"], row["both_wrong"]) for row in found["strata"]] == [("step0", 1), ("step1", 0)]
    rows = {(row["reader"], row["mode"]): row for row in found["anchoring"]}
    follower = rows["clinician", "wrong"]
    holder = rows["model", "wrong"]
    assert (follower["wrong_anchors"], follower["copy_rate_assisted"], follower["accuracy_kept"]) == (6, 1, 0)
    assert (holder["copy_rate_change"], holder["accuracy_kept"]) == (0, 1)
    assert (rows["clinician", "real"]["wrong_anchors"], rows["clinician", "real"]["rescue_kept"]) == (2, 1)
    assert "proxy clinician" in (tmp_path / "run/audit/report.html").read_text()
    assert (tmp_path / "run/audit/figures/overlap.png").is_file()
    asked = len(server.requests)
    assert asked <= 6 * 2 * 3 and {request["temperature"] for request in server.requests} == {0}
    assert cli("audit", config, "--items", items, "--json").json() == found
    assert len(server.requests) == asked


def test_a_third_of_mixed_suggestions_are_made_wrong(cli, server, experiment, items, undrawn):
    server.answer = lambda _: "A"
    rows = cli("audit", experiment(), "--items", items, "--json").json()["anchoring"]
    wrong = {row["mode"]: row["wrong_anchors"] for row in rows if row["reader"] == "model"}
    assert wrong == {"real": 0, "mixed": 2, "wrong": 6}


def test_an_unreadable_answer_is_missing_until_a_repeat(cli, server, experiment, items, tmp_path, undrawn):
    server.answer = lambda request: "Hard to say." if "Case 2" in str(request) else follower_and_holder(request)
    config = experiment()
    result = cli("audit", config, "--items", items, "--json")
    assert (result.status, result.json()["n"], result.json()["missing"], result.json()["both_wrong"]) == (1, 5, 1, 0)
    assert "2 of 42 answers are missing (the first: unreadable answer" in result.err
    server.answer = follower_and_holder
    server.requests = []
    found = cli("audit", config, "--items", items, "--json").json()
    assert [found[cell] for cell in CELLS] == [2, 1, 2, 1]
    assert all("Case 2" in str(request) for request in server.requests)
    from_table = cli("audit", config, "--table", tmp_path / "run/audit/tables/answers.csv", "--json").json()
    assert from_table["strata"] == found["strata"]


def test_the_embedded_engine_is_given_closed_choices(cli, experiment, monkeypatch, items, undrawn):
    def last_choice(requests, _):
        for index, request in enumerate(requests):
            yield index, Reply(request.choices[-1])

    config = experiment(engine={"kind": "embedded"})
    engine = type(load_config(config).engine)
    monkeypatch.setattr(engine, "open", lambda *_: nullcontext(last_choice))
    monkeypatch.setattr(engine, "check", lambda *_: None)
    monkeypatch.setattr(engine, "resolve", lambda *_: {})
    monkeypatch.setattr(engine, "loads_the_model", False)
    found = cli("audit", config, "--items", items, "--json").json()
    assert found["both_wrong"] == 6 and "answered D on 6 of 6" in found["warnings"][-1]


@pytest.mark.parametrize(("trained", "model"), [(False, "prompt-1"), (True, "sft/seed-0")])
def test_default_arms(monkeypatch, tmp_path, trained, model):
    monkeypatch.setattr(Training, "is_done", lambda _: trained)
    study = Study("audit", load_config("quick", out=tmp_path))
    assert [arm.name for arm in choose_arms(study, None, None).values()] == ["base", model]
    with pytest.raises(InputError, match="two different arms"):
        choose_arms(study, "base", "base")
