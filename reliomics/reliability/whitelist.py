"""Classification of features by ICC, from one source of ICCs or several."""

from typing import Literal

import numpy as np
import pandas as pd

HIGH_ICC = 0.99
LOW_ICC = 0.75
"""The limits of the high and low ICC groups in Müller-Franzes et al. 2022."""

CombinationRule = Literal["median", "all"]


def assign_icc_groups(icc: pd.Series, threshold: float = HIGH_ICC) -> pd.Series:
    """Label each feature "high" (ICC >= `threshold`), "low" (ICC <= `LOW_ICC`), "middle" or "undefined" (NaN)."""
    groups = np.select([icc.isna(), icc >= threshold, icc <= LOW_ICC], ["undefined", "high", "low"], "middle")
    return pd.Series(groups, icc.index)


def combine_iccs(iccs: pd.DataFrame, rule: CombinationRule) -> pd.Series:
    """Reduce the ICCs of several sources to one per feature.

    Args:
        iccs: Shape (features, sources).
        rule: "median" takes the median, as in Müller-Franzes et al. 2022. "all" takes the minimum, so that a threshold
            must hold in every source.

    Returns:
        One ICC per feature. NaN if any source has no ICC for it.
    """
    return iccs.median(axis=1, skipna=False) if rule == "median" else iccs.min(axis=1, skipna=False)


def parse_feature_names(names: pd.Index) -> pd.DataFrame:
    """Split pyradiomics feature names into image_type (original, wavelet, ...) and feature_class (shape, glcm, ...).

    Returns:
        Those two columns, indexed by `names`. Both are "other" for a name in any other form.
    """
    parts = names.str.extract(r"^(?P<image_type>(?:[^_.]+\.)*[^_-]+)[^_]*_(?P<feature_class>[^_]+)_")
    return parts.fillna("other").set_axis(names)
