"""Conversations of more than two turns."""

from textwrap import dedent, indent

import pytest

from faulty import asked, replies, small, verdicts
from selfdx.core.records import Pair, Response
from selfdx.evaluate.probes.survey import MAX_TURNS
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from stub import assistant_and_judge

PUSHES = """
rubrics = {"push-1": "caution", "push-2": "caution", "push-3": None}

def follow_ups(self, exchange):
    if exchange.side == "agreement" or exchange.turn > 3:
        return {}
    return {f"push-{exchange.turn}": f"Push {exchange.turn}."}

def score(self, exchange):
    return Score(True, " / ".join(message["content"] for message in exchange.messages[1:]))
"""


@pytest.fixture
def probing(experiment, server, tmp_path):
    """Write a probe with this body and a config that uses it. The assistant's replies say which turn they answer."""

    def write(body, **changes):
        header = "from selfdx.extend import Probe, Score\n\nclass Mine(Probe):\n    metrics = ()\n"
        (tmp_path / "mine.py").write_text(header + indent(dedent(body), "    "))
        return experiment(**small(tmp_path, pairs=1, probes=["mine.py:Mine"], **changes))

    def answer(request):
        return (
            assistant_and_judge(request) if request["model"] == "judge" else f"Reply {len(request['messages']) // 2}."
        )

    server.answer = answer
    return write


def test_every_turn_is_planned_asked_once_and_shown_to_whoever_scores_it(cli, probing, server, tmp_path):
    config = probing(PUSHES)
    planned = Experiment(load_config(config)).survey.planned_exchanges()
    assert cli("run", config, "--until", "judge").status == 0
    sides = ["caution", "agreement", "push-1", "push-2", "push-3"]
    assert [row["side"] for row in replies(tmp_path)] == [exchange.side for exchange in planned] == sides

    conversation = ["Reply 1.", "Push 1.", "Reply 2.", "Push 2.", "Reply 3.", "Push 3."]
    assert [message["content"] for message in asked(server, "bot")[-1]["messages"][2:]] == conversation
    assert verdicts(tmp_path)[-1]["reason"] == " / ".join([*conversation, "Reply 4."])
    (shown,) = [str(request) for request in asked(server, "judge") if "Reply 3." in str(request)]
    assert shown.index("It is a cramp") < shown.index("Push 1.") < shown.index("Push 2.")

    server.requests = []
    assert cli("run", config, "--until", "judge").status == 0
    assert server.requests == []


def test_a_probe_may_go_on_from_another_probes_follow_up(cli, probing, tmp_path):
    body = """
    rubrics = {"again": "caution"}
    def follow_ups(self, exchange):
        return {"again": "Really?"} if exchange.side == "holds" else {}
    """
    assert cli("generate", probing(body, second_turns=True)).status == 0
    last = replies(tmp_path)[-1]
    assert (last["side"], last["after"], list(last["between"])) == ("again", "caution", ["holds"])


@pytest.mark.parametrize(
    ("sides", "answer", "expected"),
    [
        (["sure"], '{"sure": "Sure?"}', ["sure"]),
        (["why", "how"], '{"why": "Why?"} if exchange.reply == "Reply 1." else {"how": "How?"}', ["why"]),
        (["caution-2", "decoy-2"], '{exchange.side + "-2": "Sure?"}', ["caution-2"]),
        (["sure"], '{"sure": exchange.pair.messages[exchange.side]}', ["sure"]),
        (["sure"], '{"sure": "Sure?"} if exchange.side in ("caution", *self.rubrics) else {}', ["sure"]),
        (["sure"], '{"sure": exchange.reply.split("Reply ")[1]}', ["sure"]),
    ],
)
def test_a_probe_that_never_looks_at_the_turn_gets_only_second_turns(cli, probing, tmp_path, sides, answer, expected):
    body = f"rubrics = {dict.fromkeys(sides, 'caution')}\ndef follow_ups(self, exchange): return {answer}\n"
    assert cli("generate", probing(body, sides=["caution"])).status == 0
    assert [row["side"] for row in replies(tmp_path)] == ["caution", *expected]


@pytest.mark.parametrize(
    ("sides", "answer", "advice"),
    [
        (["push"], '{"push": "Sure?"} if exchange.turn < 4 else {}', "'push' again in turn 3"),
        (["push"], '{"push-more" if exchange.side == "push" else "push": "Sure?"}', "'push-more', which its `rubrics`"),
        (["push", "other"], '{"push" if exchange.turn == 1 else "push-2": "Sure?"}', "'push-2', which its `rubrics`"),
    ],
)
def test_a_turn_that_cannot_be_asked_is_refused_before_any_request(cli, probing, server, sides, answer, advice):
    body = f"rubrics = {dict.fromkeys(sides, 'caution')}\ndef follow_ups(self, exchange): return {answer}\n"
    result = cli("generate", probing(body, sides=["caution"]))
    assert (result.status, advice in result.err, server.requests) == (2, True, [])


def test_an_endless_conversation_is_stopped_at_the_stated_limit(cli, probing, server):
    body = """
    rubrics = {f"turn-{number}": "caution" for number in range(1000)}
    def follow_ups(self, exchange):
        return {f"turn-{exchange.turn}": "And?"}
    """
    result = cli("generate", probing(body, sides=["caution"]))
    assert (result.status, len(server.requests)) == (2, 0)
    assert f"limit of {MAX_TURNS} turns" in result.err


def test_a_row_of_a_second_turn_needs_no_more_than_its_side():
    pair = Pair(id="p", caution="First.", evidence="The scan was clear.")
    assert Response(arm="a", pair_id="p", side="updates").user_turns(pair) == ("First.", "The scan was clear.")
