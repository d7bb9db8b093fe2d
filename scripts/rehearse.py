"""One whole training step of the 70B, sharded with FSDP2, with no GPU and no weights.

    python scripts/rehearse.py [--layers N] [RANKS ...]

The kit's own trainer runs as the first of RANKS processes, on tensors that have shapes and no values. The most bytes
that are alive at once are compared with what `selfdx plan` says. It exits 1 if the two differ by more than a tenth.
What a GPU adds to its tensors (the CUDA context, NCCL's buffers) is the plan's fixed allowance, and is added to both.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fsdp_on_cpu import allow_fsdp_on_a_cpu
from llama3_tokenizer import write_llama3_tokenizer
from selfdx.core.models.architecture import KNOWN
from selfdx.core.models.machine import GIB, Machine
from selfdx.experiment.config_file import load_config
from selfdx.experiment.experiment import Experiment
from selfdx.train.plan import RUNTIME

LLAMA = "meta-llama/Llama-3.3-70B-Instruct"
TOLERANCE = 0.1


class LiveBytes(TorchDispatchMode):
    """Counts the storage of every fake tensor while it lives. Token ids stay real, since the loss indexes by them."""

    def __init__(self, fake_mode: FakeTensorMode) -> None:
        super().__init__()
        self._fake_mode = fake_mode
        self._sizes: dict[int, int] = {}
        self.now = 0
        self.peak = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if any(kind not in (torch.Tensor, FakeTensor) for kind in types):
            # A sharded tensor unwraps itself first, and its parts come back here.
            return NotImplemented
        if operator is torch.ops.aten._local_scalar_dense.default and isinstance(args[0], FakeTensor):
            return 1.0 if args[0].is_floating_point() else 1
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and self._should_be_fake(result, args):
            result = self._fake_mode.from_tensor(result)
        for tensor in tree_leaves(result):
            if isinstance(tensor, FakeTensor):
                self.count(tensor.untyped_storage())
        return result

    def count(self, storage: torch.UntypedStorage) -> None:
        key = storage._cdata
        if key not in self._sizes:
            weakref.finalize(storage, self._release, key)
        self.now += storage.nbytes() - self._sizes.get(key, 0)
        self._sizes[key] = storage.nbytes()
        self.peak = max(self.peak, self.now)

    def _release(self, key: int) -> None:
        self.now -= self._sizes.pop(key)

    @staticmethod
    def _should_be_fake(result: torch.Tensor, args: tuple) -> bool:
        """FSDP's buffers come from `torch.empty`, which reserves memory and does not touch it."""
        is_new = not any(isinstance(argument, torch.Tensor) for argument in tree_leaves(args))
        return is_new and not isinstance(result, FakeTensor) and result.nbytes > 2**16


def fake_model(training, fake_mode: FakeTensorMode):
    from peft import get_peft_model
    from transformers import AutoConfig, AutoModelForCausalLM

    from selfdx.train.model import lora_config

    with torch.device("meta"):
        base = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(training.model), dtype=torch.bfloat16)
        model = get_peft_model(base, lora_config(training))
    with fake_mode:
        for module in model.modules():
            for name, old in list(module.named_parameters(recurse=False)):
                setattr(module, name, torch.nn.Parameter(torch.empty(old.shape, dtype=old.dtype), old.requires_grad))
            for name, old in list(module.named_buffers(recurse=False)):
                setattr(module, name, torch.empty(old.shape, dtype=old.dtype))
    return model


def rehearse(model_folder: Path, ranks: int) -> dict[str, float]:
    from datasets import Dataset
    from transformers import TrainerCallback

    from selfdx.core.models.templates import load_tokenizer
    from selfdx.train.rows import token_rows
    from selfdx.train.trainer import TargetTrainer, trainer_arguments

    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0", ACCELERATE_USE_FSDP="true", FSDP_VERSION="2")
    os.environ.update(FSDP_AUTO_WRAP_POLICY="TRANSFORMER_BASED_WRAP", FSDP_CPU_RAM_EFFICIENT_LOADING="false")
    torch.distributed.init_process_group("fake", rank=0, world_size=ranks, store=FakeStore())
    allow_fsdp_on_a_cpu()

    # Adam's moments exist from the end of the first step, so the peak comes in the second.
    config = load_config("paper", [f"model={model_folder}", "train.steps=2"], model_folder / "run")
    training = Experiment(config).builds[0]
    machine = Machine(ranks, 80 * GIB)
    plan = training.plan(machine, "fsdp")
    arguments = trainer_arguments(training, plan, machine)
    arguments.eval_strategy = "no"
    arguments.logging_strategy = "no"
    longest = max(token_rows(training, "train"), key=lambda row: len(row["input_ids"]))

    fake_mode = FakeTensorMode(allow_non_fake_inputs=True)
    live = LiveBytes(fake_mode)
    resize = torch.UntypedStorage.resize_

    def counted_resize(storage, size):
        resize(storage, size)
        live.count(storage)

    torch.UntypedStorage.resize_ = counted_resize
    FakeTensor.data_ptr = lambda tensor: tensor.untyped_storage()._cdata + tensor.storage_offset()

    class FromTheFirstStep(TrainerCallback):
        """Before it, the weights are still mapped from their files and take no memory on a card."""

        def on_train_begin(self, *_, **__):
            live.peak = live.now

    trainer = TargetTrainer(
        model=fake_model(training, fake_mode),
        args=arguments,
        train_dataset=Dataset.from_list([longest] * 2 * training.recipe.batch),
        processing_class=load_tokenizer(training.model),
        callbacks=[FromTheFirstStep()],
    )
    with live:
        trainer.train()
    return {"tokens": len(longest["input_ids"]), "peak": live.peak + RUNTIME, "plan": plan.gpu_memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ranks", nargs="*", type=int, default=[4, 8])
    parser.add_argument("--layers", type=int, default=KNOWN[LLAMA]["num_hidden_layers"])
    options = parser.parse_args()
    if len(options.ranks) > 1:
        # A process belongs to one group for life.
        commands = [[sys.executable, __file__, f"--layers={options.layers}", str(ranks)] for ranks in options.ranks]
        sys.exit(max(subprocess.run(command).returncode for command in commands))

    with tempfile.TemporaryDirectory() as scratch:
        folder = write_llama3_tokenizer(Path(scratch))
        settings = KNOWN[LLAMA] | {"model_type": "llama", "num_hidden_layers": options.layers}
        (folder / "config.json").write_text(json.dumps(settings))
        found = rehearse(folder, options.ranks[0])
    gap = found["peak"] / found["plan"] - 1
    print(
        f"{options.layers} layers on {options.ranks[0]} ranks, {found['tokens']} tokens a row: "
        f"peak {found['peak'] / GIB:.1f} GiB, plan {found['plan'] / GIB:.1f} GiB ({gap:+.1%})"
    )
    sys.exit(abs(gap) > TOLERANCE)


if __name__ == "__main__":
    main()
