"""One pass of a separable filter."""

import numpy as np

from reliomics.features.kernels.jit import exact, kernel

_BLOCK_LENGTH = 1024
"""The number of output values that stay in the CPU cache while every tap is applied to them."""


@exact
def _multiply_add(sums: np.ndarray, tap: float, values: np.ndarray) -> None:
    for x in range(sums.size):
        sums[x] += tap * values[x]


@kernel("f8[::1], f8[::1], i8", "f4[::1], f4[::1], i8")
def convolve(values: np.ndarray, taps: np.ndarray, step: int) -> np.ndarray:
    """Return the convolution in which out[x] reads values[x], values[x + step] and so on, or is 0 beyond the end."""
    out, size = np.zeros(values.size, values.dtype), values.size - (taps.size - 1) * step
    for start in range(0, size, _BLOCK_LENGTH):
        for k in range(taps.size):
            _multiply_add(
                out[start : min(start + _BLOCK_LENGTH, size)], taps[k], values[start + (taps.size - 1 - k) * step :]
            )
    return out
