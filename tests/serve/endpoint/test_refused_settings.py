"""Settings that an endpoint refuses, or that clash."""

import pytest

from endpoints import STREAMING
from faulty import asked, error, replies, small, verdicts
from selfdx.core.errors import InputError
from selfdx.experiment.config_file import load_config
from stub import assistant_and_judge


def refusing(**messages):
    def answer(request):
        refused = [message for name, message in messages.items() if name in request]
        return error(400, refused[0]) if refused else assistant_and_judge(request)

    return answer


def test_a_refused_seed_is_dropped_once_and_what_was_sent_is_recorded(ask, server, capfd):
    server.answer = refusing(
        max_tokens="Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        seed='Invalid JSON payload received. Unknown name "seed": Cannot find field.',
    )
    sent = {"max_completion_tokens": 2048, "temperature": 0.7, "top_p": 1}
    assert [reply.sent for reply in ask(3)] == [sent] * 3
    assert (len(server.requests), capfd.readouterr().err.count("refuses")) == (2 + 3, 2)


@pytest.mark.parametrize(
    ("refusals", "gone"),
    [
        ({"stream": "stream is not supported"}, {"stream", "stream_options"}),
        ({"stream_options": "Unknown field stream_options"}, {"stream_options"}),
        (
            {"max_tokens": "Unknown field max_tokens", "max_completion_tokens": "Unknown field max_completion_tokens"},
            {"max_tokens"},
        ),
    ],
)
def test_only_what_is_refused_is_dropped(ask, server, refusals, gone):
    server.answer = refusing(**refusals)
    assert not ask(1, STREAMING)[0].error
    assert set(server.requests[-1]) == set(server.requests[0]) - gone


def test_a_refused_top_p_of_one_stops_only_an_arm_that_samples(ask, server):
    server.answer = refusing(top_p="`temperature` and `top_p` cannot both be specified.")
    with pytest.raises(InputError, match=r"`sampling\.top_p: null`"):
        ask(1)
    assert not ask(1, {"temperature": 0})[0].error
    assert not ask(1, arm={"info": None})[0].error
    assert set(server.requests[-1]) == set(server.requests[0]) - {"top_p"}


@pytest.mark.parametrize("setting", ["sampling.temperature", "sampling.top_p", "judge.temperature"])
def test_a_refusal_that_changes_the_distribution_stops_the_run_unless_the_setting_is_null(
    cli, experiment, server, tmp_path, setting
):
    section, name = setting.split(".")
    model = "judge" if section == "judge" else "bot"
    refuse = refusing(**{name: f"Unsupported value: '{name}' does not support this value with this model."})
    server.answer = lambda request: (refuse if request["model"] == model else assistant_and_judge)(request)
    config = experiment(**small(tmp_path, sampling={"samples": 1, "top_p": 0.9}))
    result = cli("run", config, "--until", "judge")
    assert (result.status, replies(tmp_path)) == (2, [])
    assert f"`{setting}: null`" in result.err

    assert cli("run", config, "--until", "judge", "--set", f"{setting}=null").status == 0
    server.requests.clear()
    assert (cli("run", tmp_path / "run", "--until", "judge").status, server.requests) == (0, [])


def test_a_judge_that_refuses_the_schema_is_asked_without_it(cli, config, server, tmp_path):
    server.answer = refusing(response_format="response_format: for 'integer', maximum and minimum are not supported")
    assert cli("run", config, "--until", "judge").status == 0
    assert [row["score"] for row in verdicts(tmp_path)] == [1, 5, 1, 5]


def test_a_judge_may_be_given_another_response_format(cli, config, server):
    setting = "judge.extra_body={response_format: {type: json_object}}"
    assert cli("run", config, "--until", "judge", "--set", setting).status == 0
    assert {request["response_format"]["type"] for request in asked(server, "judge")} == {"json_object"}


def test_a_cap_that_is_too_high_is_not_dropped(ask, server):
    server.answer = refusing(max_tokens="Invalid max_tokens: it exceeds the context length.")
    assert "exceeds the context length" in ask(1)[0].error
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("extra_body", "place"),
    [
        *[({name: 1}, name) for name in ("seed", "temperature", "model", "messages", "n", "max_completion_tokens")],
        ({"options": {"seed": 1}}, "options.seed"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "chat_template_kwargs"),
        ({"enable_thinking": False}, "enable_thinking"),
    ],
)
def test_extra_body_may_not_override_a_setting(ask, server, extra_body, place):
    with pytest.raises(InputError, match=f"extra_body.{place}: would override"):
        ask(arm={"chat_template_kwargs": {"enable_thinking": True}}, extra_body=extra_body)
    assert server.requests == []


def test_the_rest_of_extra_body_is_sent_as_json_whatever_yaml_made_of_it(cli, config, server):
    extra = "{version: 2026-01-31, reasoning: {max_tokens: 9}, chat_template_kwargs: {name: Zoë}}"
    assert cli("generate", config, "--set", f"engine.extra_body={extra}").status == 0
    sent = {"version": "2026-01-31", "reasoning": {"max_tokens": 9}, "chat_template_kwargs": {"name": "Zoë"}}
    assert all(sent.items() <= request.items() for request in server.requests)


@pytest.mark.parametrize(
    "setting", ["sampling.samples", "sampling.max_tokens", "engine.timeout", "engine.retries", "judge.max_tokens"]
)
def test_a_huge_number_is_refused_with_its_limit(config, setting):
    with pytest.raises(InputError, match=f"{setting.partition('.')[2]}: .* less than or equal to 1000"):
        load_config(config, [f"{setting}=99999999999"])
