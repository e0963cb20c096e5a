"""Leading principal components of a matrix of any aspect ratio."""

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

_MAX_EXACT_SIZE = 600
"""The cost of the exact decomposition is cubic in the shorter side. Above this length it is randomised."""
_RELATIVE_RANK_TOLERANCE = 1e-10


def compute_principal_axes(x: np.ndarray, max_count: int) -> np.ndarray:
    """Return the leading right singular vectors of `x` (rows, columns), which is not centred.

    Returns:
        Orthonormal columns by decreasing variance, shape (columns, components). There are fewer than `max_count` if
        the rank of `x` is lower.
    """
    if min(x.shape) > _MAX_EXACT_SIZE:
        return randomized_svd(x, max_count, n_iter=2, random_state=0)[2].T
    is_wide = x.shape[1] > len(x)
    eigenvalues, vectors = linalg.eigh(x @ x.T if is_wide else x.T @ x, driver="evd", check_finite=False)
    order = np.flatnonzero(eigenvalues > _RELATIVE_RANK_TOLERANCE * eigenvalues.max(initial=0))[::-1][:max_count]
    return x.T @ (vectors[:, order] / np.sqrt(eigenvalues[order])) if is_wide else vectors[:, order]
