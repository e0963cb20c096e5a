"""Construction, loading and device selection for the networks. Nothing here leaves torch's global state changed."""

import hashlib
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from reliomics.core.errors import InputError
from reliomics.sampling.outline_net import OutlineNet
from reliomics.sampling.phiseg_net import PHiSeg

GPU_STARTUP_SECONDS = 3.0
"""The time that a process takes to create a CUDA context and to load cuDNN and cuFFT."""

_Item = TypeVar("_Item")
_torch_flags_lock = threading.Lock()
"""torch's flags are process-wide, so concurrent callers could otherwise restore the wrong values."""


def choose_device(name: str, cpu_seconds: float = math.inf) -> torch.device:
    """Resolve a device's name.

    Args:
        name: `auto`, `cpu`, `cuda` or `cuda:N`, in any case. `auto` selects the first GPU that torch can use, and the
            CPU if there is none or if `cpu_seconds` is under `GPU_STARTUP_SECONDS`.
        cpu_seconds: The estimated duration of the job on the CPU.

    Raises:
        InputError: If the named GPU is missing, or torch cannot run on it.
    """
    requested_name = name.strip().lower().replace("gpu", "cuda")
    if requested_name == "cpu" or (requested_name == "auto" and cpu_seconds < GPU_STARTUP_SECONDS):
        return torch.device("cpu")
    gpu_names = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    if requested_name == "auto":
        return torch.device(next((gpu_name for gpu_name in gpu_names if not _find_gpu_error(gpu_name)), "cpu"))
    if requested_name == "cuda":
        requested_name = "cuda:0"
    if requested_name not in gpu_names:
        raise InputError(f"torch finds no device {name!r}: expected one of {', '.join(['auto', 'cpu', *gpu_names])}")
    if error := _find_gpu_error(requested_name):
        raise InputError(f"torch cannot run on device {name!r}: {error}. Choose the device 'cpu' or 'auto'")
    return torch.device(requested_name)


def _find_gpu_error(name: str) -> str | None:
    """Run a convolution on a GPU, and return the first line of its error, if any.

    torch also lists a card for whose architecture it has no kernels, and one whose memory is full.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns about such a card before it fails
            ones = torch.ones(1, 1, 3, 3, device=name)
            nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).partition("\n")[0] or type(error).__name__
    return None


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Set torch's CPU thread count for the duration of the block."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def use_deterministic_inference() -> Iterator[None]:
    """Run the block with a fixed summation order in full float32: one CPU thread, and no TF32 or cuDNN autotuning."""
    cudnn_flags = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
    with _torch_flags_lock, limit_threads(1), cudnn_flags, torch.inference_mode():
        yield


def iterate_deterministically(items: Iterator[_Item]) -> Iterator[_Item]:
    """Advance `items` under `use_deterministic_inference`, which is not held while the caller has an item."""
    while True:
        with use_deterministic_inference():
            item = next(items, None)
        if item is None:
            return
        yield item


def build_network(kind: str, width: int, seed: int = 0) -> nn.Module:
    """Build a `learned` or `phiseg` network with `width` channels at its finest level, initialised from `seed`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = OutlineNet(width) if kind == "learned" else PHiSeg(width)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def load_network(path: Path, kind: str, width: int, device: torch.device) -> tuple[nn.Module, str]:
    """Load a trained network. The result is cached until the file's modification time changes.

    Args:
        path: The safetensors file.
        kind: `learned` or `phiseg`.
        width: The number of channels at the finest level.
        device: The device to move the network to.

    Returns:
        The network in evaluation mode, and the SHA-256 digest of the file.

    Raises:
        InputError: If the file is unreadable, or its weights do not match `kind` and `width`.
    """
    try:
        return _load_network_cached(path.absolute(), path.stat().st_mtime_ns, kind, width, device)
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the sampler's weights in {path}: {error}") from None


@lru_cache(maxsize=4)
def _load_network_cached(
    path: Path, modified_ns: int, kind: str, width: int, device: torch.device
) -> tuple[nn.Module, str]:
    content = path.read_bytes()
    network, weights = build_network(kind, width), safetensors.torch.load(content)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"{path} does not contain the weights of a {kind} network of width {width}") from None
    return network.to(device).eval(), hashlib.sha256(content).hexdigest()
