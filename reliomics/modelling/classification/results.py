"""The result of `reliomics classify`, and its tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reliomics.modelling.classification.cohort import LabelledCohort
from reliomics.modelling.classification.comparison import ClassifierComparison
from reliomics.modelling.classification.config import ClassificationConfig
from reliomics.modelling.classification.estimator import ClassifierPipelineConfig
from reliomics.modelling.classification.evaluation import ClassifierPredictions
from reliomics.modelling.classification.performance import MODEL, ClassifierPerformance
from reliomics.modelling.conditions import redact_values
from reliomics.modelling.dataset import FeatureDataset
from reliomics.predictors.classifier import ClassifierEvaluation


@dataclass(frozen=True)
class ClassificationResult:
    """Everything that `reliomics classify` reports."""

    cohort: LabelledCohort
    dataset: FeatureDataset
    """The features of the cohort's rows."""
    config: ClassificationConfig
    pipeline: ClassifierPipelineConfig
    cross_validation: ClassifierPerformance
    held_out: ClassifierPerformance | None
    held_out_sites: tuple[ClassifierEvaluation, ...]
    """Leave-one-site-out results."""
    by_threshold: dict[float, tuple[ClassifierPredictions, ClassifierPredictions]]
    """By ICC threshold: predictions from the features that meet it, and from a random subset of the same size."""
    comparison: ClassifierComparison | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def performance(self) -> ClassifierPerformance:
        """The primary result: on the held-out lesions if there are any, otherwise in cross-validation."""
        return self.held_out or self.cross_validation

    @property
    def verdict(self) -> str:
        """The verdict of the primary result."""
        return self.performance.verdict

    def tabulate_predictions(self) -> pd.DataFrame:
        """Return predictions.csv: a row per lesion, with its out-of-fold probabilities averaged over rounds."""
        tables, class_names = [], np.array(self.cohort.class_names)
        for performance in filter(None, (self.cross_validation, self.held_out)):
            folds, predictions = performance.folds, performance.predictions[MODEL]
            probabilities, codes = predictions.scores.mean(axis=0), predictions.threshold_ratios.mean(axis=0).argmax(1)
            columns = {"set": performance.kind, "label": class_names[folds.codes], "predicted": class_names[codes]}
            columns |= {f"score_{name}": probabilities[:, code] for code, name in enumerate(class_names)}
            columns["probability"] = probabilities[np.arange(len(codes)), 1 if len(class_names) == 2 else codes]
            tables.append(self.cohort.table.iloc[folds.rows][["lesion_id", "patient_id"]].assign(**columns))
        return pd.concat(tables, ignore_index=True)

    def tabulate_threshold_sweep(self) -> list[dict[str, float]]:
        """Return a row per ICC threshold, with the AUROC of the retained features and of a random subset."""
        return [
            {
                "min_icc": threshold,
                "features": reliable.mean_retained_count,
                "auroc": reliable.auroc,
                "auroc_sd": reliable.auroc_sd,
                "auroc_random": control.auroc,
                "auroc_random_sd": control.auroc_sd,
            }
            for threshold, (reliable, control) in self.by_threshold.items()
        ]

    def to_metrics(self) -> dict[str, Any]:
        """Return the content of metrics.json."""
        selection_counts = self.cross_validation.predictions[MODEL].selection_counts.most_common()
        return self.performance.to_metrics() | {
            "plan": self.config.model_dump()
            | {
                "features": self.pipeline.feature_count,
                "where": redact_values(self.config.where),
                "hold_out": self.held_out and self.held_out.population,
            },
            "cross_validation": self.cross_validation.to_metrics() if self.held_out else None,
            "leave_one_site_out": [evaluation.model_dump() for evaluation in self.held_out_sites],
            "by_icc_threshold": self.tabulate_threshold_sweep(),
            "comparison": self.comparison and self.comparison.to_metrics(),
            "selected_in_folds": {self.dataset.feature_names[index]: count for index, count in selection_counts},
            "notes": self.notes,
            "warnings": self.warnings,
        }
