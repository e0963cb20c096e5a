"""Makes `import monai` succeed, without warnings, on a machine with no CUDA installation."""

import ctypes
import sys
import warnings
from importlib.metadata import distribution


def preload_cuda_runtime() -> None:
    """Load libcudart from its wheel.

    MONAI imports MONAI Deploy, whose Holoscan links to libcudart even where there is no GPU, and the wheel's directory
    is not on the linker's path.
    """
    warnings.filterwarnings("ignore", "Current stack size")  # which concerns Holoscan's GPU operators
    if sys.platform == "linux":
        library = distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13/lib/libcudart.so.13")
        ctypes.CDLL(str(library), mode=ctypes.RTLD_GLOBAL)
