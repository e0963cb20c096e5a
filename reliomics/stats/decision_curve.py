"""Decision curve analysis (Vickers and Elkin 2006), for binary and for censored outcomes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

THRESHOLDS = np.arange(1, 50) / 50


@dataclass(frozen=True)
class DecisionCurve:
    """The net benefit, in true positives per patient, at each threshold. Treating nobody has a net benefit of 0.

    Attributes:
        thresholds: The predicted risk from which a patient is treated.
        net_benefit: That of treating by the model.
        net_benefit_treat_all: That of treating everyone.
    """

    thresholds: list[float]
    net_benefit: list[float]
    net_benefit_treat_all: list[float]

    @classmethod
    def from_risks(
        cls, risks: np.ndarray, cases: np.ndarray, controls: np.ndarray, thresholds: np.ndarray = THRESHOLDS
    ) -> Self:
        """Compute the curve.

        Args:
            risks: The predicted probabilities, shape (patients,) or, for their mean curve, (rounds, patients).
            cases: Each patient's weight as a case: 0 or 1 without censoring. Shape (patients,).
            controls: Each patient's weight as a control.
            thresholds: Probabilities between 0 and 1, exclusive.
        """
        benefits = (cases - np.outer(thresholds / (1 - thresholds), controls)) / (cases.sum() + controls.sum())
        is_treated = np.mean(np.atleast_2d(risks)[:, None] >= thresholds[:, None], axis=0)
        return cls(thresholds.tolist(), (benefits * is_treated).sum(axis=1).tolist(), benefits.sum(axis=1).tolist())
