"""Selection of features by ICC, as a scikit-learn transformer."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.profiles.icc_tables import read_icc_table
from reliomics.reliability.whitelist import combine_iccs
from reliomics.stats.icc import LesionMoments


class ReliabilitySelector(SelectorMixin, BaseEstimator):
    """Keep the features whose ICC is at least `min_icc`.

    With a study, the ICCs come from the outlines of only those lesions that `fit` receives. In a cross-validation, the
    test lesions therefore have no part in the selection.

    Args:
        reliability: A `Study` or its directory; or fixed ICCs, as a series, a dictionary or the file of a table.
        min_icc: The lowest ICC that is kept. A feature without an ICC is dropped.

    Attributes:
        icc_: The ICC of each input feature, shape (features,).

    Examples:
        >>> import pandas as pd
        >>> iccs = pd.Series({"original_firstorder_Mean": 0.97, "original_firstorder_Minimum": 0.4})
        >>> features = pd.DataFrame([[30, -700], [45, -550]], columns=iccs.index)
        >>> reliomics.ReliabilitySelector(iccs, min_icc=0.9).fit(features).get_feature_names_out().tolist()
        ['original_firstorder_Mean']
    """

    def __init__(
        self, reliability: Study | str | os.PathLike[str] | pd.Series | Mapping[str, float], min_icc: float = 0.9
    ) -> None:
        self.reliability = reliability
        self.min_icc = min_icc

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Find the ICC of each feature.

        Args:
            X: A column per feature. With a study, it must be indexed by lesion_id, as `Study.given` is.
            y: Ignored.

        Returns:
            This selector.

        Raises:
            InputError: `X` is not a data frame, has a lesion or a feature that `reliability` lacks, or has no ICC.
        """
        if not isinstance(X, pd.DataFrame):
            raise InputError(f"X must be a data frame with a named column per feature, got {type(X).__name__}")
        if not self.min_icc <= 1:
            raise InputError(f"min_icc must be at most 1, got {self.min_icc}")
        validate_data(self, X, ensure_all_finite="allow-nan")
        source = self.reliability
        if isinstance(source, pd.Series | Mapping):
            icc = pd.Series(source)
        elif not isinstance(source, Study) and Path(source).is_file():
            icc = combine_iccs(read_icc_table(Path(source)), "median")
        else:
            icc = _compute_study_icc(source if isinstance(source, Study) else Study.open(Path(source)), X)
        if len(unknown_names := X.columns.difference(icc.index)):
            raise InputError(f"reliability has no ICC for the column {unknown_names[0]!r}: pass only radiomic features")
        self.icc_ = icc[X.columns].to_numpy(float)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.icc_ >= self.min_icc

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _compute_study_icc(study: Study, features: pd.DataFrame) -> pd.Series:
    if len(unknown_ids := features.index.difference(pd.Index(study.lesions["lesion_id"]))):
        raise InputError(f"X must be indexed by the study's lesion_id, as `study.given` is, got {unknown_ids[0]!r}")
    study = study.select_lesions(features.index.unique().tolist())
    if not study.has_replicates:
        raise InputError(f"{study.directory} has one outline per lesion, and so no ICC")
    names = features.columns.intersection(study.given.columns).tolist()
    values = (rows.select_kinds("given", "draw").values for rows in study.iter_outline_rows(names))
    return pd.Series(LesionMoments.from_lesions(values, is_sampled=study.has_sampled_outlines).compute_icc(), names)
