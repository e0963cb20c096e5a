"""Storage of many large masks at one bit per voxel."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np


class PackedMaskStack:
    """Boolean masks of shape (count, z, y, x), packed along x, with the array operations that draws need.

    An index of slices along count and z gives a packed view. Any other index, and `np.asarray`, give a boolean array.

    Args:
        bits: The result of `np.packbits` along the last axis.
        width: The size of that axis before packing.
    """

    def __init__(self, bits: np.ndarray, width: int) -> None:
        self.bits, self.shape = bits, (*bits.shape[:-1], width)

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> Self:
        """Allocate empty masks."""
        return cls(np.zeros((*shape[:-1], -(-shape[-1] // 8)), np.uint8), shape[-1])

    def __len__(self) -> int:
        return len(self.bits)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._unpack, self.bits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._unpack(self.bits)

    def __getitem__(self, index: Any) -> Any:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) > 2 or not all(isinstance(part, int | np.integer | slice) for part in index):
            raise IndexError(f"packed masks take an integer or a slice along count and z only, got {index}")
        bits = self.bits[index]
        return type(self)(bits, self.shape[-1]) if bits.ndim == self.bits.ndim else self._unpack(bits)

    def __setitem__(self, index: tuple[Any, ...], masks: np.ndarray) -> None:
        """Assign `masks` to a (count, z, y, x) index whose last part is a slice."""
        rows = self._unpack(self.bits[index[:-1]])
        rows[..., index[-1]] = masks
        self.bits[index[:-1]] = np.packbits(rows, axis=-1)

    def sum(self, axis: int, dtype: Any = int) -> np.ndarray:
        """Count the masks that contain each voxel. `axis` must be 0."""
        if axis != 0:
            raise ValueError(f"packed masks are summed along axis 0 only, got {axis}")
        counts = np.zeros(self.shape[1:], dtype)
        for mask in self:
            counts += mask
        return counts

    def _unpack(self, bits: np.ndarray) -> np.ndarray:
        return np.unpackbits(bits, axis=-1, count=self.shape[-1]).view(bool)
