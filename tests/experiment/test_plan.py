import json

import pytest

from resolved import trainings_of
from selfdx.core.errors import InputError
from selfdx.core.models.architecture import KNOWN, architecture_of
from selfdx.core.models.layers import PROJECTIONS
from selfdx.core.models.machine import GIB, USABLE, host_memory
from selfdx.experiment.config_file import load_config
from selfdx.train.plan import split_batch, training_memory
from selfdx.train.recipe import Recipe

LLAMA = "meta-llama/Llama-3.3-70B-Instruct"


def test_the_70b_on_the_meta_device_has_the_planned_parameters():
    import torch
    from peft import get_peft_model
    from transformers import AutoModelForCausalLM, LlamaConfig

    from selfdx.train.model import lora_config

    with torch.device("meta"):
        base = AutoModelForCausalLM.from_config(LlamaConfig(**KNOWN[LLAMA]))
        assert base.num_parameters() == architecture_of(LLAMA).parameters == 70_553_706_496
        model = get_peft_model(base, lora_config(trainings_of(load_config("paper"))[0]))
    trained = [parameter.numel() for parameter in model.parameters() if parameter.requires_grad]
    assert (len(trained), sum(trained)) == (1120, 414_187_520)


@pytest.mark.parametrize(
    ("gpus", "memory", "fits", "strategy"),
    [
        (8, 80, True, "fsdp"),
        (4, 80, True, "fsdp"),
        (8, 40, True, "fsdp"),
        (2, 80, True, "qlora"),
        (1, 80, True, "qlora"),
        (1, 24, False, None),
    ],
)
def test_what_the_paper_config_fits(cli, gpus, memory, fits, strategy):
    result = cli("plan", "paper", "--gpus", gpus, "--gpu-memory", memory, "--json")
    plan = result.json()
    assert (plan["fits"], plan["strategy"], plan["trainable_parameters"]) == (fits, strategy, 414_187_520)
    assert result.status == (0 if fits else 1)
    assert fits or "1 x 80 GB" in plan["advice"]
    assert plan["workload"]["generations"] == 100 * (5 + 2) * 3 * 10


@pytest.mark.parametrize(("gpus", "quantisation"), [(8, None), (4, None), (2, "fp8"), (1, "nf4")])
def test_serving_is_quantised_no_more_than_it_must_be(cli, gpus, quantisation):
    (serving,) = cli("plan", "--gpus", gpus, "--gpu-memory", 80, "--json").json()["serving"]
    assert (serving["quantisation"], serving["tensor_parallel"]) == (quantisation, gpus)


def test_the_plan_reads_the_servers_own_arguments(cli):
    def serving(*changes):
        sets = [f"--set={change}" for change in changes]
        return cli("plan", "--gpus", 2, "--gpu-memory", 80, "--json", *sets).json()["serving"][0]

    assert not serving("engine.quantize=none")["fits"]
    given = serving("engine.quantize=none", "engine.args=[-q, bitsandbytes, --tensor_parallel_size=1]")
    assert (given["fits"], given["tensor_parallel"]) == (True, 1)


@pytest.mark.parametrize(
    ("quantisation", "bits"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, 4),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, 8),
        ({"quant_method": "awq", "w_bit": 4}, 4),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, 4),
        ({"quant_method": "compressed-tensors", "config_groups": {"all": {"weights": {"num_bits": 4}}}}, 4),
        ({"quant_method": "fp8"}, 8),
    ],
)
def test_a_quantised_checkpoint_is_sized_by_its_bits(tmp_path, quantisation, bits):
    (tmp_path / "config.json").write_text(json.dumps(KNOWN[LLAMA] | {"quantization_config": quantisation}))
    (tmp_path / "tokenizer.json").touch()
    assert architecture_of(str(tmp_path)).quantised_bits == bits


def test_hours_fall_with_more_cards_and_thinking_is_counted(cli):
    one, eight = (cli("plan", "--gpus", gpus, "--gpu-memory", 80, "--json").json() for gpus in (1, 8))
    hours = eight["hours"]
    assert hours["total"] == pytest.approx(hours["training"] + max(hours["generation"], hours["judging"]))
    assert one["hours"]["total"] > 4 * hours["total"]
    unthinking = cli("plan", "--gpus", 8, "--json", "--set", "judge.extra_body={reasoning_effort: none}").json()
    assert eight["workload"]["judge_output_tokens"] > 3 * unthinking["workload"]["judge_output_tokens"]


def test_what_the_flags_leave_unsaid_is_a_requirement(cli):
    assert [line.split(" GiB ")[1] for line in cli("plan", "--gpus", 8, "--json").json()["requirements"]] == [
        "of memory on each GPU",
        "of host RAM",
        "of free disk",
    ]
    for flag in ("--host-memory", "--disk"):
        assert "Does not fit" in cli("plan", "--gpus", 8, "--gpu-memory", 80, flag, 20).out


def test_cost_comes_from_the_configs_prices(cli):
    work = cli("plan", "--gpus", 8, "--json", "--set", "judge.price={input: 1, output: 10}").json()["workload"]
    assert work["cost"] == pytest.approx((work["judge_input_tokens"] + 10 * work["judge_output_tokens"]) / 1e6)


def test_estimates_against_published_runs():
    model = architecture_of(LLAMA)

    def estimate(rank, tokens, shards, nf4):
        return training_memory(model, model.lora_parameters(rank, PROJECTIONS), tokens, 2, shards, nf4)

    assert 1 <= estimate(32, 4096, 8, False) / (27.6 * GIB) < 1.25  # torchtune's README
    assert 1 <= estimate(32, 4096, 2, True) / 35.6e9 < 1.25  # PEFT's docs
    assert estimate(32, 6916, 1, True) < USABLE * 80 * GIB  # Unsloth's README, the plain Hugging Face row
    assert estimate(32, 512, 1, True) > USABLE * 48 * GIB


def test_the_global_batch_never_changes_with_the_gpu_count():
    assert [split_batch(Recipe(micro_batch=3), count) for count in (1, 2, 4, 8)] == [(2, 4), (2, 2), (2, 1), (1, 1)]
    with pytest.raises(InputError, match="nearest counts that do: 4 or 8"):
        split_batch(Recipe(), 6)


@pytest.mark.parametrize(
    ("line", "limit"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_a_cgroup_limit_counts_as_the_hosts_memory(tmp_path, line, limit):
    for name, text in (("proc/self/cgroup", line), (f"sys/fs/cgroup/{limit}", "1000")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert host_memory(tmp_path) == 1000
