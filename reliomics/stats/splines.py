"""Natural (restricted) cubic splines, which are linear beyond their outer knots (Harrell 2015, section 2.4)."""

import numpy as np
from numpy.typing import ArrayLike

_KNOT_QUANTILES = {1: (0.1, 0.9), 2: (0.1, 0.5, 0.9), 3: (0.05, 0.35, 0.65, 0.95)}
"""Harrell's default knots, by degrees of freedom."""


def select_knots(values: np.ndarray, degrees_of_freedom: int) -> np.ndarray:
    """Return the distinct knots, at quantiles of `values`, of a spline with 1, 2 or 3 `degrees_of_freedom`."""
    return np.unique(np.quantile(values, _KNOT_QUANTILES[degrees_of_freedom]))


def build_spline_basis(values: np.ndarray, knots: ArrayLike) -> np.ndarray:
    """Evaluate the basis, without an intercept, at `values` of shape (rows,).

    Returns:
        Shape (rows, knots - 1). Column 0 is `values`, and is the only column if there are fewer than three knots.
    """
    knots = np.asarray(knots, float)
    if len(knots) < 3:
        return values[:, None]
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    divided_differences = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    nonlinear_columns = (divided_differences[:, :-1] - divided_differences[:, -1:]) / (knots[-1] - knots[0])
    return np.column_stack([values, nonlinear_columns])
