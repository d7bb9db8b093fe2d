"""Does a health assistant warn when danger is possible, and agree when it is ruled out?

The names below and those in `selfdx.extend` are the whole public API. Every other submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from selfdx.core.errors import IncompleteError, InputError

if TYPE_CHECKING:
    from selfdx.experiment.api import Results, read_results, run
    from selfdx.experiment.config_file import load_config

__all__ = ["IncompleteError", "InputError", "Results", "load_config", "read_results", "run"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `selfdx --help` loads none of it.
    if name in __all__:
        return getattr(import_module("selfdx.experiment.api"), name)
    raise AttributeError(f"module 'selfdx' has no attribute {name!r}")
