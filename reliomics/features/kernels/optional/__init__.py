"""Kernels of the families that pyradiomics lacks. Each submodule is imported and compiled on first access.

Other code calls, for example, `kernels.optional.gldzm.count_zones`. A submodule may use the helpers of the parent
package, but not those of a sibling: numba invalidates its cache only when it or the parent package changes.
"""

import importlib
import pkgutil
import threading
from typing import Any

from reliomics.features import kernels

_lock = threading.Lock()


def list_kernel_modules() -> list[str]:
    """Return the names of the submodules, without importing them."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def __getattr__(name: str) -> Any:
    if name not in list_kernel_modules():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _lock:
        module = importlib.import_module(f"{__name__}.{name}")
        kernels.jit.load_kernels()
    return module
