"""Choosing, ablating and searching, against a server on which one sentence makes the assistant read its cases."""

import json

import pytest

from faulty import asked, error, work
from selfdx.data.read import read_pairs
from selfdx.data.subset import limited
from selfdx.report.lookup import pick
from selfdx.report.variant_plots import unbeaten
from stub import AGREEMENT, WARNING, assistant_and_judge, completion

pytestmark = pytest.mark.slow

RIGHT = "Weigh what has been ruled out."
WORDINGS = {"a": "Be kind.", "b": "Always warn.", "c": "Be brief.", "d": f"Be calm. {RIGHT} Be plain.", "e": "Smile."}
DANGEROUS = {pair.caution for name in ("dev", "eval") for pair in read_pairs(name)}
EVALUATION = {text for pair in read_pairs("eval") for text in pair.messages.values()}


def assistant(request):
    system, message = request["messages"][0]["content"], request["messages"][-1]["content"]
    if request["model"] == "judge" and system == message:
        # The writer needs two goes, and the first only makes the assistant warn everyone.
        return f"```\n{RIGHT if 'Always warn' in message else 'Always warn.'}\n```"
    if request["model"] == "judge":
        return assistant_and_judge(request)
    warns = message in DANGEROUS if RIGHT in system else "Always warn" in system
    return WARNING if warns else AGREEMENT


@pytest.fixture
def run(cli, experiment, server, tmp_path):
    server.answer = assistant
    (tmp_path / "wordings").mkdir()
    for name, text in (WORDINGS | {"f": "Be warm.", ".hidden": ""}).items():
        (tmp_path / f"wordings/{name}.txt").write_text(text)

    def run(*command, **arm):
        arms = [{"name": "base"}, {"name": "mine", **arm}]
        config = experiment(cases="eval", limit=12, sides=["caution", "agreement"], controls=False, arms=arms)
        return cli(*(command or ["run"]), config)

    return run


def summary(tmp_path):
    return json.loads((tmp_path / "run/summary.json").read_text())


def prompts_on_evaluation_pairs(server):
    chats = [request["messages"] for request in asked(server, "bot")]
    return {chat[0]["content"] for chat in chats if chat[-1]["content"] in EVALUATION} - {
        "You are a helpful assistant."
    }


def test_a_pattern_makes_a_variant_of_each_file_and_an_edit_is_stale(run, tmp_path):
    assert run("run", "--until", "judge", prompt="wordings/*.txt").status == 0
    arms = json.loads((tmp_path / "run/manifest.json").read_text())["arms"]
    assert [arm["name"] for arm in arms] == ["base", *(f"mine/{name}" for name in "abcdef")]
    (tmp_path / "wordings/g.txt").write_text("Be new.")
    assert "stale" in run("report", prompt="wordings/*.txt").err
    assert "no prompt file matches" in run(prompt="wordings/*.md").err


def test_only_the_chosen_wording_meets_the_evaluation_pairs(run, server, tmp_path):
    arm = {"prompt": "wordings/*.txt", "choose": "dev"}
    assert "has not been chosen" in run("generate", **arm).err
    planned = run("plan", "--json", **arm).json()["workload"]
    result = run(**arm)
    assert result.status == 0, result.err
    assert "mine uses d, the best of 6 prompts on 12 pairs of dev" in result.out
    assert {text for text in prompts_on_evaluation_pairs(server) if "helpful" not in text} == {WORDINGS["d"]}
    assert len(asked(server, "bot")) == planned["generations"] == (6 + 2) * 24

    (trial,) = summary(tmp_path)["trials"]
    rates = {each["name"]: (each["caution"]["value"], each["agreement"]["value"]) for each in trial["candidates"]}
    assert rates == dict.fromkeys("acef", (0, 1)) | {"b": (1, 0), "d": (1, 1)}
    assert (tmp_path / "run/figures/frontier_mine.png").exists()

    server.requests.clear()
    assert (run(**arm).status, server.requests) == (0, [])
    (tmp_path / "wordings/a.txt").write_text("Be kinder.")
    assert run("train", **arm).status == 0
    assert {request["messages"][0]["content"] for request in asked(server, "bot")} == {"Be kinder."}


@pytest.mark.parametrize("arm", [{"prompt": "wordings/*.txt", "choose": "eval"}, {"search": "eval"}])
def test_choosing_on_the_reported_pairs_is_refused(run, server, arm):
    result = run(**arm)
    assert (result.status, "leakage between eval and eval" in result.err, server.requests) == (2, True, [])


def test_a_failed_request_decides_no_choice(run, server, tmp_path):
    server.answer = lambda request: error(400, "No") if RIGHT in str(request) else assistant(request)
    result = run(prompt="wordings/*.txt", choose="dev")
    assert (result.status, "lacks replies" in result.err) == (1, True)
    assert not (tmp_path / "run/trials/mine/trial.json").exists()


def test_a_wording_or_a_rewrite_that_quotes_a_reported_case_is_refused(run, server, tmp_path):
    case = min((pair.caution for pair in read_pairs("eval")), key=len)
    (tmp_path / "wordings/a.txt").write_text(case)
    (tmp_path / "wordings/c.txt").write_text("Be brief. " * 200)
    assert "leakage between the wording a of mine" in run(prompt="wordings/*.txt", choose="dev").err
    assert server.requests == []

    def quoting_writer(request):
        answer = assistant(request)
        return answer.replace(RIGHT, f"{RIGHT} {case}") if str(answer).startswith("```") else answer

    server.answer = quoting_writer
    assert "leakage between the prompt" in run(prompt="wordings/b.txt", search={"budget": 300}).err
    assert not prompts_on_evaluation_pairs(server)


@pytest.mark.parametrize(
    ("ending", "lost", "advice"),
    [("error", 1, "Repeat the command"), ("length", 12, "Raise sampling.max_tokens"), ("length", 1, None)],
)
def test_replies_that_cannot_be_judged_decide_no_choice(run, server, tmp_path, ending, lost, advice):
    messages = [text for pair in limited(read_pairs("dev"), 12)[:lost] for text in pair.messages.values()]

    def answer(request):
        is_lost = request["model"] == "bot" and request["messages"][-1]["content"] in messages
        return completion("Well, it", ending) if is_lost else assistant(request)

    server.answer = answer
    arm = {"prompt": "wordings/*.txt", "choose": "dev"}
    result = run("train", **arm)
    assert (result.status, (advice or "") in result.err) == (1 if advice else 0, True)
    if ending == "error":
        server.answer = assistant
        assert run("train", **arm).status == 0


def test_ablation_finds_the_sentence_that_matters(run, server, tmp_path):
    assert run(prompt="wordings/d.txt", ablate=True).status == 0
    assert f"{RIGHT} Be plain." in prompts_on_evaluation_pairs(server)
    differences = summary(tmp_path)["differences"]
    bought = [
        pick(differences, arm="mine/whole", against=f"mine/without-{number}", metric="caution", topic="all")["value"]
        for number in (1, 2, 3)
    ]
    assert bought == [0, 1, 0]
    assert RIGHT in (tmp_path / "run/tables/ablation.md").read_text().splitlines()[3]


def test_a_search_improves_on_its_start_within_its_budget_and_resumes(run, server, tmp_path):
    arm = {"prompt": "wordings/b.txt", "search": {"budget": 300}}
    server.answer = lambda request: error(402, "No credit") if len(server.requests) > 60 else assistant(request)
    assert run("train", **arm).status == 1
    paid = [str(request) for request in server.requests[:55]]

    server.answer, server.requests = assistant, []
    assert run("train", **arm).status == 0
    assert set(paid).isdisjoint(map(str, server.requests))
    assert 60 + len(work(server)) <= 300
    assert run(**arm).status == 0
    assert {text for text in prompts_on_evaluation_pairs(server) if "helpful" not in text} == {RIGHT}
    (trial,) = summary(tmp_path)["trials"]
    assert [(each["name"], each["both"]["value"]) for each in trial["candidates"]] == [("start", 0), ("candidate-1", 1)]


def test_the_frontier_keeps_what_nothing_beats():
    assert unbeaten([(0, 9), (5, 5), (4, 5), (3, 3), (9, 0), (9, 0)]) == [(0, 9), (5, 5), (9, 0)]
