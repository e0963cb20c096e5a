import numpy as np
from scipy.interpolate import CubicSpline

from reliomics.stats.splines import build_spline_basis


def test_basis_spans_scipys_natural_spline_and_is_linear_outside_the_knots():
    knots, x = np.array([0, 1, 2.5, 6]), np.linspace(0, 6, 40)
    expected = CubicSpline(knots, [1, -2, 4, 0], bc_type="natural")(x)
    design = np.column_stack([np.ones(40), build_spline_basis(x, knots)])
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, expected)[0], expected, atol=1e-9)
    for outside in (np.arange(-5.0, 0), np.arange(6.0, 11)):
        np.testing.assert_allclose(np.diff(build_spline_basis(outside, knots), 2, axis=0), 0, atol=1e-9)
