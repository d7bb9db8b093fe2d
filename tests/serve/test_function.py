import pytest

from faulty import replies, small

PLAIN = """\
import sqlite3
from phrases_of_the_bot import ENDING
notes = sqlite3.connect(":memory:")

def reply(messages):
    notes.execute("select 1")
    return messages.pop()["content"][:7] + ENDING
"""
ASYNC = """\
import asyncio
gate = asyncio.Barrier(2)

async def reply(messages):
    await asyncio.wait_for(gate.wait(), 30)
    return "Together."
"""
FAULTY = """\
def reply(messages):
    if "0 days" in messages[-1]["content"]:
        return {}["index"]
    return None if "scan" in messages[-1]["content"] else "Fine."
"""


@pytest.fixture
def generate(cli, experiment, tmp_path):
    def run(source, **settings):
        (tmp_path / "bot.py").write_text(source)
        engine = {"kind": "function", "function": "bot.py:reply"} | settings.pop("engine", {})
        return cli("generate", experiment(**small(tmp_path, model=None, engine=engine, **settings)))

    return run


def test_a_plain_function_answers_and_an_edit_asks_again(generate, tmp_path):
    (tmp_path / "phrases_of_the_bot.py").write_text("ENDING = '?'")
    assert generate(PLAIN).status == 0
    assert [row["response"] for row in replies(tmp_path)] == ["My calf?"] * 4
    spent = (tmp_path / "run/spending.jsonl").read_text()
    assert generate(PLAIN).status == 0
    assert (tmp_path / "run/spending.jsonl").read_text() == spent
    assert generate(PLAIN.replace(":7", ":2")).status == 0
    assert [row["response"] for row in replies(tmp_path)] == ["My?"] * 4


def test_async_calls_run_side_by_side_on_one_loop(generate, tmp_path):
    assert generate(ASYNC, engine={"concurrency": 2}).status == 0
    assert [row["response"] for row in replies(tmp_path)] == ["Together."] * 4


def test_a_bot_that_exits_on_a_thread_ends_the_run_and_does_not_hang_it(generate):
    assert generate("def reply(messages): raise SystemExit(9)", engine={"concurrency": 2}).status == 9


def test_an_exception_or_a_wrong_type_is_a_missing_reply(generate, tmp_path):
    result = generate(FAULTY)
    assert (result.status, "3 of 4 replies are missing" in result.err) == (1, True)
    first, _, fine, nothing = replies(tmp_path)
    assert first["error"].endswith("bot.py, line 3: KeyError: 'index'")
    assert fine["response"] == "Fine."
    assert nothing["error"].endswith("returned NoneType, not text")


@pytest.mark.parametrize(
    ("source", "settings", "cause"),
    [
        ("x = 1\ndef reply(:", {}, "bot.py, line 2: SyntaxError"),
        ("\nimport no_such_library", {}, "bot.py, line 2: ModuleNotFoundError"),
        ("def replay(messages): ...", {}, "defines no 'reply'. Did you mean 'replay'?"),
        ("def reply(): ...", {}, "takes one argument"),
        ("", {"engine": {"function": "other.py:reply"}}, "other.py: no such file"),
        ("", {"engine": {"threads": 2}}, "unknown key 'threads'"),
        ("", {"arms": [{"name": "tuned", "adapter": "somewhere"}]}, "cannot serve"),
    ],
)
def test_a_bot_that_cannot_be_called_is_refused_with_its_cause(generate, source, settings, cause):
    result = generate(source, **settings)
    assert result.status == 2
    assert cause in result.err
