"""Convolution with separable kernels, and pooling over their right-angle rotations.

A cube has 24 rotations, but few of them need a convolution of their own. The mean of the responses is the response to
the mean kernel, in which most terms cancel, and a kernel with even or odd taps changes at most its sign when flipped.

Responses have single precision, as IBSI's reference maps do. A voxel's rounding does not depend on the box around it.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from reliomics.features import kernels
from reliomics.features.filters.base import FilterInput
from reliomics.features.filters.ibsi.base import Padding, Pooling, read_padded

Taps = tuple[float, ...]
"""A 1D kernel of odd length, with its centre in the middle."""
SeparableKernel = tuple[Taps, ...]
"""The taps along each filtered axis, in (z, y, x) order."""


def convolve_pooled(
    source: FilterInput, kernel: SeparableKernel, axes: Sequence[int], padding: Padding, pooling: Pooling | None
) -> np.ndarray:
    """Return the response to `kernel` on `source.box`, or the maximum or the mean of those to its rotations."""
    if pooling is None:
        return convolve_sum(source, {kernel: 1}, axes, padding)
    if pooling == "mean":
        return convolve_sum(source, _expand_mean_kernel(kernel), axes, padding)
    signs, maximum = _group_rotations(kernel), None
    for canonical, response in _generate_responses(source, signs, axes, padding):
        if -1 in signs[canonical]:
            (np.abs if 1 in signs[canonical] else np.negative)(response, out=response)
        maximum = response if maximum is None else np.maximum(maximum, response, out=maximum)
    assert maximum is not None
    return _crop_response(maximum, source.box.shape)


def convolve_sum(
    source: FilterInput, weights: Mapping[SeparableKernel, float], axes: Sequence[int], padding: Padding
) -> np.ndarray:
    """Return the weighted sum of the responses to several kernels on `source.box`."""
    total = None
    for kernel, response in _generate_responses(source, weights, axes, padding) if weights else ():
        if weights[kernel] != 1:
            response *= weights[kernel]
        total = response if total is None else np.add(total, response, out=total)
    return np.zeros(source.box.shape, np.float32) if total is None else _crop_response(total, source.box.shape)


def sum_neighbourhoods(values: np.ndarray, radius: int, axes: Sequence[int]) -> np.ndarray:
    """Return the sum of each cube or square of `radius` that lies inside a C-contiguous float32 array."""
    shape = [size - 2 * radius * (axis in axes) for axis, size in enumerate(values.shape)]
    ((_, sums),) = _convolve_separable(values, shape, [((1,) * (2 * radius + 1),) * len(axes)], axes)
    return _crop_response(sums, shape)


def _crop_response(response: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return response[tuple(map(slice, shape))]


def _convolve_separable(
    values: np.ndarray, shape: Sequence[int], separable_kernels: Collection[SeparableKernel], axes: Sequence[int]
) -> Iterator[tuple[SeparableKernel, np.ndarray]]:
    """Yield each kernel with a new array, which starts with its response on the central `shape` of `values`.

    Common first passes run only once. The arrays are not cropped, since arithmetic on contiguous ones is faster.

    Args:
        values: A C-contiguous float32 array, which extends beyond `shape` by at least the kernels' radii.
        shape: The shape of each response.
        separable_kernels: Kernels with taps for each of `axes`.
        axes: The filtered axes, in ascending order.
    """

    def filter_axis(block: np.ndarray, remaining: Collection[SeparableKernel], depth: int) -> Iterator:
        if depth == len(axes):
            yield next(iter(remaining)), block
            return
        axis = axes[depth]
        step = math.prod(values.shape[axis + 1 :])
        for taps in dict.fromkeys(kernel[depth] for kernel in remaining):
            # The kernel stores each output at the index of its first input, so the valid part starts at index 0.
            filtered = kernels.filters.convolve(block.ravel(), _pad_taps(taps, values.shape[axis] - shape[axis]), step)
            matching = [kernel for kernel in remaining if kernel[depth] == taps]
            yield from filter_axis(filtered.reshape(block.shape)[: shape[0]], matching, depth + 1)

    return filter_axis(values, separable_kernels, 0)


def _pad_taps(taps: Taps, margin: int) -> np.ndarray:
    zeros = (0,) * ((margin + 1 - len(taps)) // 2)
    return np.array(zeros + taps + zeros, np.float32)


def _generate_responses(
    source: FilterInput, separable_kernels: Collection[SeparableKernel], axes: Sequence[int], padding: Padding
) -> Iterator[tuple[SeparableKernel, np.ndarray]]:
    radii = [0, 0, 0]
    for index, axis in enumerate(axes):
        radii[axis] = max(len(kernel[index]) for kernel in separable_kernels) // 2
    values = read_padded(source, radii, padding, np.float32)
    return _convolve_separable(values, source.box.shape, separable_kernels, axes)


def _list_rotations(kernel: SeparableKernel) -> list[SeparableKernel]:
    """Return the 4 or 24 rotations: the permutations and flips of the axes that preserve handedness."""
    dimension_count = len(kernel)
    return [
        tuple(kernel[axis][::direction] for axis, direction in zip(order, directions, strict=True))
        for order in itertools.permutations(range(dimension_count))
        for directions in itertools.product((1, -1), repeat=dimension_count)
        if np.linalg.det(np.eye(dimension_count)[list(order)] * directions) > 0
    ]


def _factor_sign(kernel: SeparableKernel) -> tuple[SeparableKernel, int]:
    """Return the kernel with the first non-zero tap of each axis positive, and the sign that restores `kernel`."""
    signs = [1 if next(filter(None, taps)) > 0 else -1 for taps in kernel]
    return tuple(tuple(sign * tap for tap in taps) for sign, taps in zip(signs, kernel, strict=True)), math.prod(signs)


@lru_cache(maxsize=256)
def _group_rotations(kernel: SeparableKernel) -> Mapping[SeparableKernel, set[int]]:
    """Return the rotations that differ by more than their sign, each with the signs that it takes."""
    signs = defaultdict(set)
    for canonical, sign in map(_factor_sign, _list_rotations(kernel)):
        signs[canonical].add(sign)
    return signs


@lru_cache(maxsize=256)
def _expand_mean_kernel(kernel: SeparableKernel) -> dict[SeparableKernel, float]:
    """Write the mean of the rotations as a weighted sum of kernels whose taps are even or odd along each axis."""

    def split_by_parity(taps: Taps) -> list[Taps]:
        parts = [tuple((a + sign * b) / 2 for a, b in zip(taps, taps[::-1], strict=True)) for sign in (1, -1)]
        return list(filter(any, parts))

    rotations, counts = _list_rotations(kernel), defaultdict[SeparableKernel, int](int)
    for rotated in rotations:
        for term in itertools.product(*map(split_by_parity, rotated)):
            canonical, sign = _factor_sign(term)
            counts[canonical] += sign
    return {term: count / len(rotations) for term, count in counts.items() if count}
