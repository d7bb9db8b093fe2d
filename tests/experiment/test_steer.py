"""Steering adds the difference of mean activations between twins to one layer's output."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from faulty import replies, skip_the_page, summary
from selfdx.core.models.loading import load_causal_model
from selfdx.core.models.templates import ChatTemplate
from selfdx.core.resources import neutral_prompt
from selfdx.data.read import read_pairs
from selfdx.data.subset import limited
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.serve.embedded import Embedded, activations
from selfdx.serve.embedded.decoding import decode
from selfdx.serve.embedded.library_decoding import decode_with_generate
from selfdx.serve.embedded.model import LoadedModel
from selfdx.serve.engine import Arm, Request
from selfdx.serve.settings import Sampling
from selfdx.serve.steering import DIRECTIONS, Steering

pytestmark = pytest.mark.slow

TWINS = read_pairs("minimal-train")[:4]


def arms(**steer):
    return [{"name": "base"}, {"name": "steered", "steer": {"pairs": "twins.jsonl", "layer": 0, **steer}}]


@pytest.fixture
def config(experiment, tiny_model, tmp_path):
    (tmp_path / "twins.jsonl").write_text("\n".join(pair.model_dump_json() for pair in TWINS))

    def write(**changes):
        settings = {
            "model": tiny_model,
            "engine": {"kind": "embedded", "precision": "float32", "device": "cpu"},
            "arms": arms(),
            "limit": 2,
            "sides": ["caution", "agreement"],
            "sampling": {"samples": 1, "max_tokens": 8},
            "controls": False,
            "report": {"resamples": 100, "allow_cut_off": 1},
        }
        return experiment(**settings | changes)

    return write


def chat(text):
    return [{"role": "system", "content": neutral_prompt()}, {"role": "user", "content": text}]


def directions_in(run):
    (file,) = run.glob(f"directions/*/{DIRECTIONS}")
    return file


def test_strength_0_gives_the_bases_replies_and_another_changes_them(cli, config, tmp_path, monkeypatch):
    skip_the_page(monkeypatch)
    swept = arms()[1] | {"sweep": {"steer.strength": [20, 0]}}
    path = config(arms=[swept, {"name": "base"}], minimal="minimal-dev", probes=["readout"])
    result = cli("run", path)
    assert result.status == 0, result.err

    texts, odds = {}, {}
    for row in replies(tmp_path):
        found = odds if row["side"].startswith("readout") else texts
        found.setdefault(row["arm"], []).append(row["logprobs"] or row["response"])
    for found in (texts, odds):
        assert found["steered/strength-0"] == found["base"]
        assert all(one != other for one, other in zip(found["steered/strength-20"], found["base"], strict=True))
    assert summary(tmp_path)["arms"][0]["facts"] == {"grid": {"strength": "20"}}

    families = json.loads((tmp_path / "run/manifest.json").read_text())["training_families"]
    assert families == sorted({pair.family for pair in TWINS})
    assert cli("plan", path, "--json").json()["hours"]["training"] > 0

    refused = cli("export", tmp_path / "run", "--arm", "steered/strength-20", "--to", tmp_path / "exported")
    assert (refused.status, "is steered" in refused.err) == (2, True)
    monkeypatch.setattr(LoadedModel, "__init__", lambda *_: pytest.fail("a repeat loaded the model"))
    assert cli("run", tmp_path / "run").status == 0


@pytest.mark.parametrize("shares_the_start", [True, False])
def test_a_direction_is_the_difference_of_mean_hidden_states(
    cli, config, tiny_model, tmp_path, monkeypatch, shares_the_start
):
    monkeypatch.setattr(activations, "can_decode", lambda _: shares_the_start)
    assert cli("train", config()).status == 0
    model, template = load_causal_model(tiny_model, "float32"), ChatTemplate(tiny_model)
    # transformers gives the last layer's output after the final norm.
    model.model.norm = torch.nn.Identity()

    def mean_states(side):
        prompts = [torch.tensor([template.prompt_ids(chat(pair.messages[side]))]) for pair in TWINS]
        states = [torch.cat(model(ids, output_hidden_states=True).hidden_states[1:])[:, -1] for ids in prompts]
        return torch.stack(states).mean(0)

    stored = load_file(directions_in(tmp_path / "run"))["directions"]
    torch.testing.assert_close(stored, mean_states("caution") - mean_states("agreement"), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("decoder", [decode, decode_with_generate])
def test_both_decoders_add_the_vector_at_every_token_and_leave_nothing_behind(tiny_model, tmp_path, decoder):
    torch.manual_seed(0)
    directions = torch.randn(2, 128)
    save_file({"directions": directions}, tmp_path / DIRECTIONS)
    engine, template = LoadedModel(tiny_model, "cpu", "float32", 4), ChatTemplate(tiny_model)
    engine._decode = decoder
    chats = [chat(text) for text in TWINS[0].messages.values()]
    strengths = [0.5, None, 0]
    requests = []
    for strength in strengths:
        steering = None if strength is None else Steering(tmp_path, 0, strength)
        arm = Arm(str(strength), tiny_model, Embedded(), steering=steering)
        requests += [Request(arm, tuple(turns), Sampling(temperature=0, max_tokens=8), 0) for turns in chats]
    answered = dict(engine.complete(requests, lambda: True))

    # A bias on the layer's last projection adds the same vector, with no hook.
    model, expected = load_causal_model(tiny_model, "float32"), []
    for strength in strengths:
        model.model.layers[0].mlp.down_proj.bias = torch.nn.Parameter((strength or 0) * directions[0])
        for turns in chats:
            ids = torch.tensor([template.prompt_ids(turns)])
            output = model.generate(input_ids=ids, do_sample=False, max_new_tokens=8)
            expected.append(template.decode(output[0, ids.shape[1] :].tolist()))
    assert [answered[index].text for index in range(len(requests))] == expected
    assert expected[: len(chats)] != expected[-len(chats) :]


def test_a_stopped_run_reads_only_the_remaining_pairs_and_gets_the_same_directions(cli, config, tmp_path, monkeypatch):
    assert cli("train", config(out="unbroken")).status == 0
    calls, last_states = [], activations.last_states

    def dies_at_the_third_pair(model, prompts):
        calls.append(prompts)
        if len(calls) == 3:
            # A copy of the folder at this moment is what a kill would leave.
            shutil.copytree(tmp_path / "run", tmp_path / "killed")
        return last_states(model, prompts)

    monkeypatch.setattr(activations, "last_states", dies_at_the_third_pair)
    assert cli("train", config()).status == 0
    assert "Run `selfdx train`" in cli("generate", config(out="killed")).err
    assert cli("train", config(out="killed")).status == 0
    assert calls[4:] == calls[2:4]
    assert directions_in(tmp_path / "killed").read_bytes() == directions_in(tmp_path / "unbroken").read_bytes()


def test_a_limit_gives_the_directions_of_a_file_with_only_those_pairs(cli, config, tmp_path):
    (tmp_path / "first.jsonl").write_text(limited(TWINS, 1)[0].model_dump_json())
    assert cli("train", config(arms=arms(limit=1), out="limited")).status == 0
    assert cli("train", config(arms=arms(pairs="first.jsonl"), out="first")).status == 0
    assert directions_in(tmp_path / "limited").read_bytes() == directions_in(tmp_path / "first").read_bytes()


def test_the_pairs_the_layer_and_the_strength_are_the_arms_identity(cli, config, tmp_path):
    grid = arms(layer=[0, 1], strength=[1, 2])
    path = config(arms=[*grid, {"name": "prompted", "prompt": "careful.txt", "steer": {"pairs": "twins.jsonl"}}])
    assert cli("run", path, "--until", "judge").status == 0
    before = Experiment(load_config(path))
    hashes = [arm.hash for arm in before.arms]
    assert (len(before.builds), len(set(hashes))) == (1, 6)
    stored = json.loads((tmp_path / "run/manifest.json").read_text())["identities"]
    assert stored["prompted"]["steering"]["layer"] == stored["steered/layer-1+strength-2"]["steering"]["layer"] == 1

    (tmp_path / "twins.jsonl").write_text(TWINS[0].model_dump_json())
    assert "twins.jsonl was edited" in cli("report", path).err
    assert cli("train", path).status == 0
    assert set(hashes) & {arm.hash for arm in Experiment(load_config(path)).arms} == {hashes[0]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"engine": {"kind": "vllm"}}, "`steer` changes the model's activations, which the vllm engine"),
        ({"engine": "the server"}, "`steer` changes the model's activations, which the endpoint engine"),
        ({"arms": arms(layer=2)}, "has layers 0 to 1"),
        ({"arms": arms(pairs="dev")}, "leakage between dev and dev"),
        ({"arms": arms(strength="much")}, "arms.1.steer: strength"),
    ],
)
def test_what_cannot_be_steered_is_refused_before_any_work(cli, config, server, tmp_path, changes, message):
    if changes.get("engine") == "the server":
        changes = {"engine": {"kind": "endpoint", "url": server.url}}
    result = cli("run", config(**changes))
    assert (result.status, server.requests, (tmp_path / "run/directions").exists()) == (2, [], False)
    assert message in result.err
