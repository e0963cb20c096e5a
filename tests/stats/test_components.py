"""Principal axes against NumPy's SVD."""

import numpy as np
import pytest

from reliomics.stats.components import compute_principal_axes


@pytest.mark.parametrize("shape", [(20, 50), (50, 20), (610, 620)])
def test_axes_match_the_singular_vectors(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(shape[0], 3)) * [9, 3, 1] @ rng.normal(size=(3, shape[1]))
    expected = np.linalg.svd(x, full_matrices=False)[2][:3]
    np.testing.assert_allclose(np.abs(expected @ compute_principal_axes(x, 3)), np.eye(3), atol=1e-6)


def test_axes_beyond_the_rank_are_omitted():
    assert compute_principal_axes(np.outer([1.0, 2, 3], [1, 0, 2, 5]), 3).shape == (4, 1)
