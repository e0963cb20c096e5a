"""The classifiers as plain data, against scikit-learn."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from reliomics.modelling.classification.ensemble import MIN_LEAF_SIZE, average_single_feature_models, solve_ridge
from reliomics.modelling.classification.feature_groups import FeatureGroups
from reliomics.modelling.classification.learners import CLASSIFIERS, TrainingSet, fit_class_models
from reliomics.predictors.class_models import expand_binary_scores, sum_class_models
from tests.support.labelled_studies import generate_problem


def fit_models(name, z, codes, class_count=2, weights=None, feature_names=None):
    weights = np.ones(z.shape[1]) if weights is None else weights
    groups = FeatureGroups.from_names(feature_names or [f"feature{index}" for index in range(len(weights))])
    return fit_class_models(name, TrainingSet(z, codes, class_count, weights, groups, 0))


def fit_and_score(name, z, codes, test_z, class_count=2, weights=None):
    return sum_class_models(fit_models(name, z, codes, class_count, weights), test_z)


@pytest.mark.parametrize("class_count", [2, 3])
def test_forest_matches_scikit_learn_within_seed_variation(class_count):
    (z, codes), (test_z, _) = generate_problem(class_count), generate_problem(class_count, seed=1)
    first, second = (
        RandomForestClassifier(min_samples_leaf=MIN_LEAF_SIZE, random_state=seed).fit(z, codes).predict_proba(test_z)
        for seed in (0, 1)
    )
    actual = fit_and_score("forest", z, codes, test_z, class_count)
    assert np.abs(actual - first[:, -actual.shape[1] :]).mean() < 1.2 * np.abs(second - first).mean()


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("svm", OneVsRestClassifier(SVC(class_weight="balanced"))),
        ("glm", RidgeClassifier(alpha=1e-3, class_weight="balanced")),
        ("lda", LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)),
        ("logistic", LogisticRegression(solver="newton-cholesky")),
        ("naive-bayes", GaussianNB()),
        ("knn", KNeighborsClassifier(14)),
    ],
)
def test_exported_scores_equal_those_of_scikit_learn(name, reference, class_count):
    (z, codes), (test_z, _) = generate_problem(class_count), generate_problem(class_count, seed=1)
    actual = fit_and_score(name, z, codes, test_z, class_count)
    reference.fit(z, codes)
    if name == "naive-bayes":
        actual = softmax(expand_binary_scores(actual) + np.log(reference.class_prior_), axis=1)
    expected = getattr(reference, "decision_function" if hasattr(reference, "decision_function") else "predict_proba")
    np.testing.assert_allclose(actual, expected(test_z).reshape(len(test_z), -1)[:, -actual.shape[1] :], atol=1e-6)


@pytest.mark.parametrize("column_count", [5, 80])
def test_ridge_equals_scikit_learn_in_the_primal_and_the_dual(column_count):
    rng = np.random.default_rng(0)
    x, targets, variances = rng.normal(size=(30, column_count)), rng.normal(size=(30, 2)), rng.random(column_count)
    expected = Ridge(alpha=1, fit_intercept=False).fit(x * np.sqrt(variances), targets).coef_ * np.sqrt(variances)
    np.testing.assert_allclose(solve_ridge(x, targets, variances), expected.T, atol=1e-9)


def test_ensemble_prefers_the_reliable_one_of_two_equal_features():
    z, codes = generate_problem(2)
    z[:, 7], weights = z[:, 3], np.where(np.arange(10) == 7, 0.25, 1)
    linear_model = fit_models("ensemble", z, codes, weights=weights)[0]
    assert linear_model.coefficients[3, 0] == pytest.approx(4 * linear_model.coefficients[7, 0])


def test_ensemble_prefers_the_rarer_kind_of_two_equal_features():
    z, codes = generate_problem(2)
    z[:, 7], names = z[:, 3], [f"{index}_{'shape' if index == 3 else 'GLCM'}_{index}" for index in range(10)]
    linear_model = fit_models("ensemble", z, codes, feature_names=names)[0]
    assert linear_model.coefficients[3, 0] == pytest.approx(9 * linear_model.coefficients[7, 0])


def test_single_feature_average_equals_the_posterior_mean_from_gaussian_likelihoods():
    rng, prior_variances = np.random.default_rng(0), np.array([0.03, 0.01])
    basis, priors = np.linalg.qr(rng.normal(size=(40, 6)))[0] * np.sqrt(40), np.array([1.0, 2, 3])
    targets = 0.4 * basis[:, 0] + 0.3 * basis[:, 4] + rng.normal(size=40)
    targets /= np.sqrt(np.mean(targets**2))
    means, log_likelihoods = [], []
    for index in range(3):
        x = basis[:, [index, 3 + index]]
        covariance = np.eye(40) + x * prior_variances @ x.T
        log_likelihoods.append(multivariate_normal(cov=covariance).logpdf(targets))
        means.append(prior_variances * (x.T @ np.linalg.solve(covariance, targets)))
    expected = np.transpose(means) * softmax(np.log(priors) + log_likelihoods)
    np.testing.assert_allclose(average_single_feature_models(basis, targets[:, None], priors)[:, 0], expected.ravel())


@pytest.mark.parametrize(("effect", "fixed_count"), [("linear", 1), ("linear", 0), ("quadratic", 1), ("quadratic", 0)])
def test_ensemble_finds_one_informative_column_among_a_thousand(effect, fixed_count):
    rng = np.random.default_rng(1)
    z = rng.normal(size=(1150, 1001))
    truth = z[:, 0] if effect == "linear" else z[:, 0] ** 2 - 1
    codes = (truth + 0.7 * rng.normal(size=len(z)) > 0).astype(int)
    scores = fit_and_score("ensemble", z[:150], codes[:150], z[150:], weights=np.ones(1001 - fixed_count))
    assert roc_auc_score(codes[150:], scores[:, 0]) > roc_auc_score(codes[150:], truth[150:]) - 0.1


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_scores_are_constant_when_a_class_is_absent_from_training(name):
    z, codes = generate_problem(2)
    np.testing.assert_array_equal(fit_and_score(name, z, 2 * codes, z, class_count=3), np.zeros((len(z), 3)))
