"""Settings for torch on a CPU that exist only as environment variables."""

import os

DEFAULTS = {
    # Large tensors come fresh from the system each time, and huge pages spare most of their page faults.
    "THP_MEM_ALLOC_ENABLE": "1",
    # oneDNN would keep kernels and buffers for 1,024 shapes, and every batch brings new shapes.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    # A waiting thread would spin for milliseconds, on a core that its partner needs once other jobs hold the rest.
    "GOMP_SPINCOUNT": "20000",
}


def tune_torch() -> None:
    """Call before torch is imported: it reads each variable once. The user's own values are kept."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
