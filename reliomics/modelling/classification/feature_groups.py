"""Groups of related features, read from their names, on which the default classifier bases its prior."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from reliomics.features.catalog import FAMILIES, ORIGINAL_BAND

_SHAPE_PATTERN = re.compile(r"shape|morph|volumetric", re.IGNORECASE)
_TEXTURE_PATTERN = re.compile(r"gl(cm|rlm|szm|dzm|dm)|ngtdm|ngldm", re.IGNORECASE)
_FILTER_PATTERN = re.compile(
    rf"(?<!{ORIGINAL_BAND})_({'|'.join(FAMILIES)})_[^_]+$|[Ww]avelet|(?<![A-Z])[LH]{{3}}(?![A-Z])"
)
"""Matches `band_family_Feature` of a filtered band, and other programs' names of wavelet features."""
_LAST_PART_PATTERN = re.compile(r"[^_.]*$")
_PSEUDO_FEATURE_COUNT = 2
"""A group's mean statistic is shrunk to the overall mean as if this many average features were in the group."""


@dataclass(frozen=True)
class FeatureGroups:
    """Three partitions of the features, each as an integer code per feature.

    Attributes:
        kinds: Shape, intensity, texture, and intensity or texture of a filtered image. A name that is not recognised
            counts as intensity, so features of unknown naming are all of one kind.
        families: The name without its last part, such as `T2.wavelet-LLH_glcm`.
        statistics: The last part of the name, such as `Contrast`, which recurs across images and filters.
    """

    kinds: np.ndarray
    families: np.ndarray
    statistics: np.ndarray

    @classmethod
    def from_names(cls, names: Sequence[str]) -> Self:
        """Group the features called `names`."""
        keys = np.array(list(map(_parse_name, names)), object).reshape(-1, 3)
        return cls(*(pd.factorize(column)[0] for column in keys.T))

    def __getitem__(self, indices: np.ndarray) -> Self:
        return type(self)(self.kinds[indices], self.families[indices], self.statistics[indices])

    @property
    def prior_weights(self) -> np.ndarray:
        """Weights with an equal sum for each kind, so that a thousand filtered textures do not outweigh 14 shapes."""
        return 1 / np.bincount(self.kinds)[self.kinds]

    def pool_evidence(self, score_statistics: np.ndarray) -> np.ndarray:
        """Multiply each of `score_statistics` (features,) by its mean in the feature's family and in its statistic."""
        pooled = score_statistics.copy()
        pseudo_sum = _PSEUDO_FEATURE_COUNT * score_statistics.sum() / max(len(score_statistics), 1)
        for codes in (self.families, self.statistics):
            sums, counts = np.bincount(codes, score_statistics), np.bincount(codes)
            pooled *= ((sums + pseudo_sum) / (counts + _PSEUDO_FEATURE_COUNT))[codes]
        return pooled


@cache
def _parse_name(name: str) -> tuple[str, str, str]:
    """Return the kind, the family and the statistic of the feature `name`."""
    kind = "filtered " * bool(_FILTER_PATTERN.search(name)) + (
        "texture" if _TEXTURE_PATTERN.search(name) else "intensity"
    )
    family = _LAST_PART_PATTERN.sub("", name)
    return "shape" if _SHAPE_PATTERN.search(name) else kind, family, name[len(family) :]
