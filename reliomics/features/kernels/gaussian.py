"""The Laplacian of Gaussian from recursive filters, which run on a strip of parallel lines at once.

A recursive filter has twelve coefficients: four feedback terms, then four for the causal part's states at lags 0 to 3,
then four for the anticausal part's at lags 1 to 4. Volumes are flat arrays. Strips overrun a volume's end, so each has
`STRIP_LENGTH` spare lines after it.
"""

import numpy as np

from reliomics.features.kernels import STRIP_LENGTH
from reliomics.features.kernels.jit import helper, kernel, leaf
from reliomics.features.kernels.lanes import load_strip, store_strip, to_float64, transpose_strips

Lines = tuple[np.ndarray, int, int]
"""A strip of parallel lines: an array, the index at which the first line starts, and the step along the lines."""
LineSpan = tuple[int, int, int]
"""The length of a line, and the start and the stop of the part that is computed."""


@leaf
def _filter_strip(
    source: Lines, target: Lines, span: LineSpan, coefficients: np.ndarray, is_derivative: bool, scratch: np.ndarray
) -> None:
    """Filter lines with replicated ends. The derivative of a constant line is exactly zero."""
    (values, first, step), (out, out_first, out_step), (length, start, stop) = source, target, span
    d1, d2, d3, d4, n0, n1, n2, n3, m1, m2, m3, m4 = coefficients
    baseline, gain = to_float64(load_strip(values, first)) * int(is_derivative), 1 / (1 - d1 - d2 - d3 - d4)
    w1 = w2 = w3 = w4 = (to_float64(load_strip(values, first + (length - 1) * step)) - baseline) * gain
    for k in range(length - 1, start - 1, -1):
        if k < stop:
            store_strip(scratch, (k - start) * STRIP_LENGTH, w4 * m4 + w3 * m3 + w2 * m2 + w1 * m1)
        x = to_float64(load_strip(values, first + k * step)) - baseline
        w1, w2, w3, w4 = x + w4 * d4 + w3 * d3 + w2 * d2 + w1 * d1, w1, w2, w3
    w1 = w2 = w3 = w4 = (to_float64(load_strip(values, first)) - baseline) * gain
    for k in range(stop):
        x = to_float64(load_strip(values, first + k * step)) - baseline
        w1, w2, w3, w4 = x + w4 * d4 + w3 * d3 + w2 * d2 + w1 * d1, w1, w2, w3
        if k >= start:
            total = load_strip(scratch, (k - start) * STRIP_LENGTH) + w4 * n3 + w3 * n2 + w2 * n1 + w1 * n0
            store_strip(out, out_first + (k - start) * out_step, total)


@helper
def _filter_axis(
    values: np.ndarray,
    out: np.ndarray,
    shape: np.ndarray,
    axis: int,
    span: LineSpan,
    coefficients: np.ndarray,
    is_derivative: bool,
) -> None:
    """Filter a volume along `axis` into `out`, and update `shape`.

    Where a strip overruns a row of `out`, the order of the loops ensures that the excess is overwritten later.
    """
    length, size = span[0], span[2] - span[1]
    scratch, shape[axis] = np.empty(size * STRIP_LENGTH), size
    if axis < 2:
        block_count, step = (shape[0], shape[2]) if axis else (1, shape[1] * shape[2])
        for block in range(block_count):
            for x in range((step - 1) // STRIP_LENGTH * STRIP_LENGTH, -1, -STRIP_LENGTH):
                source, target = (values, block * length * step + x, step), (out, block * size * step + x, step)
                _filter_strip(source, target, span, coefficients, is_derivative, scratch)
        return
    panel = np.empty((length + STRIP_LENGTH) * STRIP_LENGTH, values.dtype)
    out_panel = np.empty((size + STRIP_LENGTH) * STRIP_LENGTH, out.dtype)
    for row in range(0, shape[0] * shape[1], STRIP_LENGTH):
        for x in range(0, length, STRIP_LENGTH):
            transpose_strips(values, row * length + x, length, panel, x * STRIP_LENGTH, STRIP_LENGTH)
        source, target = (panel, np.int64(0), np.int64(STRIP_LENGTH)), (out_panel, np.int64(0), np.int64(STRIP_LENGTH))
        _filter_strip(source, target, span, coefficients, is_derivative, scratch)
        for x in range((size - 1) // STRIP_LENGTH * STRIP_LENGTH, -1, -STRIP_LENGTH):
            transpose_strips(out_panel, x * STRIP_LENGTH, STRIP_LENGTH, out, row * size + x, size)


@kernel(*(f"{dtype}[::1], i8[:, ::1], f8[:, :, ::1], f8[::1], f4[:, ::1]" for dtype in ("f4", "f8")))
def compute_laplacian(
    values: np.ndarray, spans: np.ndarray, coefficients: np.ndarray, weights: np.ndarray, buffers: np.ndarray
) -> np.ndarray:
    """Return the flat sum of the second derivatives, with ITK's order of passes, each rounded to float32.

    Args:
        values: The volume.
        spans: The `LineSpan` of each axis, with shape (3, 3).
        coefficients: For each axis, those of the Gaussian and of its second derivative, with shape (3, 2, 12).
        weights: The weight of each axis's derivative.
        buffers: Scratch space for two volumes.
    """
    out = np.zeros((spans[0, 2] - spans[0, 1]) * (spans[1, 2] - spans[1, 1]) * (spans[2, 2] - spans[2, 1]), np.float32)
    for axes in ((2, 1, 0), (1, 2, 0), (0, 2, 1)):  # the axis of the derivative, then the two that are smoothed
        shape, term = spans[:, 0].copy(), buffers[0]
        for k, axis in enumerate(axes):
            span = spans[axis, 0], spans[axis, 1], spans[axis, 2]
            if k:
                _filter_axis(buffers[k - 1], buffers[k % 2], shape, axis, span, coefficients[axis, 0], k == 0)
            else:
                _filter_axis(values, term, shape, axis, span, coefficients[axis, 1], k == 0)
        weight = weights[axes[0]]
        for k in range(out.size):
            out[k] += term[k] * weight
    return out
