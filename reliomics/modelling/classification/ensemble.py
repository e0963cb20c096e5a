"""The default classifier: a weighted mean of a dense, a sparse and a non-linear learner, on every feature.

They are an adaptive ridge regression, a Bayesian average of single-feature models, and a small random forest. All
regress the class indicators, so the first two have closed forms and the three are on one scale. No setting is tuned.
"""

import numpy as np
from scipy import linalg
from scipy.special import softmax
from sklearn.tree import DecisionTreeRegressor

from reliomics.modelling.classification.feature_groups import FeatureGroups
from reliomics.modelling.tree_export import export_trees
from reliomics.predictors.class_models import SquareModel, compute_bounded_squares
from reliomics.predictors.linear import LinearModel
from reliomics.predictors.trees import TreeEnsemble

MIN_LEAF_SIZE = 3
_TREE_COUNT = 25
_RIDGE_WEIGHT, _SINGLE_FEATURE_WEIGHT, _FOREST_WEIGHT = 0.4, 0.4, 0.2
_SINGLE_FEATURE_PRIOR_VARIANCES = np.array([0.03, 0.01])
"""Those of the coefficients of a feature and of its square, as fractions of the noise variance."""
_FEATURE_PRIOR_VARIANCE = 0.5
"""The prior variance of the features' total effect, as a fraction of the noise variance."""
_SQUARE_WEIGHT = 0.3
"""The prior variance of a column's square, relative to that of the column."""
_MIN_PRIOR_STATISTIC = 0.25
"""Keeps the prior variance of volume or a covariate positive when its score statistic is below 1."""
_EPSILON = 1e-12


def fit_ensemble(
    z: np.ndarray, indicators: np.ndarray, weights: np.ndarray, groups: FeatureGroups, seed: int
) -> tuple[LinearModel, SquareModel, TreeEnsemble]:
    """Fit the ensemble, whose score is the sum of the three results.

    Volume and the covariates are fitted first, each with a prior of its own. All learners start from that fit, so a
    strong covariate is not diluted among a thousand features.

    Args:
        z: Standardised columns, shape (lesions, columns): volume and the covariates, then the features.
        indicators: Class indicators, shape (lesions, outputs).
        weights: The reliability weight of each feature, which multiplies its prior variance and prior probability.
        groups: The groups of the features.
        seed: Seeds the forest.
    """
    column_count = z.shape[1]
    fixed_count = column_count - len(weights)
    basis = np.column_stack([z, compute_bounded_squares(z)])
    centres, scales = basis.mean(axis=0), basis.std(axis=0)
    scales[scales < 1e-6] = np.inf
    basis, targets = (basis - centres) / scales, indicators - indicators.mean(axis=0)
    is_fixed = np.tile(np.arange(column_count) < fixed_count, 2)
    shape_weights = np.repeat([1, _SQUARE_WEIGHT], column_count)

    variances, coefficients = np.zeros(len(is_fixed)), np.zeros((len(is_fixed), targets.shape[1]))
    excess = np.maximum(_compute_score_statistics(basis[:, is_fixed], targets) - 1, _MIN_PRIOR_STATISTIC)
    variances[is_fixed] = shape_weights[is_fixed] * excess / len(z)
    coefficients[is_fixed] = solve_ridge(basis[:, is_fixed], targets, variances[is_fixed])
    residuals = targets - basis @ coefficients

    feature_basis, priors = basis[:, ~is_fixed], weights * groups.prior_weights
    statistics = _compute_score_statistics(feature_basis, residuals).reshape(2, -1)
    relevance = shape_weights[~is_fixed] * np.concatenate([priors * groups.pool_evidence(row) for row in statistics])
    variances[~is_fixed] = _FEATURE_PRIOR_VARIANCE * relevance / (relevance.sum() or 1)
    coefficients += _RIDGE_WEIGHT * (solve_ridge(basis, targets, variances) - coefficients)
    if len(priors):
        coefficients[~is_fixed] += _SINGLE_FEATURE_WEIGHT * average_single_feature_models(
            feature_basis, residuals, priors
        )
    coefficients /= scales[:, None]
    return (
        LinearModel(coefficients=coefficients[:column_count], intercept=-centres @ coefficients),
        SquareModel(coefficients=coefficients[column_count:]),
        fit_forest(z, _FOREST_WEIGHT * residuals, _TREE_COUNT, seed),
    )


def average_single_feature_models(basis: np.ndarray, targets: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Average the regressions on one feature and its square, each weighted by its posterior probability.

    Args:
        basis: The standardised features and then their standardised squares, shape (rows, 2 * features). A feature and
            its square are taken to be uncorrelated, as they are for normal scores.
        targets: Centred targets, shape (rows, outputs).
        priors: The positive, unnormalised prior probability of each feature.

    Returns:
        The posterior mean of the coefficients, shape (2 * features, outputs).
    """
    row_count, degrees_of_freedom = len(basis), max(targets.shape[1] - 1, 1)
    shrinkages = 1 - 1 / (1 + row_count * _SINGLE_FEATURE_PRIOR_VARIANCES)
    log_bayes_factors = degrees_of_freedom / 2 * shrinkages @ _compute_score_statistics(basis, targets).reshape(2, -1)
    posteriors = softmax(np.log(priors) + log_bayes_factors)
    return np.outer(shrinkages, posteriors).reshape(-1, 1) * (basis.T @ targets) / row_count


def solve_ridge(x: np.ndarray, targets: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Minimise the squared error plus `sum(coefficients**2 / variances)`, in the dual form if `x` is wide.

    Args:
        x: Centred columns, shape (rows, columns).
        targets: Centred targets, shape (rows, outputs).
        variances: The non-negative prior variance of each column's coefficient, relative to the noise variance.

    Returns:
        Shape (columns, outputs).
    """
    sds = np.sqrt(variances)
    scaled, is_wide = x * sds, x.shape[1] > len(x)
    gram = (scaled @ scaled.T if is_wide else scaled.T @ scaled) + np.eye(min(x.shape))
    solution = linalg.cho_solve(linalg.cho_factor(gram), targets if is_wide else scaled.T @ targets)
    return sds[:, None] * (scaled.T @ solution if is_wide else solution)


def fit_forest(z: np.ndarray, targets: np.ndarray, tree_count: int, seed: int) -> TreeEnsemble:
    """Fit Breiman's random forest to `targets` (lesions, outputs), from scikit-learn's regression trees.

    On class indicators the squared error equals the Gini impurity, so the result is statistically equivalent to
    `RandomForestClassifier`, which on a few hundred lesions spends most of its time constructing and validating trees.
    """
    z, rng, trees = np.asfortranarray(z, np.float32), np.random.RandomState(seed), []
    for _ in range(tree_count):
        tree = DecisionTreeRegressor(max_features="sqrt", min_samples_leaf=MIN_LEAF_SIZE, random_state=rng)
        sample_counts = np.bincount(rng.randint(len(z), size=len(z)), minlength=len(z)).astype(float)
        trees.append(tree.fit(z, targets, sample_counts, check_input=False).tree_)
    return export_trees(trees, [tree.value[:, :, 0] / tree_count for tree in trees])


def _compute_score_statistics(x: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the squared z statistic of each standardised column against centred `targets`, averaged over outputs."""
    return np.sum((x.T @ targets) ** 2, axis=1) / (np.sum(targets**2) + _EPSILON)
