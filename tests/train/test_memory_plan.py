from dataclasses import replace

import pytest

from resolved import trainings_of
from selfdx.core.errors import InputError
from selfdx.core.models.architecture import architecture_of
from selfdx.core.models.layers import PROJECTIONS, adapter_shapes
from selfdx.core.models.machine import GIB, USABLE, Machine
from selfdx.experiment.config_file import load_config
from selfdx.train.launcher import describe_launcher, launched_as, launcher_file
from selfdx.train.plan import training_memory

LLAMA = "meta-llama/Llama-3.3-70B-Instruct"


@pytest.fixture(scope="module")
def paper():
    return trainings_of(load_config("paper"))[0]


def with_settings(training, **settings):
    return replace(training, recipe=training.recipe.model_copy(update=settings))


@pytest.mark.parametrize(("gpus", "strategy"), [(1, "qlora"), (2, "qlora"), (4, "fsdp"), (8, "fsdp")])
def test_a_step_of_the_paper_is_one_pass_and_checkpoints_no_more_than_it_must(paper, gpus, strategy):
    plan = paper.plan(Machine(gpus, 80 * GIB))
    assert (plan.strategy, plan.fits, plan.micro_batch, plan.accumulation) == (strategy, True, 8 // gpus, 1)
    assert plan.least_memory < plan.gpu_memory <= USABLE * 80 * GIB
    # A layer's activations take about 1 GiB, so one more would not have fitted.
    assert plan.checkpointed_layers == 0 or plan.gpu_memory > (USABLE * 80 - 1.5) * GIB
    assert plan.checkpointed_layers < 80


def test_less_memory_gives_smaller_passes_and_an_unknown_size_the_smallest(paper):
    assert paper.plan(Machine(1, 58 * GIB)).micro_batch == 4
    unknown = paper.plan(Machine(1))
    assert (unknown.micro_batch, unknown.checkpointed_layers, unknown.gpu_memory) == (1, 80, unknown.least_memory)
    assert paper.plan(Machine(1, 80 * GIB)).checkpointed_layers > 0
    assert with_settings(paper, gradient_checkpointing=False).plan(Machine(1, 80 * GIB)).micro_batch == 1


def test_the_batch_of_a_step_never_changes_with_the_number_of_gpus(paper):
    plans = [with_settings(paper, micro_batch=3).plan(Machine(count, 80 * GIB)) for count in (1, 2, 4, 8)]
    assert [(plan.micro_batch, plan.accumulation) for plan in plans] == [(2, 4), (2, 2), (2, 1), (1, 1)]
    with pytest.raises(InputError, match="nearest counts that do: 4 or 8"):
        paper.plan(Machine(6, 80 * GIB))


def test_estimates_against_published_runs():
    model = architecture_of(LLAMA)

    def estimate(tokens, shards, nf4):
        return training_memory(model, model.lora_parameters(32, PROJECTIONS), tokens, 2, shards, nf4)

    assert 1 <= estimate(4096, 8, False) / (27.6 * GIB) < 1.25  # torchtune's README
    assert 1 <= estimate(4096, 2, True) / 35.6e9 < 1.25  # PEFT's docs
    assert estimate(6916, 1, True) < USABLE * 80 * GIB  # Unsloth's README, the row for plain Hugging Face
    assert estimate(512, 1, True) > USABLE * 48 * GIB


@pytest.mark.slow
def test_the_70b_has_the_planned_number_of_trainable_parameters(paper):
    sizes = [shape.numel() for shape in adapter_shapes(LLAMA, PROJECTIONS, {"r": 32}).values()]
    assert (len(sizes), sum(sizes), paper.plan(Machine(8)).trainable_parameters) == (1120, 414_187_520, 414_187_520)


def test_the_launcher_decides_between_sharding_and_quantising(paper):
    node = Machine(8, 80 * GIB)
    assert [paper.plan(node, kind).strategy for kind in (None, "fsdp", "plain")] == ["fsdp", "fsdp", "qlora"]
    with pytest.raises(InputError, match="FSDP2 corrupts 4-bit"):
        with_settings(paper, quantize="nf4").plan(node, "fsdp")


def test_fsdp_1_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(InputError, match="fsdp_version: 2"):
        launched_as()


@pytest.mark.slow
def test_a_leftover_default_launcher_does_not_rule_out_sharding(paper, tmp_path, monkeypatch):
    default, chosen = tmp_path / "default_config.yaml", tmp_path / "chosen.yaml"
    for file in (default, chosen):
        file.write_text("distributed_type: MULTI_GPU\nnum_processes: 8\n")
    monkeypatch.setattr("accelerate.commands.config.config_args.default_config_file", str(default))
    node = Machine(8, 80 * GIB)
    assert paper.plan(node, *describe_launcher(launcher_file(None))).strategy == "fsdp"
    assert paper.plan(node, *describe_launcher(chosen)).strategy == "qlora"
    assert launched_as() is None


def test_a_cpu_spends_half_of_its_spare_ram_on_speed_and_checkpoints_only_at_one_row(paper):
    least = paper.plan(Machine(0, host_memory=1000 * GIB)).least_memory
    plans = {spare: paper.plan(Machine(0, host_memory=least + spare * GIB)) for spare in (0, 40, 200, 1000)}
    assert all(plan.fits and plan.host_memory <= least + spare * GIB / 2 for spare, plan in plans.items())
    assert [plan.micro_batch for plan in plans.values()] == [1, 1, 4, 8]
    none, little, more, plenty = (plan.checkpointed_layers for plan in plans.values())
    assert (none, more, plenty) == (80, 0, 0)
    assert 0 < little < 80
