"""A classifier's prediction for one lesion, with its spread over the sampled outlines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from reliomics.predictors.classifier import Classifier
from reliomics.predictors.risk import build_covariate_table, find_range_violations

PREDICTION_COLUMNS = (
    "target",
    "predicted_class",
    "class_agreement",
    "probability",
    "probability_class",
    "probability_outline_sd",
    "probability_p05",
    "probability_p95",
    "probability_threshold",
)
"""The columns of `ClassPrediction.to_row`, besides score_NAME for each class."""
_SPREAD_PERCENTILES = (5, 95)


@dataclass(frozen=True)
class ClassProbability:
    """The predicted probability of one class.

    Attributes:
        name: The name of the class.
        value: The probability with the given outline, from 0 to 1.
        outline_sd: Its SD over the sampled outlines.
        p05: Its 5th percentile over the sampled outlines.
        p95: Its 95th percentile.
    """

    name: str
    value: float
    outline_sd: float
    p05: float
    p95: float


@dataclass(frozen=True)
class ClassPrediction:
    """The prediction for one lesion. Its spread is that over outlines, and excludes the error of the model itself.

    Attributes:
        target: The name of the predicted column.
        classes: The probability of each class.
        predicted_class: The class with the given outline.
        agreement: The fraction of sampled outlines with the same predicted class.
        threshold: With two classes, the probability of the second above which it is predicted. Otherwise None.
        notes: Warnings about the prediction.
    """

    target: str
    classes: tuple[ClassProbability, ...]
    predicted_class: str
    agreement: float
    threshold: float | None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_probabilities(cls, classifier: Classifier, probabilities: np.ndarray, notes: tuple[str, ...] = ()) -> Self:
        """Summarise `probabilities` (outlines, classes). Row 0 is the given outline, and the others are sampled."""
        names, codes = classifier.class_names, classifier.calibration.predict_codes(probabilities)
        draws = probabilities[1:] if len(probabilities) > 2 else probabilities  # One draw has no SD of its own.
        spread = np.full((3, len(names)), np.nan)
        if len(draws) > 1:
            spread = np.vstack([draws.std(axis=0, ddof=1), np.percentile(draws, _SPREAD_PERCENTILES, axis=0)])
        return cls(
            target=classifier.labelling.column,
            classes=tuple(map(ClassProbability, names, probabilities[0].tolist(), *spread.tolist())),
            predicted_class=names[codes[0]],
            agreement=float(np.mean(codes[1:] == codes[0])) if len(codes) > 1 else np.nan,
            threshold=float(classifier.calibration.thresholds[1]) if len(names) == 2 else None,
            notes=notes,
        )

    @property
    def probability(self) -> ClassProbability:
        """That of the positive class if there are two classes, and otherwise that of the predicted class."""
        if len(self.classes) == 2:
            return self.classes[1]
        return next(entry for entry in self.classes if entry.name == self.predicted_class)

    def to_row(self) -> dict[str, object]:
        """Return the columns that report.csv and the predictions.csv of `validate` share."""
        probability = self.probability
        cells = (
            *(self.target, self.predicted_class, self.agreement, probability.value, probability.name),
            *(probability.outline_sd, probability.p05, probability.p95, self.threshold),
        )
        row: dict[str, object] = dict(zip(PREDICTION_COLUMNS, cells, strict=True))
        return row | {f"score_{entry.name}": entry.value for entry in self.classes}


def find_classifier_violations(
    classifier: Classifier, features: pd.DataFrame, volumes_mm3: np.ndarray, covariates: Mapping[str, Any] | None = None
) -> list[str]:
    """List the reasons why `classifier` does not apply to a lesion. The arguments are those of `predict_class`."""
    reasons = find_range_violations(classifier, features, volumes_mm3, covariates)
    if classifier.flag_outlying_features(features.iloc[:1], np.asarray(volumes_mm3[:1], float))[0]:
        reasons.append("the classifier's main features are undefined or far outside the training range")
    return reasons


def predict_class(
    classifier: Classifier, features: pd.DataFrame, volumes_mm3: np.ndarray, covariates: Mapping[str, Any] | None = None
) -> ClassPrediction:
    """Classify one lesion. Call `find_classifier_violations` first, since an undefined input is imputed here.

    Args:
        classifier: The model.
        features: Shape (outlines, features). Row 0 is the given outline, and the others are sampled.
        volumes_mm3: The 3D volume of each outline, shape (outlines,).
        covariates: The patient's clinical values and site, by case-insensitive name.
    """
    table, notes = build_covariate_table(classifier, covariates, len(features)), []
    column, sites = classifier.strata_column, classifier.stratum_names
    if sites and (column not in table or table[column][0] not in sites):
        notes.append(
            f"The classifier centres features by {column} ({', '.join(sites)}). This lesion has none of those "
            f"(--covariate {column}=VALUE), so a difference between scanners may shift its probability."
        )
    probabilities = classifier.predict_scores(features, np.asarray(volumes_mm3, float), table)
    return ClassPrediction.from_probabilities(classifier, probabilities, tuple(notes))
