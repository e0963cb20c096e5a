"""Accuracy, calibration, thresholds and comparators, against outside references."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, precision_score, recall_score, roc_auc_score

from reliomics.modelling.classification.calibration import fit_calibration
from reliomics.modelling.classification.comparators import ComparatorInputs, fit_comparators
from reliomics.modelling.classification.diagnostics import PatientBootstrap, assess_calibration, compute_accuracy
from reliomics.stats.bootstrap import draw_bootstrap_weights, prepend_original_sample


def draw_bootstrap(patient_ids):
    weights = draw_bootstrap_weights(patient_ids, 1000, np.random.default_rng(0))
    return PatientBootstrap(patient_ids, prepend_original_sample(weights))


def generate_labels(lesion_count, seed=0):
    """Return true log odds, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    log_odds = 1.5 * rng.normal(size=lesion_count) - 0.7
    return log_odds, rng.random(lesion_count) < expit(log_odds)


def test_accuracy_equals_scikit_learn_with_scipys_wilson_intervals():
    log_odds, is_case = generate_labels(200)
    is_predicted = log_odds > -0.5
    accuracy = compute_accuracy(is_case, is_predicted[None], draw_bootstrap(np.arange(200)))
    for estimate, score, label, is_counted in (
        (accuracy.sensitivity, recall_score, True, is_case),
        (accuracy.specificity, recall_score, False, ~is_case),
        (accuracy.ppv, precision_score, True, is_predicted),
        (accuracy.npv, precision_score, False, ~is_predicted),
    ):
        assert estimate.value == pytest.approx(score(is_case, is_predicted, pos_label=label))
        interval = binomtest(round(estimate.value * is_counted.sum()), is_counted.sum()).proportion_ci(method="wilson")
        assert (estimate.low, estimate.high) == pytest.approx(interval, abs=0.01)


@pytest.mark.parametrize("threshold", [0, -np.inf], ids=["some missed", "none missed"])
def test_copies_of_a_patients_lesion_do_not_narrow_an_interval(threshold):
    log_odds, is_case = generate_labels(100)
    single, copied = (
        compute_accuracy(is_case[rows], log_odds[None, rows] > threshold, draw_bootstrap(rows)).sensitivity
        for rows in (np.arange(100), np.repeat(np.arange(100), 4))
    )
    assert copied.model_dump() == pytest.approx(single.model_dump())


def test_predictive_value_is_none_without_such_a_prediction():
    accuracy = compute_accuracy(np.arange(20) < 8, np.zeros((1, 20), bool), draw_bootstrap(np.arange(20)))
    assert accuracy.ppv is None and accuracy.sensitivity.high > 0.3


def test_calibration_measures_recover_a_known_distortion():
    log_odds, is_case = generate_labels(2000)
    bootstrap, distorted = draw_bootstrap(np.arange(2000)), expit(2 * log_odds + 2)
    good, poor = (assess_calibration(is_case, values[None], bootstrap) for values in (expit(log_odds), distorted))
    reference = LogisticRegression(C=1e9, tol=1e-8).fit(logit(distorted.clip(1e-4, 1 - 1e-4))[:, None], is_case)
    assert poor.slope.value == pytest.approx(reference.coef_[0, 0], abs=1e-4) and poor.slope.low < 0.5 < poor.slope.high
    assert poor.brier == pytest.approx(brier_score_loss(is_case, distorted))
    assert poor.observed_to_expected.value == pytest.approx(is_case.sum() / distorted.sum())
    predicted, observed = np.transpose(poor.curve)
    np.testing.assert_allclose(observed, expit((logit(predicted) - 2) / 2), atol=0.04)
    assert (len(good.problems), len(poor.problems)) == (0, 2)


def test_calibration_equals_platt_scaling_with_the_prevalence_as_threshold():
    log_odds, is_case = generate_labels(1000)
    scores = 0.1 * log_odds[:, None] + 3
    calibration = fit_calibration(scores, is_case.astype(int), 2)
    expected = LogisticRegression(C=1e9, tol=1e-9, solver="newton-cholesky").fit(scores, is_case).predict_proba(scores)
    np.testing.assert_allclose(calibration.compute_probabilities(scores), expected, atol=1e-3)
    assert calibration.thresholds[1] == pytest.approx(is_case.mean())


def test_calibration_never_reverses_the_order_of_the_scores():
    log_odds, is_case = generate_labels(200)
    probabilities = fit_calibration(-log_odds[:, None], is_case.astype(int), 2).compute_probabilities(
        -log_odds[:, None]
    )
    assert np.array_equal(np.argsort(probabilities[:, 1]), np.argsort(-log_odds)) and np.ptp(probabilities[:, 1]) < 0.03


def test_threshold_reaches_the_requested_sensitivity_in_new_lesions():
    (log_odds, is_case), (new_log_odds, is_new_case) = generate_labels(2000), generate_labels(5000, seed=1)
    calibration = fit_calibration(log_odds[:, None], is_case.astype(int), 2, min_sensitivity=0.9)
    predicted_codes = calibration.predict_codes(calibration.compute_probabilities(new_log_odds[:, None]))
    assert predicted_codes[is_new_case].mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("compute_log_odds", [np.negative, lambda x: 2 * x**2 - 2, lambda x: 3 - 4 * np.abs(x)])
def test_volume_comparator_follows_the_shape_of_the_effect(compute_log_odds):
    rng = np.random.default_rng(0)
    log_volumes = rng.normal(size=200)
    log_odds, inputs = compute_log_odds(log_volumes), ComparatorInputs({}, np.exp(9 + log_volumes))
    codes = (rng.random(200) < expit(log_odds)).astype(int)
    scores = inputs.predict_scores(fit_comparators("volume", inputs, codes, 2, np.zeros(200, int)))
    assert roc_auc_score(codes, scores[:, 1]) == pytest.approx(roc_auc_score(codes, log_odds), abs=0.02)
