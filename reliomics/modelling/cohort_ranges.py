"""The ranges of a training cohort's images and volumes, and their comparison with those of another cohort."""

from typing import Any

import pandas as pd

from reliomics.predictors.term_model import TermModel

_MAX_OUT_OF_RANGE_FRACTION = 0.2
"""Of images whose slice thickness or noise is outside the training range."""


def compute_cohort_ranges(lesions: pd.DataFrame) -> dict[str, Any]:
    """Return the range, or None, of the slice thickness, the noise and the volume in rows of `Study.lesions`."""
    return {name: _compute_range(lesions[name]) for name in ("thickness_mm", "noise", "volume_mm3")}


def describe_image_shift(model: TermModel, lesions: pd.DataFrame) -> list[str]:
    """Warn if the slice thickness or the noise in rows of `Study.lesions` is often outside the training range."""
    if not model.feature_names:  # Volume does not depend on image quality.
        return []
    warnings = []
    for name, column, training_range in (
        ("slice thickness", "thickness_mm", model.reference.thickness_mm),
        ("noise", "noise", model.reference.noise),
    ):
        values = lesions[column].astype(float).dropna()
        if not training_range or values.empty:
            continue
        low, high = training_range
        fraction = 1 - values.between(0.99 * low, 1.01 * high).mean()
        if fraction > _MAX_OUT_OF_RANGE_FRACTION:
            warnings.append(
                f"In {fraction:.0%} of the images, {name} is outside the training range of {low:.3g} to {high:.3g}; "
                f"the median here is {values.median():.3g}."
            )
    return warnings


def _compute_range(cells: pd.Series) -> tuple[float, float] | None:
    values = cells.astype(float).dropna()
    return (round(values.min(), 4), round(values.max(), 4)) if len(values) else None
