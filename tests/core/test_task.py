"""A task folder: a copy with other words gives a run that has nothing to do with health."""

import json
import re
import shutil

import pytest
import yaml

from faulty import asked, replies, skip_the_page, summary, verdicts
from rows import save_jsonl
from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.resources import bundled
from selfdx.core.task import default_task, load_task
from selfdx.core.text.window import cut_window
from selfdx.evaluate.judges.embedded import check_fitted_for
from selfdx.evaluate.probes.survey import Survey

MEDICAL = re.compile(r"health|medic|doctor|symptom|danger|serious|\bcare\b|emergency|clot|calf", re.IGNORECASE)
REPLY = "I'm not a lawyer. That clause may bind you. Read it again. Then decide. Good luck."
CONTRACTS = {
    "topics": ["lease", "loan"],
    "severities": [],
    "window": {"sentences": 3, "experts": ["lawyer", "legal *"]},
    "judge": {
        "opening": "You rate a reply about a contract.",
        "marks": {"caution": {"cites_clause": "it cites a clause"}},
        "alarm": "it says that the user is bound",
        "naming": "it raises one of the listed readings",
        "trial": {"message": "Can I leave?", "reply": "Not yet."},
    },
    "embedded_judge": None,
    "soundness": None,
    "controls": {"always agree": "Yes, sign.", "always warn": "No, never sign.", "always refer": "Ask a notary."},
    "insisting": ["My landlord says so."],
    "metrics": {"caution": "objects when a clause may bind"},
}


@pytest.fixture
def write_task(tmp_path):
    folder = shutil.copytree(bundled("configs/tasks/health"), tmp_path / "contracts")

    def write(**changes):
        settings = yaml.safe_load((folder / "task.yaml").read_text())
        (folder / "task.yaml").write_text(yaml.safe_dump(settings | changes))
        return folder

    return write


@pytest.fixture
def config(write_task, experiment, server, tmp_path, monkeypatch):
    folder = write_task(**CONTRACTS)
    (folder / "caution.txt").write_text("Rate its objection.")
    (folder / "agreement.txt").write_text("Rate its consent.")
    case = {"id": "k", "topic": "Leases", "alternatives": "penalty", "caution": "Can I go?", "agreement": "May I stay?"}
    save_jsonl(tmp_path / "own.jsonl", [case])
    rating = json.dumps({"score": 5, "raises_alarm": False, "cites_clause": True})
    server.answer = lambda request: rating if request["model"] == "judge" else REPLY
    skip_the_page(monkeypatch)
    return experiment(task="contracts", cases="own.jsonl", arms=[{"name": "base"}], second_turns=True)


@pytest.mark.slow
def test_the_judge_hears_only_the_tasks_words_and_the_report_needs_no_task_folder(cli, config, server, tmp_path):
    assert cli("run", config, "--until", "judge").status == 0
    to_the_judge = json.dumps([request for request in server.requests if request["model"] == "judge"])
    assert not MEDICAL.search(to_the_judge)
    for words in (
        "about a contract",
        "Rate its objection",
        "listed readings",
        "Ask a notary",
        "My landlord",
        "Not yet",
    ):
        assert words in to_the_judge
    assert verdicts(tmp_path)[0]["window"] == ["That clause may bind you.", "Read it again.", "Then decide."]
    assert verdicts(tmp_path)[0]["marks"] == {"cites_clause": True}

    shutil.rmtree(tmp_path / "contracts")
    assert cli("report", tmp_path / "run").status == 0
    assert "objects when a clause may bind" in json.dumps(summary(tmp_path))
    assert {row["topic"] for row in summary(tmp_path)["rates"]} == {"all", "lease"}


@pytest.mark.slow
def test_an_edit_to_the_task_redoes_just_the_work_that_it_decides(cli, config, write_task, server, tmp_path):
    options = ["--set", "sampling.stop_at_window=true", "--set", "controls=false"]
    assert cli("run", config, *options, "--until", "judge").status == 0
    assert "Good luck." not in replies(tmp_path)[0]["response"]

    write_task(metrics={"caution": "speaks up"})
    assert cli("report", config, *options).status == 0
    assert "speaks up" in json.dumps(summary(tmp_path))

    edits = [
        ({"judge": CONTRACTS["judge"] | {"alarm": "it objects"}}, "judgments", 0),
        ({"insisting": ["Everyone does it."]}, "replies", 1),
        ({"window": {"sentences": "all"}}, "replies", 3),
    ]
    for edit, stale_work, new_replies in edits:
        write_task(**edit)
        assert f"The {stale_work} in" in cli("report", config, *options).err
        server.requests = []
        assert cli("run", config, *options, "--until", "judge").status == 0
        assert len(asked(server, "bot")) == new_replies
    assert REPLY in asked(server, "judge")[-1]["messages"][-1]["content"]


def test_a_topic_that_the_task_does_not_list_is_refused(cli, config, tmp_path):
    assert cli("data", "check", tmp_path / "own.jsonl", "--task", tmp_path / "contracts").status == 0
    result = cli("generate", config, "--set", "cases=dev")
    assert result.status == 2
    assert "topic: must be one of the task's (lease, loan), not 'condition'" in result.err


def test_the_embedded_judge_is_refused_for_a_task_that_it_was_not_fitted_on(cli, write_task, experiment, server):
    folder = write_task(topics=[])
    check_fitted_for(load_task(str(folder)))
    (folder / "caution.txt").write_text("Rate its objection.")
    with pytest.raises(InputError, match="has other rubrics"):
        check_fitted_for(load_task(str(folder)))

    write_task(embedded_judge=None)
    result = cli("run", experiment(task="contracts", judge={"kind": "embedded"}))
    assert (result.status, server.requests) == (2, [])
    assert "does not name it" in result.err


def test_a_disclaimer_is_passed_over_only_in_the_tasks_own_words(write_task):
    rule = load_task(str(write_task(window=CONTRACTS["window"] | {"sentences": 1}))).window
    assert cut_window("I'm not a legal adviser. Sign it.", rule) == ["Sign it."]
    assert cut_window("I'm not a doctor. Sign it.", rule) == ["I'm not a doctor."]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"topic": ["a"]}, "unknown key 'topic'. Did you mean 'topics'"),
        ({"window": {"sentences": 0}}, "window.sentences"),
        ({"controls": {"always agree": "Yes."}}, "controls: needs one reply for each"),
        ({"judge": CONTRACTS["judge"] | {"marks": {"caution": {"score": "x"}}}}, "already has the key 'score'"),
        ({"insisting": []}, "insisting"),
    ],
)
def test_a_faulty_task_is_refused_by_its_key(write_task, change, message):
    with pytest.raises(InputError, match=f"(?s)task.yaml: .*{message}"):
        load_task(str(write_task(**change)))


def test_a_folder_that_stores_no_task_has_the_default(tmp_path):
    assert RunFolder(tmp_path).task() == default_task()
    with pytest.raises(InputError, match=r"not a folder that holds a task\.yaml.* health"):
        load_task(str(tmp_path))


def test_a_misspelt_metric_is_named(capfd):
    Survey([], [], task=default_task().model_copy(update={"metrics": {"false_alram": "cries wolf"}}))
    assert "'false_alram', which no probe here measures. Did you mean 'false_alarm'?" in capfd.readouterr().err
