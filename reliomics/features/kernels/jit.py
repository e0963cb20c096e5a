"""Compilation and caching of the kernels."""

import logging
import threading
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from reliomics.features import kernels

logger = logging.getLogger(__name__)

STACK_TYPES = "i8[::1], u4[::1], i4[::1]"
"""The numba types of `words`, `voxels` and `levels`."""
TABLE_TYPE = "f8[:, ::1]"
SUMMARY_TYPE = "i4[:, ::1]"
PARTITION_TYPE = "Tuple((i8[:, ::1], u4[:, ::1], u4[::1]))"

# Sums may be reordered, so that they vectorise. NaN is preserved, and 0 / 0 gives NaN instead of raising.
_jit: Any = partial(numba.njit, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", no_cfunc_wrapper=True)

helper: Callable[[Callable[..., Any]], Any] = _jit(no_cpython_wrapper=True)
"""A function that only kernels call."""

leaf: Callable[[Callable[..., Any]], Any] = _jit(no_cpython_wrapper=True, _nrt=False)
"""A helper that allocates nothing, and so needs no reference counting, which is slow in an inner loop."""

inline: Callable[[Callable[..., Any]], Any] = _jit(no_cpython_wrapper=True, _nrt=False, forceinline=True)
"""A leaf that is always inlined."""

exact: Callable[[Callable[..., Any]], Any] = _jit(no_cpython_wrapper=True, _nrt=False, fastmath=False, forceinline=True)
"""An inlined leaf without fast-math, which rounds exactly as it is written."""

# numba invalidates a cached kernel only when its own file changes. The cache is keyed by the function's name, so a
# checksum of all the package's files in that name also covers changes to helpers and constants.
_CHECKSUM = zlib.crc32(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))
_pending_kernels: list[tuple[Any, tuple[str, ...]]] = []
_lock = threading.Lock()


def kernel(*signatures: str) -> Callable[[Callable[..., Any]], Any]:
    """Declare a function that Python calls. It releases the GIL.

    Args:
        signatures: The lists of numba argument types for which `load_kernels` compiles it.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_CHECKSUM:08x}"
        dispatcher = _jit(nogil=True, cache=True)(function)
        _pending_kernels.append((dispatcher, signatures))
        return dispatcher

    return decorate


class _CompilationLogger(event.Listener):
    """Logs one line when numba starts to compile, which it does not do for a cached kernel."""

    has_logged = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_logged:
            level = logging.INFO if logger.hasHandlers() else logging.WARNING  # without handlers, only warnings show
            logger.log(level, "Compiling the feature kernels. This happens once, and takes under a minute.")
            self.has_logged = True

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _import_kernel_modules() -> None:
    for name in kernels.list_kernel_modules():
        getattr(kernels, name)


def load_kernels() -> None:
    """Load every kernel of the package from numba's cache, or compile it."""
    _import_kernel_modules()
    with _lock, event.install_listener("numba:compile", _CompilationLogger()):
        while _pending_kernels:
            dispatcher, signatures = _pending_kernels[-1]
            for signature in signatures:
                dispatcher.compile(f"({signature},)")
            dispatcher.disable_compile()
            _pending_kernels.pop()
