"""The mapping from the results of calculators to the columns of the feature table."""

from functools import lru_cache

import numpy as np
import pandas as pd

from reliomics.features.catalog import FAMILIES, ORIGINAL_BAND, split_feature_name
from reliomics.features.families.base import Calculator

Selection = dict[str, set[str]]
"""Requested feature names by family name."""
Calculators = tuple[tuple[str, Calculator], ...]
"""Pairs of a family name and one of its calculators."""


class ColumnLayout:
    """The requested columns, indexed by what computes them.

    Attributes:
        names: The column names, in order.
        index: The same names, as a pandas index.
        region_selection: The requested features of the per-region families.
        band_selections: The requested features of the per-band families, by band.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.index = pd.Index(names)
        self.region_selection: Selection = {}
        self.band_selections: dict[str, Selection] = {}
        for band, family_name, feature_name in map(split_feature_name, names):
            is_per_band = FAMILIES[family_name].is_per_band
            selection = self.band_selections.setdefault(band, {}) if is_per_band else self.region_selection
            selection.setdefault(family_name, set()).add(feature_name)
        self._column_indices: dict[tuple[str, Calculators], np.ndarray] = {}

    def get_column_indices(self, calculators: Calculators, band: str = ORIGINAL_BAND) -> np.ndarray:
        """Return the column of each feature of `calculators` on `band`, or -1 where it is not requested."""
        if (key := (band, calculators)) not in self._column_indices:
            names = [f"{band}_{family}_{name}" for family, calculator in calculators for name in calculator.names]
            self._column_indices[key] = self.index.get_indexer(pd.Index(names))
        return self._column_indices[key]


@lru_cache(maxsize=16)
def get_column_layout(names: tuple[str, ...]) -> ColumnLayout:
    """Return a cached layout: a cohort reuses it thousands of times, and building it costs as much as a lesion."""
    return ColumnLayout(names)


def select_calculators(selection: Selection) -> Calculators:
    """Return the calculators that produce at least one of the selected features."""
    return tuple(
        (family_name, calculator)
        for family_name, feature_names in selection.items()
        for calculator in FAMILIES[family_name].calculators
        if not feature_names.isdisjoint(calculator.names)
    )
