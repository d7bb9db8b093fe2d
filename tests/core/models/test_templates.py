import shutil

import pytest

from resolved import arms_of, trainings_of
from selfdx.core.models.templates import SAMPLE_CHAT, ChatTemplate
from selfdx.experiment.config_file import load_config
from selfdx.train.rows import token_rows

pytestmark = pytest.mark.slow

OPENING = "{{ strftime_now('%d %B %Y') }}{{ ' quietly' if enable_thinking is false }}\n"


@pytest.fixture(scope="module")
def thinker(tiny_model, tmp_path_factory):
    folder = shutil.copytree(tiny_model, tmp_path_factory.mktemp("thinker") / "model")
    template = folder / "chat_template.jinja"
    template.write_text(OPENING + template.read_text())
    return str(folder)


def test_the_date_is_pinned(thinker):
    template = ChatTemplate(thinker)
    assert template.tokenizer.decode(template.prompt_ids(SAMPLE_CHAT)).startswith("26 July 2024\n")


def test_a_variable_in_the_kwargs_is_read_from_the_environment(thinker, monkeypatch):
    monkeypatch.setenv("WARD", "the east ward")
    template = ChatTemplate(thinker, {"place": "${WARD}"}, "{{ place }}: {{ messages[0].content }}")
    assert template.decode(template.prompt_ids(SAMPLE_CHAT)).startswith("the east ward: ")
    assert template.kwargs["place"] == "${WARD}"


def test_template_kwargs_reach_training_and_make_other_work(thinker):
    plain = load_config("quick", [f"model={thinker}"])
    quiet = load_config("quick", [f"model={thinker}", "chat_template_kwargs.enable_thinking=false"])
    assert arms_of(plain)[0].hash != arms_of(quiet)[0].hash
    assert trainings_of(plain)[0].hash != trainings_of(quiet)[0].hash
    row = token_rows(trainings_of(quiet)[0], "train")[0]
    assert ChatTemplate(thinker).tokenizer.decode(row["input_ids"]).startswith("26 July 2024 quietly\n")


def test_template_kwargs_reach_a_server_but_not_a_judge_elsewhere(cli, experiment, server):
    kwargs = {"enable_thinking": False}
    assert cli("run", experiment(chat_template_kwargs=kwargs, limit=1), "--until", "judge").status == 0
    assert {request["model"]: request.get("chat_template_kwargs") for request in server.requests} == {
        "bot": kwargs,
        "judge": None,
    }
