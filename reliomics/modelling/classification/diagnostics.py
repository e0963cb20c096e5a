"""Accuracy at the threshold, calibration and net benefit of out-of-sample probabilities, for one class.

The field names of the dataclasses are keys of metrics.json.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from reliomics.stats.bootstrap import build_proportion_estimate, compute_student_inflation, count_effective_patients
from reliomics.stats.calibration import assign_quantile_bins, fit_calibration_curve
from reliomics.stats.decision_curve import DecisionCurve
from reliomics.stats.estimate import Z95, Estimate

MIN_DIAGNOSTIC_CLASS_SIZE = 5
"""The minimum number of lesions per class for a calibration curve or slope, and for the AUROC of a subgroup."""
_MAX_CALIBRATION_ERROR = 0.05
"""A smaller integrated calibration index is not called poor, however significant it is."""
_MIN_PROBABILITY = 1e-4
_MIN_LOG_ODDS_SD = 0.1
"""Probabilities that vary less have no meaningful calibration slope."""


@dataclass(frozen=True)
class DiagnosticAccuracy:
    """The accuracy of the predicted class. A predictive value is None if no lesion got that prediction."""

    sensitivity: Estimate | None
    specificity: Estimate | None
    ppv: Estimate | None
    npv: Estimate | None


@dataclass(frozen=True)
class ProbabilityCalibration:
    """Predicted and observed frequencies of one class.

    Attributes:
        predicted: The mean probability.
        observed: The prevalence.
        observed_to_expected: Their ratio; ideally 1.
        slope: The slope of a logistic regression on the predicted log odds; ideally 1. None if it is undefined.
        bins: (predicted, observed) in quantile bins of the probabilities.
        curve: (predicted, observed) along the smooth calibration curve. Empty if the data are too few.
        integrated_calibration_index: The mean absolute difference between that curve and the probabilities.
        brier: The Brier score.
        brier_without_model: The Brier score of predicting the prevalence.
    """

    predicted: float
    observed: Estimate
    observed_to_expected: Estimate
    slope: Estimate | None
    bins: list[tuple[float, Estimate]]
    curve: list[tuple[float, float]]
    integrated_calibration_index: float | None
    brier: float
    brier_without_model: float

    @property
    def problems(self) -> list[str]:
        """A clause for each measure whose interval excludes 1, unless the calibration error is small."""
        measures = {"the observed-to-expected ratio": self.observed_to_expected, "the calibration slope": self.slope}
        error = self.integrated_calibration_index or abs(self.observed.value - self.predicted)
        return [
            f"{name} is {estimate:.2f}"
            for name, estimate in measures.items()
            if error > _MAX_CALIBRATION_ERROR and estimate and not estimate.low <= 1 <= estimate.high
        ]


@dataclass(frozen=True)
class ClassDiagnostics:
    """The diagnostics of the class `name` against all others."""

    name: str
    accuracy: DiagnosticAccuracy
    calibration: ProbabilityCalibration
    decision_curve: DecisionCurve


@dataclass(frozen=True)
class PatientBootstrap:
    """Resamples of the patients of the test lesions.

    Attributes:
        patient_codes: The patient of each lesion, shape (lesions,).
        weights: Bootstrap weights after `prepend_original_sample`, shape (resamples, lesions).
        min_inflation: The least factor by which standard errors are multiplied; above 1 in cross-validation.
    """

    patient_codes: np.ndarray
    weights: np.ndarray
    min_inflation: float = 1.0

    def compute_inflation(self, patient_count: float) -> float:
        """Return the factor for a standard error that was estimated from `patient_count` patients."""
        return max(self.min_inflation, compute_student_inflation(patient_count))

    def estimate_proportion(self, is_success: np.ndarray, is_counted: np.ndarray) -> Estimate:
        """Estimate the fraction of `is_success` among `is_counted`, pooled over the rounds that either may have.

        The interval is Wilson's, with a sample size that allows for clustering by patient.
        """
        is_success, is_counted = np.broadcast_arrays(np.atleast_2d(is_success), is_counted)
        successes, totals = self.weights @ (is_success & is_counted).T, self.weights @ is_counted.T
        # The resamples of single rounds do not assume that the errors of different rounds cancel.
        resampled = successes[1:] / np.where(totals[1:] > 0, totals[1:], np.nan)
        values = np.append(successes[0].sum() / totals[0].sum(), resampled)
        patient_count = count_effective_patients(self.patient_codes, is_counted)
        return build_proportion_estimate(values, patient_count, self.compute_inflation(patient_count))


def compute_accuracy(is_case: np.ndarray, is_predicted: np.ndarray, bootstrap: PatientBootstrap) -> DiagnosticAccuracy:
    """Compute the four proportions with their intervals.

    Args:
        is_case: Whether each lesion is of the class, shape (lesions,).
        is_predicted: Whether the class is predicted, shape (rounds, lesions). Rounds are pooled.
        bootstrap: Resamples of these lesions.
    """

    def estimate_proportion(is_correct: np.ndarray, is_counted: np.ndarray) -> Estimate | None:
        return bootstrap.estimate_proportion(is_correct, is_counted) if is_counted.any() else None

    return DiagnosticAccuracy(
        sensitivity=estimate_proportion(is_predicted, is_case),
        specificity=estimate_proportion(~is_predicted, ~is_case),
        ppv=estimate_proportion(is_case, is_predicted),
        npv=estimate_proportion(~is_case, ~is_predicted),
    )


def assess_calibration(
    is_case: np.ndarray, round_probabilities: np.ndarray, bootstrap: PatientBootstrap
) -> ProbabilityCalibration:
    """Assess `round_probabilities` (rounds, lesions). The other arguments are those of `compute_accuracy`."""
    probabilities = round_probabilities.mean(axis=0)
    bin_indices = assign_quantile_bins(probabilities)
    bin_masks = [bin_indices == index for index in np.unique(bin_indices)]
    curve, calibration_index, slope = [], None, None
    if min(is_case.sum(), (~is_case).sum(), len(np.unique(probabilities))) >= MIN_DIAGNOSTIC_CLASS_SIZE:
        points, calibration_index = fit_calibration_curve(probabilities, is_case)
        curve = list(map(tuple, points.tolist()))
        slope = estimate_calibration_slope(is_case, round_probabilities, bootstrap)

    observed = replace(bootstrap, min_inflation=1).estimate_proportion(is_case, np.ones_like(is_case))
    expected = max(float(probabilities.mean()), _MIN_PROBABILITY)
    return ProbabilityCalibration(
        predicted=expected,
        observed=observed,
        observed_to_expected=Estimate(**{key: value / expected for key, value in observed.model_dump().items()}),
        slope=slope,
        bins=[(float(probabilities[mask].mean()), bootstrap.estimate_proportion(is_case, mask)) for mask in bin_masks],
        curve=curve,
        integrated_calibration_index=calibration_index,
        brier=float(np.mean((round_probabilities - is_case) ** 2)),
        brier_without_model=observed.value * (1 - observed.value),
    )


def estimate_calibration_slope(
    is_case: np.ndarray, round_probabilities: np.ndarray, bootstrap: PatientBootstrap
) -> Estimate | None:
    """Fit the slope on all rounds together, with the larger of the Wald and the cluster-robust standard error.

    The arguments are those of `assess_calibration`. The result is None if the probabilities are nearly constant.
    """
    log_odds = logit(round_probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    if log_odds.std() < _MIN_LOG_ODDS_SD:
        return None
    model = LogisticRegression(C=1e4, solver="newton-cholesky", tol=1e-8)
    model.fit(log_odds.reshape(-1, 1), np.tile(is_case, len(log_odds)))
    slope = float(model.coef_[0, 0])
    fitted = expit(model.intercept_[0] + slope * log_odds)
    variances = fitted * (1 - fitted) + 1e-12
    deviations = log_odds - np.average(log_odds, weights=variances)
    information = np.sum(variances * deviations**2) / len(log_odds)
    influence = np.mean((is_case - fitted) * deviations, axis=0) / information
    patient_count = min(count_effective_patients(bootstrap.patient_codes, mask) for mask in (is_case, ~is_case))
    standard_error = max(information**-0.5, np.std(bootstrap.weights[1:] @ influence))
    half_width = Z95 * bootstrap.compute_inflation(patient_count) * standard_error
    return Estimate(value=slope, low=slope - half_width, high=slope + half_width)
