"""Radiomic features of many masks of one image, with pyradiomics' names, settings and values.

The package has two extension points:

- A feature family is a `families.base.FeatureFamily`, listed in `catalog.FAMILIES`.
- An image filter is a `filters.base.ImageFilter`, listed in `filters.FILTERS`.

`settings` derives the keys of a parameter file from those two registries, and `engine` schedules the work without
naming any family or filter. No module imports numba until a kernel is first used.
"""

from reliomics.features.extraction import compile_kernels, extract_features
from reliomics.features.settings import FeatureSettings

__all__ = ["FeatureSettings", "compile_kernels", "extract_features"]
