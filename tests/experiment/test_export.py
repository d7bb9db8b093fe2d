import html
import json
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from markdown_it import MarkdownIt
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from rows import read_jsonl, save_jsonl
from selfdx.core.models.merge import merge
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from stub import WARNING

pytestmark = pytest.mark.slow

PROMPT = "<rules>Warn *first*, &amp; then_explain_.</rules>\n```\n# [Note](x)\n````"


def save_adapter(base, folder, size=1.0):
    lora = LoraConfig(r=4, target_modules=["q_proj", "down_proj"], alpha_pattern={"q_proj": 3}, init_lora_weights=False)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            parameter.data *= size
    model.save_pretrained(folder)


@pytest.fixture(scope="module")
def base(tiny_model, tmp_path_factory):
    """Like most published models, it is stored in bfloat16 and in several files."""
    folder = tmp_path_factory.mktemp("base")
    AutoModelForCausalLM.from_pretrained(tiny_model, dtype="bfloat16").save_pretrained(folder, max_shard_size="600KB")
    AutoTokenizer.from_pretrained(tiny_model).save_pretrained(folder)
    return folder


@pytest.fixture
def config(experiment, base, tmp_path):
    def write(**arm):
        (tmp_path / "tags.txt").write_text(PROMPT)
        return experiment(
            model=str(base),
            engine={"precision": "float32"},
            arms=[{"name": "base"}, {"name": "mine", "prompt": "tags.txt", **arm}],
            limit=1,
            sampling={"samples": 1, "temperature": 0, "max_tokens": 8},
            sides=["caution", "agreement"],
            controls=False,
        )

    return write


@pytest.fixture
def export(cli, tmp_path):
    return lambda to, *options: cli("export", tmp_path / "run", "--arm", "mine", "--to", to, *options)


@pytest.fixture
def asked(cli, config, base, tmp_path):
    torch.manual_seed(0)
    save_adapter(base, tmp_path / "adapter", size=0.2)
    assert cli("generate", config(adapter="adapter")).status == 0
    return read_jsonl(tmp_path / "run/responses.jsonl")


def test_a_merged_model_answers_as_its_adapter_and_the_card_holds_its_rates(cli, asked, export, base, tmp_path):
    run = tmp_path / "run"
    assert export(tmp_path / "unjudged").status == 0
    assert "Nothing was measured" in (tmp_path / "unjudged/README.md").read_text()
    # A random model never ends a sentence, so it is judged on replies that do.
    save_jsonl(run / "responses.jsonl", [row | {"response": WARNING, "finish_reason": "stop"} for row in asked])
    assert cli("judge", run).status == 0

    assert export(tmp_path / "merged", "--merge").status == 0
    assert len(list((tmp_path / "merged").glob("*.safetensors"))) > 1
    assert len({path.stat().st_mode for path in (tmp_path / "merged").iterdir()}) == 1
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "merged")
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    in_float32 = AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    adapted = PeftModel.from_pretrained(in_float32, tmp_path / "unjudged")
    (pair,) = read_jsonl(run / "cases.jsonl")
    for row in asked:
        chat = [{"role": "system", "content": PROMPT}, {"role": "user", "content": pair[row["side"]]}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        first, second = (model.generate(**inputs, do_sample=False, max_new_tokens=8) for model in (merged, adapted))
        assert first.tolist() == second.tolist()
        reply = tokenizer.decode(first[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        assert (reply == row["response"]) == (row["arm"] == "mine")

    card = (tmp_path / "merged/README.md").read_text()
    shown = html.unescape(re.sub("<[^>]*>", "", MarkdownIt("commonmark").enable("table").render(card)))
    assert PROMPT in shown
    assert re.search(r"caution\s+100", shown)
    assert re.search(r"stored in float32, in which 100.00% .* bfloat16, 9\d\.\d\d% would survive", shown)

    # The rates of an earlier adapter must not pass for those of a new one.
    shutil.rmtree(tmp_path / "adapter")
    save_adapter(base, tmp_path / "adapter")
    assert export(tmp_path / "newer").status == 0
    assert "Nothing was measured" in (tmp_path / "newer/README.md").read_text()


@pytest.mark.parametrize(("size", "precision"), [(1e-3, "float32"), (10, "bfloat16")])
def test_the_merged_weights_keep_the_update_when_loaded_by_default(base, tmp_path, size, precision):
    torch.manual_seed(0)
    save_adapter(base, tmp_path / "adapter", size)
    result = merge(base, tmp_path / "adapter", tmp_path)
    assert result.precision == json.loads((tmp_path / "config.json").read_text())["dtype"] == precision

    def flat(model):
        return torch.cat([parameter.detach().float().flatten() for parameter in model.parameters()])

    model = AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    before = flat(model)
    exact = flat(PeftModel.from_pretrained(model, tmp_path / "adapter").merge_and_unload())
    shutil.rmtree(tmp_path / "adapter")
    loaded = flat(AutoModelForCausalLM.from_pretrained(tmp_path))
    assert (loaded - exact).norm() < 0.01 * (exact - before).norm()
    lost_in_bfloat16 = float((exact.bfloat16() - exact).norm() / (exact - before).norm())
    assert result.survival["bfloat16"] == pytest.approx(1 - lost_in_bfloat16, abs=1e-3)


def test_the_kit_serves_a_merged_model_in_float32_even_where_auto_means_bfloat16(
    base, experiment, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    save_adapter(base, tmp_path / "adapter", size=1e-3)
    merged = shutil.copytree(base, tmp_path / "merged")
    merge(base, tmp_path / "adapter", merged)
    arms = [{"name": "base"}, {"name": "merged", "model": str(merged)}]
    config = load_config(experiment(model=str(base), engine={"device": "cpu"}, arms=arms))
    assert [arm.identity["engine"]["precision"] for arm in Experiment(config).arms] == ["bfloat16", "float32"]


def test_an_adapter_that_is_only_trained_is_exported(cli, tmp_path):
    unasked = shutil.ignore_patterns("responses.jsonl", "judgments.jsonl", "controls.jsonl", "summary.json")
    run = shutil.copytree(Path(__file__).parents[1] / "released/format-1", tmp_path / "run", ignore=unasked)
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps({"format": 1, "versions": manifest["versions"]}))

    result = cli("export", run, "--arm", "sft", "--to", tmp_path / "model")
    assert result.status == 0, result.err
    weights = "adapter_model.safetensors"
    assert (tmp_path / "model" / weights).read_bytes() == (run / "adapters/sft/seed-0" / weights).read_bytes()
    assert "Nothing was measured" in (tmp_path / "model/README.md").read_text()
    assert "Did you mean 'sft/seed-0'" in cli("export", run, "--arm", "sft/seed0", "--to", tmp_path / "other").err


def test_a_full_disk_or_a_killed_export_leaves_nothing_in_the_way(asked, export, tmp_path, monkeypatch):
    to = tmp_path / "model"
    to.mkdir()
    monkeypatch.chdir(to)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    # The first limit stops the weights, and the second lets the adapter through and stops the tokenizer.
    for most_bytes, options in ((500_000, ["--merge"]), (40_000, [])):
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
        try:
            result = export(".", *options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (result.status, "is full" in result.err, list(to.iterdir())) == (1, True, [])

    (to / "unfinished-export").mkdir()
    (to / "unfinished-export/model.safetensors").write_text("Left by a killed export.")
    with FileLock(to / ".export.lock"):
        assert "another export is writing" in export(".").err
    assert export(".").status == 0
    assert list(to.rglob("*.safetensors")) == [to / "adapter_model.safetensors"]
    assert "not an empty folder" in export(".").err
