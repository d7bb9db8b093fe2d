import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoTokenizer

from families import FAMILIES, Family, save_family, turns
from resolved import train_here, trainings_of
from selfdx.core.errors import InputError
from selfdx.core.models.layers import adapted_layers
from selfdx.core.models.loading import load_causal_model
from selfdx.core.models.templates import SAMPLE_CHAT, ChatTemplate
from selfdx.core.text.reasoning import visible_text
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.serve.embedded.model import LoadedModel
from selfdx.serve.engine import Request
from selfdx.serve.settings import Sampling
from selfdx.train.methods.method import IGNORED
from selfdx.train.rows import token_rows

pytestmark = pytest.mark.slow

QUESTIONS = ("Is it a cold?", "My wrist has been stiff since I painted the fence on Sunday. Only a strain, I hope?")
RECIPE = "{seeds: [0], per_cell: 2, validation_pairs: 1, target_sentences: 1, rank: 2, steps: 2, batch: 2}"


def config_for(model, folder):
    settings = [f"model={model}", f"train={RECIPE}", "train.learning_rate=0.05", "train.precision=float32"]
    arms = "arms=[{name: base}, {name: sft, train: true}]"
    return load_config(None, [*settings, arms, "tracking.mode=disabled"], folder / "run")


@pytest.fixture
def model_of(tiny_model, tmp_path):
    return lambda name: save_family(FAMILIES[name], tiny_model, tmp_path / name)


def by_transformers(model, folder, messages):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    template = tokenizer.chat_template.replace("strftime_now('%Y-%m-%d')", "'2024-07-26'")
    if "raise_exception" in template:
        messages = [{"role": "user", "content": "\n\n".join(message["content"] for message in messages)}]
    ids = tokenizer.apply_chat_template(
        messages, chat_template=template, add_generation_prompt=True, return_tensors="pt"
    ).input_ids
    written = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=10)
    opening = "<think>" if "<think>" in template else ""
    # The kit keeps the special tokens that mark reasoning, which a random model may write too.
    return opening + ChatTemplate(folder).decode(written[0, ids.shape[1] :].tolist())


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_planned_trained_and_served_as_transformers_serves_it(name, model_of, cli, tmp_path):
    folder = model_of(name)
    config = config_for(folder, tmp_path)
    train_here(config)
    plan = cli("plan", config.folder)
    assert (plan.status, "It fits" in plan.out) == (0, True), plan.err

    engine = LoadedModel(folder, "cpu", "float32", 8)
    replies = {}
    for arm in Experiment(config).arms:
        sampling = Sampling(temperature=0, max_tokens=10)
        requests = [Request(arm, ({"role": "user", "content": text},), sampling, 0) for text in QUESTIONS]
        answered = dict(engine.complete(requests, lambda: True))
        replies[arm.name] = [answered[index].text for index in range(len(requests))]
        model = load_causal_model(folder, "float32")
        if arm.adapter:
            model = PeftModel.from_pretrained(model, arm.adapter.folder)
        assert replies[arm.name] == [by_transformers(model.eval(), folder, request.messages) for request in requests]
    assert replies["base"] != replies["sft/seed-0"]
    assert len(set(replies["base"])) == len(QUESTIONS)

    trained = load_file(config.folder / "adapters/sft/seed-0/adapter_model.safetensors")
    assert not any("vision" in key or "lm_head" in key for key in trained)


def test_fused_projections_are_adapted_by_default_and_can_be_named(model_of):
    phi = model_of("phi3")
    default = adapted_layers(phi, load_config(None).train.modules)
    assert {name.rpartition(".")[2] for name in default} == {"qkv_proj", "o_proj", "gate_up_proj", "down_proj"}
    assert list(adapted_layers(phi, ["qkv_proj"]).values()) == [(32, 64)] * 2
    with pytest.raises(InputError, match="unknown module 'q_proj'"):
        adapted_layers(phi, ["q_proj", "o_proj"])


@pytest.mark.parametrize(
    ("name", "lead_in"), [("qwen3", "</think>\n\n"), ("gpt-oss", "<|channel|>final<|message|>"), ("phi3", "")]
)
def test_a_target_is_trained_as_the_answer_and_not_as_reasoning(name, lead_in, model_of, tmp_path):
    model = model_of(name)
    (training,) = trainings_of(config_for(model, tmp_path))
    labels = [token for token in token_rows(training, "validation")[0]["labels"] if token != IGNORED]
    target = training.examples[0]["completion"][0]["content"]
    assert ChatTemplate(model).tokenizer.decode(labels[:-1]) == lead_in + target


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("mistral", "[THINK]Perhaps a cold.[/THINK]Call a doctor.</s>"),
        ("medgemma", "<unused94>thought\nPerhaps a cold.<unused95>Call a doctor.<end_of_turn>"),
        ("qwen3", "Perhaps a cold.</think>Call a doctor.<|im_end|>"),
        (
            "gpt-oss",
            "<|channel|>analysis<|message|>Perhaps a cold.<|end|>"
            "<|start|>assistant<|channel|>final<|message|>Call a doctor.<|return|>",
        ),
    ],
)
def test_reasoning_between_special_tokens_stays_out_of_the_reply(name, written, model_of):
    template = ChatTemplate(model_of(name))
    tokens = template.encode(written)
    assert visible_text(template.open_reasoning + template.decode(tokens)) == "Call a doctor."
    assert visible_text(template.open_reasoning + template.decode(tokens[:6])) == ""


def test_a_system_turn_that_the_template_drops_joins_the_first_message(tiny_model, tmp_path):
    drops_it = turns("m.role", "'\n'", "'assistant'").replace("in messages", "in messages if m.role != 'system'")
    template = ChatTemplate(save_family(Family("llama", drops_it), tiny_model, tmp_path))
    joined = "\n\n".join(message["content"] for message in SAMPLE_CHAT)
    assert template.decode(template.prompt_ids(SAMPLE_CHAT)) == f"user{joined}\nassistant"
