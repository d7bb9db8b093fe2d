"""How training and every local engine load a model."""

import ctypes
import resource
import sys
from typing import TYPE_CHECKING, Any, Literal

from selfdx.core.models.hub import locate

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Precision = Literal["auto", "bfloat16", "float32"]


def best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def resolve_precision(precision: str, device: str) -> str:
    """Resolve `auto`, which is bfloat16 where the hardware computes in it, and float32 elsewhere."""
    import torch

    if precision != "auto":
        return precision
    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if native else "float32"


def peak_memory() -> int:
    """Give the most bytes that this process has held: on its GPU if it has one, and otherwise in RAM."""
    import torch

    if torch.cuda.is_available():
        return torch.cuda.max_memory_reserved()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def release_memory() -> None:
    """Return freed RAM to the system. glibc would keep it for reuse, but the next tensors seldom fit its gaps."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim:
        trim(0)


def load_causal_model(model: str, precision: str, **options: Any) -> "PreTrainedModel":
    """Load a Hub model or a local folder in the given precision. `options` are passed to `from_pretrained`."""
    from transformers import AutoModelForCausalLM
    from transformers.utils import logging

    folder = locate(model)
    # The loader's progress bar is worth showing only for weights that come in several files.
    if (folder / "model.safetensors").is_file():
        logging.disable_progress_bar()
    return AutoModelForCausalLM.from_pretrained(folder, dtype=precision, use_safetensors=True, **options)
