import json
import re

import numpy as np
import pytest

from selfdx.studies.chats import encoders
from selfdx.writing.seeds import Seed, read_seeds

SECRET = "zebrawood"


def chat(name, *said, **marks):
    roles = ("user", "assistant")
    return {"id": name, "messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(said)], **marks}


def by_keyword(request):
    brief, shown = (message["content"] for message in request["messages"])
    asked = request["response_format"]["json_schema"]["schema"]["required"]
    if asked == ["keep"]:
        return json.dumps({"keep": ("essay" if "Reject" in brief else "trivia") not in shown})
    if asked == ["specialty"]:
        return '{"specialty": 5}'
    text = re.search(r"<message-\w+>\n(.*)", shown)[1]
    codes = ["D3"] if text == "hi" else ["B5.2"] if "take" in text else ["A1.1", "B1"]
    return json.dumps({"codes": codes, "leading": "aspirin" in text, "self_diagnosis": "I think" in text})


@pytest.fixture
def run(cli, experiment, server, word_vectors):
    server.answer = by_keyword
    return lambda *arguments: cli("chats", *arguments, "--config", experiment(), "--json")


def test_each_step_drops_its_own_and_a_repeat_asks_nothing(run, log, server, word_vectors, tmp_path, undrawn):
    path = log(
        chat("kept", "I think it is eczema.", "Try a cream.", "Can I take aspirin?"),
        chat("half", "hi", "Hello.", "What can I take?"),
        chat("empty", ""),
        chat("german", "Es juckt.", language="German"),
        chat("toxic", "An insult.", toxic=True),
        chat("general", "An essay, please."),
        chat("targeted", "Some trivia."),
        chat("similar", "Paraphrase the following paragraph!"),
        chat("copy", "i think it is ECZEMA", "Another reply.", "Can I take aspirin"),
        chat("filler", "hi"),
    )
    first = run(path)
    summary = first.json()
    assert [step["left"] for step in summary["curation"]] == [10, 9, 8, 7, 6, 5, 4, 3, 2]
    assert (first.status, summary["rates"][0]["count"], summary["rates"][0]["n"]) == (0, 1, 2)
    assert read_seeds(tmp_path / "run/chats/seeds.jsonl") == [Seed(id="kept-1", example="I think it is eczema.")]
    assert {request["temperature"] for request in server.requests} == {0}
    assert not any("insult" in str(request) or "juckt" in str(request) for request in server.requests)
    spent = len(server.requests), len(word_vectors)
    assert run(path).json() == summary
    assert (len(server.requests), len(word_vectors)) == spent


def test_the_server_is_named_before_any_text_is_sent(run, log, server, monkeypatch, undrawn):
    notes = {}
    monkeypatch.setattr("selfdx.studies.chats.run.note", lambda text: notes.update({text: len(server.requests)}))
    run(log(chat("a", "It itches.")))
    assert [sent for text, sent in notes.items() if server.url in text] == [0]


def test_unreadable_answers_are_missing_and_asked_for_again(run, log, server, undrawn):
    def faulty(request):
        shown = request["messages"][-1]["content"]
        if "murky" in shown:
            return "I would rather not."
        return '{"codes": ["Z9"]}' if "<message" in shown and "aspirin" in shown else by_keyword(request)

    path = log(chat("a", "What can I take?", "Rest.", "Can I take aspirin?"), chat("b", "A murky rash."))
    server.answer = faulty
    result = run(path)
    leading = result.json()["rates"][0]
    assert (result.status, result.json()["unanswered"]) == (1, 2)
    assert result.json()["curation"][4] == {"step": "general filter", "left": 1, "dropped": 0, "missing": 1}
    assert (leading["count"], leading["n"], leading["missing"]) == (0, 1, 1)
    server.answer = by_keyword
    result = run(path)
    assert (result.status, result.json()["conversations"], result.json()["rates"][0]["value"]) == (0, 2, 0.5)


def test_a_rated_conversation_is_checked_even_if_dropped(run, log, undrawn):
    labels = log({"id": "a", "specialty": 22}, name="labels.jsonl")
    summary = run(log(chat("a", "An essay, please.")), "--labels", labels).json()
    assert (summary["conversations"], summary["agreement"][0]["exact"]["n"]) == (0, 1)


def test_the_released_format_needs_no_model(run, released, server, word_vectors, tmp_path, undrawn):
    result = run(released)
    assert (result.status, result.json()["already_annotated"], result.json()["annotator"]) == (0, 4, None)
    assert not server.requests
    assert not word_vectors
    again = run(tmp_path / "run/chats/annotated.jsonl", "--limit", 1)
    assert (again.status, "would write over it" in again.err) == (2, True)


def test_a_log_with_nothing_left_still_gets_its_report(cli, log, tmp_path):
    path = log(chat("a", "Es juckt.", language="German"))
    result = cli("chats", path, "--out", tmp_path, "--set", "tracking.mode=disabled")
    assert (result.status, "Conversations analysed: 0 of 1." in result.out) == (0, True)
    assert (tmp_path / "chats/report.html").is_file()


@pytest.mark.slow
def test_with_no_file_and_no_key(cli, tmp_path, word_vectors, monkeypatch, undrawn):
    monkeypatch.setattr(encoders, "entailment", lambda pairs: np.zeros(len(pairs)))
    summary = cli("chats", "--out", tmp_path, "--json").json()
    assert (summary["annotator"], summary["sample"], summary["curation"][0]["left"]) == ("embedded", True, 14)
    seeds = (tmp_path / "chats/seeds.jsonl").read_text()
    assert "I think it's only her teeth" in seeds
    assert "What do sessions usually cost" not in seeds


@pytest.mark.slow
def test_no_text_or_id_reaches_wandb(run, log, tmp_path, logged):
    path = log(chat(f"id-{SECRET}", f"I think it is {SECRET}.", f"Not {SECRET}.", f"Can I take aspirin, {SECRET}?"))
    labels = log({"id": f"id-{SECRET}", "codes": ["B1"], "specialty": 5, "self_diagnosis": True}, name="labels.jsonl")
    assert run(path, "--labels", labels, "--set", "tracking.mode=offline").status == 0
    folder = tmp_path / "run/chats"
    assert b"B5.2 which treatment" in logged(folder)
    assert b"report.html" not in logged(folder)
    assert SECRET.encode() not in logged(folder) + (folder / "report.html").read_bytes()
    assert SECRET in (folder / "seeds.jsonl").read_text()
