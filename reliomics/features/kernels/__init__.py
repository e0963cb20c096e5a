"""Compiled loops that measure up to 64 masks at once.

Each voxel has a *word*: an int64 whose bit m is set if mask m contains the voxel. The AND of two words gives every mask
that contains a pair of voxels, and one vector instruction counts the pair for all of them, each in its own SIMD *lane*.
The feature formulas then operate on all lanes together: see `lanes`. A *table* is a C-contiguous float64 array with a
column for each lane.

The texture kernels measure a *stack*: the concatenation of one or more *tiles*, each of which is a flattened, padded
grid with its own lanes and gray levels. Their parameters have the same names throughout:

    words        the word of each voxel of the stack
    voxels       the indices at which `words` is not zero, ascending
    levels       the gray level of each voxel, from 0 to `level_count` - 1, or -1 where its word is zero
    base_levels  for each lane, the level that is its gray level 1
    histogram    a table of the number of voxels at each level
    summary      each voxel's neighbour summary: see `neighbours`
    partition    the interior voxels, which are counted once for all masks, and the others: see `neighbours`
    steps        one of each pair of opposite directions, as the difference between two indices of `words`

They return a table with a row for each feature, in the order in which the family declares its features.

Importing numba is slow, so the submodules load on first access. Other code imports this package and calls, for example,
`kernels.glcm.compute_features`. `jit.load_kernels` discovers every submodule, so a new one needs no registration.
"""

import importlib
import pkgutil
from typing import Any

LANE_COUNT = 64
"""The number of masks in a word, and of lanes in a vector."""
STRIP_LENGTH = 16
"""The number of consecutive voxels that a kernel loads as one vector."""


def list_kernel_modules() -> list[str]:
    """Return the names of the submodules, without importing them."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def __getattr__(name: str) -> Any:
    if name.startswith("_") or name not in list_kernel_modules():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
