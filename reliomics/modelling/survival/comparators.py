"""The fitting of the Cox models of volume and of clinical covariates with which a signature is compared."""

from collections.abc import Mapping

import numpy as np

from reliomics.modelling.comparators import fit_comparator, list_comparator_keys
from reliomics.predictors.comparators import Comparator, ComparatorKey
from reliomics.stats import cox
from reliomics.stats.survival import SurvivalOutcome

_EVENTS_PER_DEGREE_OF_FREEDOM = 10
_PENALTY = 0.01
"""Per standardised column. It only keeps the coefficient of a category without events finite."""


def fit_comparators(
    covariates: Mapping[str, np.ndarray], volumes_mm3: np.ndarray, outcome: SurvivalOutcome
) -> dict[ComparatorKey, Comparator]:
    """Fit each comparator that the data allow.

    Args:
        covariates: Standardised columns by label, each of shape (patients,). There may be none.
        volumes_mm3: Shape (patients,). NaN in a study without volumes.
        outcome: The patients' follow-up.
    """

    def fit_cox(z: np.ndarray) -> tuple[np.ndarray, float]:
        coefficients = cox.fit_coefficients(z, outcome, _PENALTY)
        return coefficients, cox.compute_log_likelihood(z @ coefficients, outcome)

    return {
        key: fit_comparator(
            key,
            covariates,
            volumes_mm3,
            fit_cox,
            max_degrees_of_freedom=outcome.event_count // _EVENTS_PER_DEGREE_OF_FREEDOM,
            sample_size=max(outcome.event_count, 1),
        )
        for key in list_comparator_keys(covariates, volumes_mm3)
    }


def select_volume_scores(fitted_scores: np.ndarray, volumes_mm3: np.ndarray, outcome: SurvivalOutcome) -> np.ndarray:
    """Return whichever has the highest C-index: a volume comparator's `fitted_scores`, or log volume with either sign.

    A signature then gets no credit for a direction or a shape that the comparator learnt wrongly.
    """
    candidates = np.array([fitted_scores, np.log(volumes_mm3), -np.log(volumes_mm3)])
    return candidates[np.argmax(outcome.compute_c_index(candidates))]
