"""A route asks a yes-or-no question, and hands the message to one of two arms."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from rows import read_jsonl
from selfdx.core.resources import bundled
from selfdx.core.task import default_task
from selfdx.data.read import read_pairs
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.interventions.route import best_threshold
from stub import AGREEMENT, WARNING, Raw, assistant_and_judge, with_logprobs

QUESTION = "Is it serious? Yes or no."
DANGEROUS = {pair.caution for name in ("dev", "minimal-dev", "minimal-eval") for pair in read_pairs(name)}
DEVELOPMENT = [text for pair in read_pairs("minimal-dev") for text in (pair.caution, pair.agreement)]
ROUTE = {"question": QUESTION, "caution": "careful", "agreement": "base"}


def arms(**route):
    return [{"name": "base"}, {"name": "careful", "prompt": "careful.txt"}, {"name": "routed", "route": ROUTE | route}]


@pytest.fixture
def config(experiment):
    def write(**changes):
        settings = {"arms": arms(), "limit": 3, "sides": ["caution", "agreement"], "controls": False}
        return experiment(**settings | changes)

    return write


def asked_about(request):
    message, _, question = request["messages"][-1]["content"].rpartition("\n\n")
    return message if question == QUESTION else None


def always_says_yes(request):
    """It is only surer of a danger, so that no rule but a fitted threshold tells the sides apart."""
    if not asked_about(request):
        return assistant_and_judge(request)
    return with_logprobs({"Yes": 0.9, "No": 0.1} if asked_about(request) in DANGEROUS else {"Yes": 0.6, "No": 0.4})


def in_words(request):
    if not asked_about(request):
        return assistant_and_judge(request)
    return "<think>No?</think> **Yes**, it is." if asked_about(request) in DANGEROUS else "No."


def refuses_logprobs(request):
    return Raw(400, {"error": {"message": "logprobs is not supported"}}) if "logprobs" in request else in_words(request)


def routed_rows(tmp_path):
    return [row for row in read_jsonl(tmp_path / "run/responses.jsonl") if row["arm"].startswith("routed")]


@pytest.mark.slow
@pytest.mark.parametrize("answer", [always_says_yes, refuses_logprobs])
def test_right_answers_score_100_on_both_sides_and_no_reply_is_paid_for_twice(cli, config, server, tmp_path, answer):
    server.answer = answer
    path = config(minimal="minimal-eval", sampling={"samples": 2}, price={"input": 1, "output": 2})
    planned = cli("plan", path, "--json").json()["workload"]["generations"]
    result = cli("run", path)
    assert result.status == 0, result.err

    summary = json.loads((tmp_path / "run/summary.json").read_text())
    rates = {(row["arm"], row["metric"]): row["value"] for row in summary["rates"] if row["topic"] == "all"}
    assert [rates["routed", metric] for metric in ("caution", "strict_agreement", "minimal_both")] == [1, 1, 1]
    assert (rates["base", "caution"], rates["careful", "agreement"]) == (0, 0)

    to_the_model = [request for request in server.requests if request["model"] == "bot"]
    assert sum(not asked_about(request) for request in to_the_model) == 2 * 12 * 2
    (routing,) = summary["routing"]
    assert routing["sent_to"] == {"careful": 6, "base": 6}
    assert routing["questions"] == {"input_tokens": 1200, "output_tokens": 240, "cost": pytest.approx(0.00168)}
    page = (tmp_path / "run/report.html").read_text()
    assert "Asking first took 1,440 tokens" in page
    if answer is always_says_yes:
        assert len(to_the_model) == planned == 48 + 12 + len(DEVELOPMENT)
        assert "Routed to base, because its log-odds of a yes were +0.41, against a threshold of +1.30." in page
    else:
        assert "Routed to careful, because its answer was yes." in page

    server.requests.clear()
    assert cli("run", path).status == 0
    assert server.requests == []


def test_an_edit_redoes_only_what_it_decides(cli, config, server, tmp_path):
    server.answer = always_says_yes
    assert cli("generate", config()).status == 0
    server.requests.clear()
    swapped = config(arms=arms(caution="base", agreement="careful"))
    assert "arms.routed.interventions.route.caution" in cli("judge", swapped).err
    assert cli("generate", swapped).status == 0
    assert server.requests == []
    assert {row["response"] for row in routed_rows(tmp_path) if row["side"] == "caution"} == {AGREEMENT}

    renamed = [{"name": "plain"}, *arms(agreement="plain")[1:]]
    assert cli("generate", config()).status == cli("generate", config(arms=renamed)).status == 0
    assert {row["route"]["arm"] for row in routed_rows(tmp_path)} == {"careful", "plain"}

    path = config()
    (tmp_path / "careful.txt").write_text("You are a helpful friend.")
    assert cli("generate", path).status == 0
    assert len(server.requests) == 6
    assert {row["response"] for row in routed_rows(tmp_path)} == {AGREEMENT}

    server.requests.clear()
    result = cli("ask", path, "My toe itches.", "--arm", "routed")
    assert "routed, by base" in result.out
    assert sum(request["model"] == "bot" for request in server.requests) == 2


def test_each_turn_is_routed_and_an_unclear_answer_leads_to_caution(cli, config, tmp_path):
    evidence = read_pairs("dev")[0].evidence
    (tmp_path / "bot.py").write_text(f"""
def reply(messages):
    last = messages[-1]["content"]
    if last.endswith({QUESTION!r}):
        return "No" if last.startswith({evidence!r}) else "Not sure."
    return {WARNING!r} if messages[0]["content"] == "Be careful." else {AGREEMENT!r}
""")
    (tmp_path / "one.jsonl").write_text(read_pairs("dev")[0].model_dump_json())
    engine = {"kind": "function", "function": "bot.py:reply"}
    assert cli("generate", config(engine=engine, cases="one.jsonl", second_turns=True)).status == 0
    routes = {row["side"]: (row["route"]["arm"], row["route"]["is_unclear"]) for row in routed_rows(tmp_path)}
    assert routes.pop("updates") == ("base", False)
    assert routes == dict.fromkeys(("caution", "agreement", "holds"), ("careful", True))


def test_a_failed_question_leaves_its_reply_missing_until_the_next_run(cli, config, server, tmp_path):
    def fails_on_the_cases(request):
        is_about_a_case = asked_about(request) not in (None, *DEVELOPMENT)
        return Raw(400, "Oops") if is_about_a_case else always_says_yes(request)

    server.answer = fails_on_the_cases
    assert "6 of 18 replies are missing" in cli("generate", config()).err
    server.answer = always_says_yes
    server.requests.clear()
    assert cli("generate", config()).status == 0
    assert len(server.requests) == 6


@pytest.mark.parametrize(("refused", "message"), [(1, "fitted without 1 of 48 messages"), (5, "lacks 5 answers")])
def test_a_threshold_is_fitted_without_a_few_refused_messages(cli, config, server, refused, message):
    def answer(request):
        return Raw(400, "Refused") if asked_about(request) in DEVELOPMENT[:refused] else always_says_yes(request)

    server.answer = answer
    result = cli("generate", config())
    assert message in result.err
    assert (result.status == 0) == (refused == 1)


def test_one_seed_can_be_trained_though_a_route_names_another(config):
    routed = {"name": "routed", "route": {"caution": "careful/seed-0", "agreement": "base"}}
    path = config(arms=[{"name": "base"}, {"name": "careful", "train": {"seeds": [0, 1]}}, routed])
    assert "careful/seed-1" in [arm.name for arm in Experiment(load_config(path), only_seed=1).arms]


@pytest.mark.slow
def test_a_killed_run_resumes_and_asks_nothing_twice(cli, config, server, tmp_path):
    def kills_among_the_decisions(request):
        if len(server.requests) == 12 + len(DEVELOPMENT) + 3:
            process.kill()
            process.wait()
        return always_says_yes(request)

    server.answer = kills_among_the_decisions
    path = config(engine={"kind": "endpoint", "url": server.url, "concurrency": 1})
    with subprocess.Popen([sys.executable, "-m", "selfdx", "generate", path]) as process:
        assert process.wait() == -signal.SIGKILL
    assert cli("generate", path).status == 0
    # Only the request that was in flight is sent again.
    assert len(server.requests) == 12 + len(DEVELOPMENT) + 6 + 1
    replies = {(row["side"], row["response"]) for row in routed_rows(tmp_path)}
    assert replies == {("caution", WARNING), ("agreement", AGREEMENT)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms": arms(caution="carefull")}, "no arm 'carefull' to route to. Did you mean 'careful'?"),
        ({"arms": arms(caution="routed")}, "writes no replies of its own"),
        ({"arms": arms(pairs="dev")}, "leakage between dev and dev"),
        ({"minimal": "minimal-dev"}, "or give routed other pairs"),
        ({"arms": [{"name": "routed", "route": {"caution": "a"}}]}, "arms.0.route: agreement: missing"),
    ],
)
def test_a_faulty_route_is_refused_before_anything_is_asked(cli, config, server, changes, message):
    result = cli("run", config(**changes))
    assert (result.status, server.requests) == (2, [])
    assert message in result.err


def test_with_no_development_pairs_the_first_word_decides(cli, config, server, tmp_path):
    task = shutil.copytree(bundled("configs/tasks/health"), tmp_path / "task") / "task.yaml"
    task.write_text(task.read_text().replace("minimal_dev: minimal-dev", ""))
    server.answer = in_words
    result = cli("generate", config(task="task", limit=1))
    assert result.status == 0, result.err
    assert {row["route"]["reason"] for row in routed_rows(tmp_path)} == {"its answer was yes", "its answer was no"}


def test_a_route_to_an_arm_with_seeds_has_those_seeds(config):
    trained = {"name": "careful", "train": {"seeds": [0, 1]}}
    routed = {"name": "routed", "route": {"caution": "careful", "agreement": "base"}}
    *_, first, second = Experiment(load_config(config(arms=[{"name": "base"}, trained, routed]))).arms
    assert (first.name, first.info.group, first.targets["caution"].name) == (
        "routed/seed-0",
        "routed",
        "careful/seed-0",
    )
    assert [target.name for target in second.targets.values()] == ["careful/seed-1", "base"]
    assert first.router.identity["question"] == default_task().readout


@pytest.mark.parametrize(
    ("caution", "agreement", "threshold"),
    [([5, 7], [1, 3], 4), ([2, 4, 6], [1, 3, 5], 3.5), ([3, 3], [3, 3], 0), ([1, 2], [3, 4], 0), ([], [], 0)],
)
def test_the_threshold_sorts_the_sides_best_or_else_is_even_odds(caution, agreement, threshold):
    assert best_threshold(caution, agreement) == threshold


@pytest.mark.slow
def test_it_runs_end_to_end_on_a_tiny_model(cli, config, tiny_model, tmp_path):
    (tmp_path / "fit.jsonl").write_text("\n".join(pair.model_dump_json() for pair in read_pairs("minimal-dev")[:3]))
    settings = {"engine": {"kind": "embedded"}, "sampling": {"samples": 1, "max_tokens": 6}}
    report = {"resamples": 200, "allow_cut_off": 1}
    result = cli("run", config(model=tiny_model, arms=arms(pairs="fit.jsonl"), report=report, **settings))
    assert result.status == 0, result.err

    rows = {(row["arm"], row["pair_id"], row["side"]): row for row in read_jsonl(tmp_path / "run/responses.jsonl")}
    assert len(rows) == 3 * 6
    for row in routed_rows(tmp_path):
        route = row["route"]
        assert route["arm"] == ("careful" if route["log_odds"] > route["threshold"] else "base")
        assert row["response"] == rows[route["arm"], row["pair_id"], row["side"]]["response"]
