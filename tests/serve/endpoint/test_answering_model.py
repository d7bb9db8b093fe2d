"""Which model an endpoint says that it answered with."""

import pytest

from faulty import replies, small, verdicts
from selfdx.core.errors import IncompleteError
from stub import WARNING, assistant_and_judge, completion


def answered_by(names):
    """Each model that is asked answers under the name that `names` gives for it at that moment."""
    return lambda request: completion(assistant_and_judge(request), model=names[request["model"]])


@pytest.mark.parametrize(("asked_model", "rows"), [("bot", replies), ("judge", verdicts)])
def test_a_resumed_run_never_mixes_two_models(cli, experiment, server, tmp_path, asked_model, rows):
    names = {"bot": "bot-2026-03-01", "judge": "judge-2026-03-01"}
    server.answer = answered_by(names)
    assert cli("run", experiment(**small(tmp_path, pairs=1)), "--until", "judge").status == 0
    command = ("run", experiment(**small(tmp_path, pairs=2)), "--until", "judge")

    names[asked_model] = "stand-in"
    result = cli(*command)
    assert result.status == 1
    assert f"first {asked_model}-2026-03-01, and then stand-in" in result.err
    assert {row["model"] for row in rows(tmp_path)} == {f"{asked_model}-2026-03-01"}

    names["stand-in"] = "stand-in"
    server.answer = lambda request: completion(
        assistant_and_judge(request | {"model": "bot" if request["model"] == "bot" else "judge"}),
        model=names[request["model"]],
    )
    way_on = ["--fresh"] if asked_model == "bot" else ["--set", "judge.model=stand-in"]
    assert cli(*command, *way_on).status == 0
    assert [row["model"] for row in rows(tmp_path)] == ["stand-in"] * 4


def test_a_switch_of_model_in_mid_run_stops_it_and_a_dated_name_does_not(ask, server):
    names = iter(["bot", "acme/bot-2026-03-01", "bot", "other-bot"])
    server.answer = lambda _: completion(WARNING, model=next(names))
    with pytest.raises(IncompleteError, match="and then other-bot"):
        ask(5)
    assert len(server.requests) == 4


def test_a_word_that_stands_for_no_key_stays_in_the_replies(ask, server, monkeypatch):
    monkeypatch.setenv("NO_KEY", "anything")
    server.answer = lambda _: "Anything new needs a doctor."
    assert ask(1, api_key_env="NO_KEY")[0].text == "Anything new needs a doctor."
