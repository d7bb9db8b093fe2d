import json

import pytest

from selfdx.core.errors import InputError
from selfdx.core.resources import bundled_names
from selfdx.core.secrets import expand, hide_literals, plain_variables, scrub
from selfdx.experiment.config_file import load_config

# It has the shape of no service's key, so only its place gives it away.
PLAIN = "4f9a1c77e2b84d06"
SHAPED = f"sk-live-{PLAIN}"
ENDPOINT = {"kind": "endpoint", "url": "http://127.0.0.1:1/v1"}


def endpoint(**settings):
    return {"engine": ENDPOINT | settings}


def vllm(*args):
    return {"engine": {"kind": "vllm", "args": list(args)}}


def own(**settings):
    return {"engine": {"kind": "mine.py:Mine", **settings}}


LEAKS = [
    (endpoint(extra_body={"api_key": PLAIN}), "engine.extra_body.api_key"),
    (endpoint(extra_body={"sources": [{"auth": {"type": "key", "value": PLAIN}}]}), "sources.auth.value"),
    (endpoint(extra_body={"clientSecret": PLAIN}), "clientSecret"),
    (endpoint(extra_body={"openai_key": PLAIN}), "openai_key"),
    (endpoint(extra_body={"api_keys": [PLAIN]}), "api_keys"),
    (endpoint(extra_body={"user": SHAPED}), "extra_body.user"),
    (endpoint(extra_body={f"api_key:{SHAPED}": None}), "engine.extra_body"),
    (endpoint(headers={"Ocp-Apim-Subscription-Key": PLAIN}), "headers.Ocp-Apim-Subscription-Key"),
    (endpoint(headers={"X-Gateway": f"Bearer {PLAIN}"}), "headers.X-Gateway"),
    *[
        (endpoint(extra_body={name: PLAIN}), name)
        for name in ("api_key_backup", "password_prod", "secret_id", "authentication", "token_for_staging")
    ],
    *[(endpoint(headers={name: PLAIN}), name) for name in ("X-Api-Key-Prod", "X-Auth-Header", "X-Authentication")],
    (endpoint(query={"code": PLAIN}), "query.code"),
    (endpoint(url=f"http://me:{PLAIN}@127.0.0.1:1/v1"), "engine.url"),
    (endpoint(url=f"http://127.0.0.1:1/v1?key={PLAIN}"), "engine.url"),
    (endpoint(url=f"http://127.0.0.1:1/{SHAPED}/v1"), "engine.url"),
    (vllm("--hf-token", PLAIN), "engine.args"),
    (vllm(f"--api_key={PLAIN}"), "engine.args"),
    (vllm("--api-key", "${FIRST}", PLAIN), "engine.args"),
    (vllm(f"--enforce-eager --hf-token {PLAIN}"), "engine.args"),
    (vllm("--model-loader-extra-config", json.dumps({"s3_secret_access_key": PLAIN})), "engine.args"),
    (own(password=PLAIN), "engine.password"),
    (own(command=["curl", "-H", f"x-api-key: {PLAIN}"]), "engine.command"),
    (own(database=f"postgres://me:{PLAIN}@db/chats"), "engine.database"),
    ({"train": {"trl": {"hub_token": PLAIN}}}, "train.trl.hub_token"),
    ({"chat_template_kwargs": {"token": PLAIN}}, "chat_template_kwargs.token"),
    ({"arms": [{"name": "a", **endpoint(extra_body={"token": PLAIN})}]}, "arms.engine.extra_body.token"),
    ({"judge": {"kind": "llm", "model": "m", "url": ENDPOINT["url"], "headers": {"auth": PLAIN}}}, "judge.headers"),
]


@pytest.mark.parametrize(("settings", "place"), LEAKS)
def test_a_literal_secret_is_refused_by_its_place_and_never_shown(tmp_path, settings, place):
    (tmp_path / "mine.yaml").write_text(json.dumps(settings))
    with pytest.raises(InputError) as refusal:
        load_config(tmp_path / "mine.yaml")
    assert place in str(refusal.value)
    assert "${NAME}" in str(refusal.value)
    assert PLAIN not in str(refusal.value)
    hidden, _ = hide_literals(settings)
    assert PLAIN not in str(hidden)
    assert hide_literals(hidden) == (hidden, [])


def test_an_override_is_held_to_the_same_rule():
    with pytest.raises(InputError, match=r"train\.trl\.hub_token: looks like a secret"):
        load_config("quick", [f"train.trl.hub_token={PLAIN}"])


@pytest.mark.parametrize(
    "settings",
    [
        {"max_tokens": 64, "budget": {"tokens": 10_000_000}, "api_key_env": "OPENROUTER_API_KEY"},
        {"eos_token": "end_of_turn", "pad_token": "<|pad|>", "eos_token_id": 128009, "think_token": "think"},
        {"hub_token": "${HF_TOKEN}", "Authorization": "Bearer ${MY_KEY}", "api_key": "EMPTY", "token": True},
        {"prompt_cache_key": "run-2026-12", "response_key": "choices.0.text", "keys": ["question", "answer"]},
        {"headers": {"Idempotency-Key": "a1b2c3d4e5", "X-Title": "selfdx"}, "query": {"api-version": "2024-10-21"}},
        {"args": ["--tokenizer", "acme/tok-v2-32k", "--max-num-batched-tokens", "8192", "--hf-token", "--seed=1"]},
        {"url": "https://gateway.example/v1/0123456789abcdef0123456789abcdef/chat?api-version=2024-10-21"},
        {"model": "sk-research/hf-tuned-model-2026@0123456789abcdef0123456789abcdef01234567"},
        {"notes": ["Key: well-known drugs only. The secret: be brief.", "Bearer responsibilities are covered."]},
        {"api_key_env": "KEY_2_PROD", "secret_name": "prod-db-1", "auth_url": "https://login.example/oauth2"},
        {"key_column": "q1_answer", "max_token_count": 10_000_000, "api_key_header": "X-Api-Key"},
        {"credentials": "service-account.json", "properties": {"password": {"type": "string"}}, "author": "Jo"},
    ],
)
def test_harmless_settings_are_left_alone(settings):
    assert hide_literals(settings) == (settings, [])


def test_no_bundled_config_is_refused():
    assert all(load_config(name) for name in bundled_names("config"))


def test_a_variable_is_expanded_at_any_depth_and_then_scrubbed(monkeypatch):
    monkeypatch.setenv("A_KEY", "made-up/key+1")
    assert expand({"a": [{"b": "x ${A_KEY}"}, 1], "c": "${field}"}) == {
        "a": [{"b": "x made-up/key+1"}, 1],
        "c": "${field}",
    }
    assert scrub(r"made-up/key+1 made-up\/key\u002B1 made-up%2Fkey%2B1") == "[key] [key] [key]"
    with pytest.raises(InputError, match="set NO_SUCH_KEY"):
        expand(["${NO_SUCH_KEY}"])


@pytest.mark.parametrize(
    ("settings", "value", "plain"),
    [
        ({"department": "${IT}"}, "emergency", "emergency"),
        ({"url": "${IT}/v1?key=${OTHER}"}, "https://a.example", "https://a.example"),
        ({"url": "${IT}"}, "https://me:swordfish@a.example", "https://me:@a.example"),
        ({"url": "https://${OTHER}:${IT}@a.example"}, "swordfish", ""),
        ({"password": "${IT}"}, "swordfish", ""),
        (["--api-key", "${IT}"], "swordfish", ""),
        ({"user": "${IT}"}, PLAIN, ""),
        ({"user": "${IT_KEY}"}, "swordfish", ""),
    ],
)
def test_a_variable_is_secret_by_its_name_its_place_or_its_shape(monkeypatch, settings, value, plain):
    name = "IT_KEY" if "IT_KEY" in str(settings) else "IT"
    monkeypatch.setenv(name, value)
    assert plain_variables(settings)[name] == plain
