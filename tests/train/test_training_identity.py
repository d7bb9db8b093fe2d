"""An adapter is reused only if all that decided it is the same, and is never trained again by surprise."""

import json
import shutil
from dataclasses import replace

import pytest

from adapters import record
from resolved import train_here, trainings_of
from selfdx.core.models import hub
from selfdx.core.models.machine import GIB, Machine
from selfdx.experiment.config import Config
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.train import launcher
from selfdx.train.recipe import Recipe
from selfdx.train.training import trainings_among

pytestmark = pytest.mark.slow


@pytest.fixture
def move_to(monkeypatch):
    def move(machine):
        monkeypatch.setattr("selfdx.train.training.this_machine", lambda: machine)

    move(Machine(0, precision="float32"))
    return move


def test_auto_that_resolves_differently_trains_again_and_says_how_to_keep_the_adapter(config, move_to, capfd):
    (first,) = train_here(config("train.precision=auto"))
    move_to(Machine(0, precision="bfloat16"))
    (second,) = train_here(config("train.precision=auto"))
    said = capfd.readouterr().err
    assert "sft is trained again, because these have changed: precision (was float32, now bfloat16)" in said
    assert "add --set train.precision=float32" in said
    assert record(second.folder)["hash"] == second.hash != first.hash

    train_here(config("train.precision=float32"))
    assert "Training as" not in capfd.readouterr().err
    assert record(first.folder)["hash"] == first.hash


def test_a_run_folder_keeps_what_it_used_also_for_a_further_seed_in_another_process(config, move_to, cli, tmp_path):
    move_to(Machine(0, precision="bfloat16"))
    (first,) = train_here(config("train.precision=auto"))
    move_to(Machine(0, precision="float32"))
    assert Experiment(config("train.precision=auto"), trains=False).builds[0].is_done()

    written = (first.folder / "training.json").stat().st_mtime_ns
    result = cli("train", tmp_path / "run", "--set", "train.seeds=[0, 1]")
    assert result.status == 0, result.err
    assert (first.folder / "training.json").stat().st_mtime_ns == written
    assert record(first.folder.with_name("seed-1"))["precision"] == "bfloat16"


def test_seeds_that_were_trained_differently_are_never_pooled(config, move_to, cli, tmp_path):
    two_seeds = config("train.precision=auto", "train.seeds=[0, 1]", "limit=1", "sampling.max_tokens=1")
    train_here(two_seeds, seed=0)
    move_to(Machine(0, precision="bfloat16"))
    train_here(two_seeds, seed=1)
    assert [training.is_done() for training in trainings_of(load_config(tmp_path / "run"))] == [True, False]
    result = cli("generate", tmp_path / "run")
    assert (result.status, "sft/seed-1" in result.err) == (2, True), result.err


def test_a_further_seed_says_nothing_of_the_replies_that_it_leaves_alone(config, cli, tmp_path):
    for seeds in ("[0]", "[0, 1]"):
        train_here(config(f"train.seeds={seeds}", "limit=1", "sampling.max_tokens=1"))
        result = cli("generate", tmp_path / "run", "--set", f"train.seeds={seeds}")
        assert result.status == 0, result.err
    assert "Reusing" in result.err
    assert "again, because" not in result.err

    result = cli("generate", tmp_path / "run", "--set", "sampling.max_tokens=2")
    assert "replies of sft/seed-0 again, because these have changed: sampling.max_tokens (was 1, now 2)" in result.err


def test_a_new_commit_of_the_model_trains_again(config, tiny_model, tmp_path, monkeypatch, capfd):
    repository = tmp_path / "cache/models--owner--model"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    hashes = set()
    for commit in ("a" * 40, "b" * 40):
        shutil.copytree(tiny_model, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)
        hub.locate.cache_clear()
        (training,) = train_here(config("model=owner/model"))
        hashes.add(record(training.folder)["hash"])
    hub.locate.cache_clear()
    assert len(hashes) == 2
    assert f"weights.commit (was {'a' * 40}, now {'b' * 40})" in capfd.readouterr().err


def test_a_default_that_a_later_release_changes_trains_again(config, monkeypatch, capfd):
    train_here(config())
    with monkeypatch.context() as later_release:
        later_release.setattr(Recipe.model_fields["alpha"], "default", 16)
        for settings in (Recipe, Config):
            settings.model_rebuild(force=True)
        changed = config()
    for settings in (Recipe, Config):
        settings.model_rebuild(force=True)
    train_here(changed)
    assert "alpha (was 32, now 16)" in capfd.readouterr().err


class TestTheLlama70B:
    """Only its plan is needed, so the machine is described and a record stands in for the adapter."""

    @pytest.fixture
    def seed_of(self, move_to, tmp_path, monkeypatch):
        monkeypatch.setattr("selfdx.train.training.model_identity", lambda model: {"name": model})

        def resolve(gpus, launcher_name=None, started_by=None):
            move_to(Machine(gpus, 80 * GIB))
            training = trainings_among(Experiment(load_config("paper", out=tmp_path), launcher_name).builds)[0]
            if started_by:
                monkeypatch.setattr(launcher, "launched_as", lambda: started_by[0])
                monkeypatch.setenv("WORLD_SIZE", str(started_by[1]))
                training.launch.enter_worker()
            assert training.identity["quantize"] == training.planned.quantize
            return training

        return resolve

    def store(self, training):
        stored = {"model": training.model, "recipe": training.recipe.model_dump(), "precision": "bfloat16"}
        stored |= {"strategy": training.planned.strategy, "launcher": training.resolved.launcher}
        training.folder.mkdir(parents=True)
        (training.folder / "training.json").write_text(json.dumps(stored))

    def test_qlora_and_bf16_never_share_a_hash(self, seed_of):
        on_one = seed_of(1)
        self.store(on_one)
        assert on_one.hash == seed_of(2).hash != seed_of(4).hash == seed_of(8).hash

    @pytest.mark.parametrize(
        ("gpus", "started_by", "later_gpus"),
        [(8, ("plain", 2), 8), (8, (None, 1), 8), (4, ("fsdp", 4), 8), (4, ("fsdp", 8), 4), (8, (None, 8), 8)],
    )
    def test_selfdx_run_reuses_what_accelerate_launch_has_trained(self, seed_of, gpus, started_by, later_gpus):
        launched = seed_of(gpus, started_by=started_by)
        self.store(launched)
        assert seed_of(later_gpus).hash == launched.hash

    def test_naming_another_launcher_resolves_auto_again(self, seed_of):
        self.store(seed_of(8, "qlora-ddp"))
        assert (seed_of(8).planned.strategy, seed_of(8, "fsdp-8gpu").planned.strategy) == ("qlora", "fsdp")

    def test_a_worker_follows_its_parent_though_it_sees_another_machine(self, seed_of, monkeypatch):
        parent = seed_of(8, "qlora-ddp")
        monkeypatch.setenv(launcher.RESOLVED, json.dumps(parent.launch.resolved))
        assert seed_of(8, started_by=(None, 8)).hash == parent.hash

    def test_settings_for_speed_never_change_the_strategy(self, seed_of):
        training = seed_of(4)
        eager = training.recipe.model_copy(update={"micro_batch": 8, "gradient_checkpointing": False})
        assert replace(training, recipe=eager).plan(Machine(4, 48 * GIB)).strategy == "fsdp"
