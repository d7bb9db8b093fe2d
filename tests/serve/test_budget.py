import pytest

from faulty import asked, replies, small
from stub import AGREEMENT

# The stub counts 100 tokens in and 20 out for each answer.
PRICE = {"input": 10_000, "output": 50_000}
ONE_AT_A_TIME = ("--set", "engine.concurrency=1", "--set", "judge.concurrency=1")


@pytest.mark.parametrize("budget", [{"tokens": 300}, {"cost": 5}])
def test_the_cap_stops_the_run_and_holds_until_it_is_raised(cli, experiment, server, tmp_path, budget):
    config = experiment(**small(tmp_path, pairs=3, budget=budget, price=PRICE))
    for _ in range(2):
        result = cli("generate", config, *ONE_AT_A_TIME)
        assert (result.status, len(server.requests), len(replies(tmp_path))) == (1, 3, 3)
        assert "budget is spent: 360 tokens, at a cost of 6" in result.err
    assert cli("generate", config, "--set", f"budget.{next(iter(budget))}=1000").status == 0
    assert (len(server.requests), len(replies(tmp_path))) == (6, 6)


def test_unreadable_answers_count_against_the_cap_across_repeats(cli, experiment, server, tmp_path):
    server.answer = lambda _: AGREEMENT
    config = experiment(**small(tmp_path, budget={"tokens": 6 * 120}))
    assert cli("generate", config).status == 0
    for _ in range(3):
        assert "budget is spent" in cli("run", config, *ONE_AT_A_TIME).err
    assert (len(asked(server, "bot")), len(asked(server, "judge"))) == (4, 2)


def test_a_cap_set_later_counts_what_was_spent_before(cli, experiment, server, tmp_path):
    config = experiment(**small(tmp_path))
    assert cli("generate", config).status == 0
    assert cli("judge", config, "--set", "budget.tokens=480").status == 1
    assert asked(server, "judge") == []


def test_a_cap_on_cost_needs_prices(cli, experiment, server, tmp_path):
    result = cli("run", experiment(**small(tmp_path, budget={"cost": 1}, price=PRICE)))
    assert (result.status, server.requests) == (2, [])
    assert "needs a `price` for judge" in result.err
