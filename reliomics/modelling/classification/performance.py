"""The performance of a classifier on unseen lesions, and the verdict that follows from it."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from reliomics.modelling.classification.diagnostics import (
    MIN_DIAGNOSTIC_CLASS_SIZE,
    ClassDiagnostics,
    PatientBootstrap,
    assess_calibration,
    compute_accuracy,
)
from reliomics.modelling.classification.evaluation import ClassificationFolds, ClassifierPredictions
from reliomics.modelling.subgroups import Subgroup
from reliomics.modelling.verdict import SHUFFLED, VOLUME_ALONE, BaselineComparison, flatten_estimate
from reliomics.predictors.classifier import ClassifierEvaluation
from reliomics.stats.auroc import compute_class_aurocs, list_scored_classes
from reliomics.stats.bootstrap import (
    RESAMPLE_COUNT,
    PairedBootstrap,
    build_proportion_estimate,
    count_effective_patients,
    draw_bootstrap_weights,
    prepend_original_sample,
)
from reliomics.stats.cross_validated import REFIT_INFLATION, CrossValidatedBootstrap, extend_to_chance
from reliomics.stats.decision_curve import DecisionCurve
from reliomics.stats.estimate import Estimate

MODEL = "the model"
WINNER = "the comparison's winner"
NO_REJECTION = "without ICC rejection"
CLINICAL = "clinical covariates"
CLINICAL_AND_VOLUME = "clinical covariates and volume"
COMPARATORS = {
    VOLUME_ALONE: "volume",
    CLINICAL: "clinical",
    CLINICAL_AND_VOLUME: "clinical_and_volume",
    SHUFFLED: "shuffled",
    NO_REJECTION: "no_rejection",
    WINNER: "winner",
}
"""The key of each comparator in metrics.json."""
COMPARATOR_NAMES = {key: name for name, key in COMPARATORS.items()}
PATIENTS_PER_FEATURE = 10
"""The lower end of the 10 to 15 that the review on signature development recommends."""


@dataclass(frozen=True)
class AurocBootstrap(CrossValidatedBootstrap):
    """AUROCs with Wilson intervals, which do not collapse near 1.

    Attributes:
        class_size: The effective number of patients in the smallest class.
        class_count: Number of classes.
        inflation: Multiplies the standard errors.
    """

    class_size: float = 1
    class_count: int = 2
    inflation: float = 1

    def get_estimate(self, model: str) -> Estimate:
        """Return the AUROC of `model` with its 95% interval."""
        values = np.append(self.observed[model], self.by_round[model])
        estimate = build_proportion_estimate(values, self.class_size, self.inflation)
        estimate = estimate.model_copy(update={"low": max(estimate.low - self._compute_optimism(model), 0)})
        return estimate if model in self.unfitted else extend_to_chance(estimate)

    def compute_gain(self, model: str, comparator: str) -> Estimate:
        """Compute the paired difference, `model` minus `comparator`, with its 95% interval."""
        if model in self.unfitted:
            gain, inflation = PairedBootstrap.compute_gain(self, model, comparator), self.inflation
        else:
            gain, inflation = super().compute_gain(model, comparator), 1
        low, high = (gain.value + inflation * (limit - gain.value) for limit in (gain.low, gain.high))
        return Estimate(value=gain.value, low=low, high=high + self._compute_optimism(comparator))

    def _compute_optimism(self, model: str) -> float:
        """Return the part of the bias of volume's AUROC that a symmetric interval does not allow for.

        Volume's direction is chosen on the test lesions, for each class. Without an effect, that adds the mean of a
        half-normal error. Averaging classes divides the standard error by sqrt(class_count - 1), but not the bias.
        """
        resampled = self.resampled[model][np.isfinite(self.resampled[model])]
        if model != VOLUME_ALONE or not len(resampled):
            return 0
        return float(np.sqrt(2 / np.pi) * (np.sqrt(self.class_count - 1) - 1) * resampled.std())


@dataclass(frozen=True)
class SubgroupAuroc:
    """The AUROC in the `n` lesions whose `variable` is at `level`."""

    variable: str
    level: str
    n: int
    auroc: Estimate


@dataclass(frozen=True)
class ClassifierPerformance:
    """A classifier and its comparators: in cross-validation, on a hold-out set, or in another cohort."""

    predictions: dict[str, ClassifierPredictions]
    """Of `MODEL` and its comparators, on the same test rows."""
    permuted_aurocs: np.ndarray
    """The AUROC with each permutation of the labels."""
    seed: int
    kind: Literal["cross-validation", "held-out", "external"] = "cross-validation"
    population: str = ""
    """The hold-out condition, or the name of the external cohort."""
    subgroups: Sequence[Subgroup] = ()
    """Masks over the whole cohort."""

    @property
    def folds(self) -> ClassificationFolds:
        """The folds of the predictions."""
        return self.predictions[MODEL].folds

    @property
    def is_cross_validated(self) -> bool:
        """Whether the test lesions of one fold trained the models of the others."""
        return self.kind == "cross-validation"

    @property
    def patient_count(self) -> int:
        """Number of patients with a test lesion."""
        return self.folds.cohort.count_patients(self.folds.rows)

    @cached_property
    def _bootstrap(self) -> PatientBootstrap:
        patient_codes, rng = self.folds.cohort.patient_codes[self.folds.rows], np.random.default_rng(self.seed)
        weights = prepend_original_sample(draw_bootstrap_weights(patient_codes, RESAMPLE_COUNT, rng))
        return PatientBootstrap(patient_codes, weights, REFIT_INFLATION if self.is_cross_validated else 1)

    @cached_property
    def baseline_comparison(self) -> BaselineComparison:
        """A paired cluster bootstrap of the AUROCs."""
        bootstrap = self._bootstrap_aurocs(list(self.predictions), np.ones(len(self.folds.rows), bool))
        return BaselineComparison(bootstrap, MODEL, COMPARATORS, self.permuted_aurocs)

    def _bootstrap_aurocs(self, names: Sequence[str], mask: np.ndarray) -> AurocBootstrap:
        bootstrap, class_count = self._bootstrap, len(self.folds.cohort.class_names)
        aurocs = {name: self.predictions[name].compute_round_aurocs(bootstrap.weights * mask) for name in names}
        class_masks = [mask & (self.folds.codes == code) for code in range(class_count)]
        class_size = min(count_effective_patients(bootstrap.patient_codes, class_mask) for class_mask in class_masks)
        return AurocBootstrap(
            observed={name: float(values[:, 0].mean()) for name, values in aurocs.items()},
            resampled={name: values[:, 1:].mean(axis=0) for name, values in aurocs.items()},
            by_round={name: values[:, 1:] for name, values in aurocs.items()},
            unfitted=() if self.is_cross_validated else names,
            class_size=class_size,
            class_count=class_count,
            inflation=bootstrap.compute_inflation(class_size),
        )

    def _count_smallest_class(self, mask: np.ndarray) -> int:
        return int(np.bincount(self.folds.codes[mask], minlength=len(self.folds.cohort.class_names)).min())

    @cached_property
    def subgroup_aurocs(self) -> list[SubgroupAuroc]:
        """The AUROC in each subgroup that has `MIN_DIAGNOSTIC_CLASS_SIZE` lesions of every class."""
        results = []
        for variable, level, cohort_mask in self.subgroups:
            mask = cohort_mask[self.folds.rows]
            if self._count_smallest_class(mask) >= MIN_DIAGNOSTIC_CLASS_SIZE and not mask.all():
                bootstrap = self._bootstrap_aurocs([MODEL], mask)
                if np.isfinite(bootstrap.observed[MODEL]):
                    results.append(SubgroupAuroc(variable, level, int(mask.sum()), bootstrap.get_estimate(MODEL)))
        return results

    @cached_property
    def diagnostics(self) -> list[ClassDiagnostics]:
        """Those of the positive class if there are two classes, and otherwise of each class against the rest."""
        predictions, names = self.predictions[MODEL], self.folds.cohort.class_names
        results = []
        for code in list_scored_classes(len(names)):
            is_case, probabilities = self.folds.codes == code, predictions.scores[..., code]
            accuracy = compute_accuracy(is_case, predictions.predicted_codes == code, self._bootstrap)
            calibration = assess_calibration(is_case, probabilities, self._bootstrap)
            decision_curve = DecisionCurve.from_risks(probabilities, 1.0 * is_case, 1.0 - is_case)
            results.append(ClassDiagnostics(names[code], accuracy, calibration, decision_curve))
        return results

    @property
    def threshold(self) -> float | None:
        """With two classes, the threshold on the positive class's probability, averaged over the folds."""
        thresholds = np.mean([summary.thresholds for summary in self.predictions[MODEL].models], axis=0)
        return float(thresholds[1]) if len(thresholds) == 2 else None

    @cached_property
    def confusion_matrix(self) -> np.ndarray:
        """Row-normalised, shape (true class, predicted class). NaN if no site has every class.

        Every row has the same mixture of sites, each weighted by the harmonic mean of its class sizes.
        """
        cohort, predicted_codes = self.folds.cohort, self.predictions[MODEL].predicted_codes
        counts = np.zeros((cohort.site_codes.max() + 1, len(cohort.class_names), len(cohort.class_names)))
        np.add.at(counts, (cohort.site_codes[self.folds.rows], self.folds.codes, predicted_codes), 1)
        counts = counts[counts.sum(axis=2).all(axis=1)]
        if not len(counts):
            return np.full(counts.shape[1:], np.nan)
        sizes = counts.sum(axis=2, keepdims=True)
        return np.average(counts / sizes, axis=0, weights=1 / (1 / sizes).sum(axis=(1, 2)))

    @cached_property
    def class_metrics(self) -> list[dict[str, Any]]:
        """For each class: its size, its one-against-rest AUROC with the model and with volume, and its recall."""
        folds, names = self.folds, self.folds.cohort.class_names
        model_aurocs, volume_aurocs = (
            np.broadcast_to(
                compute_class_aurocs(self.predictions[name].scores, folds.codes, folds.strata)[0], len(names)
            )
            if name in self.predictions
            else np.full(len(names), np.nan)
            for name in (MODEL, VOLUME_ALONE)
        )
        return [
            {
                "name": name,
                "n": int(np.count_nonzero(folds.codes == code)),
                "auroc": float(model_aurocs[code]),
                "auroc_volume": float(volume_aurocs[code]),
                "recall": float(self.confusion_matrix[code, code]),
            }
            for code, name in enumerate(names)
        ]

    @property
    def verdict(self) -> str:
        """The report's summary of the AUROC against volume, covariates and chance, and of poor calibration."""
        comparison, lesion_count = self.baseline_comparison, len(self.folds.rows)
        patients = f"{self.patient_count} patients" + (
            f" with {lesion_count} lesions" if lesion_count > self.patient_count else ""
        )
        setting = {
            "cross-validation": f"In cross-validation on {patients}",
            "held-out": f"On the {patients} held out by {re.split('[!<>=]', self.population)[0]},",
            "external": f"On {patients} of {self.population}",
        }[self.kind]
        sentences = [
            f"{comparison.format_headline()}. {setting} the AUROC was {comparison.estimate}"
            f"{comparison.format_volume_clause()}."
        ]
        if clinical_name := next((name for name in (CLINICAL_AND_VOLUME, CLINICAL) if name in self.predictions), None):
            gain = comparison.compute_gain(clinical_name)
            finding = "add" if gain.low > 0 else "are not shown to add"
            sentences.append(f"The radiomic features {finding} to {clinical_name}: a gain of {gain:+.3f}.")
        if comparison.beats_chance:
            sentences += comparison.texture_caveats
        elif comparison.estimate.low > 0.5:
            sentences.append(f"But permuted labels do as well too often (p = {comparison.permutation_p:.2f}).")
        return " ".join(sentences + self.calibration_caveats + comparison.power_caveats)

    @property
    def calibration_caveats(self) -> list[str]:
        """A sentence for each class whose probability is poorly calibrated."""
        return [
            f"The probability of {diagnostics.name} is poorly calibrated: {', and '.join(problems)}."
            for diagnostics in self.diagnostics
            if (problems := diagnostics.calibration.problems)
        ]

    def build_evaluation(self, cohort_name: str) -> ClassifierEvaluation:
        """Return the summary that a profile stores."""
        comparison = self.baseline_comparison
        return ClassifierEvaluation(
            cohort=cohort_name,
            kind=self.kind,
            n=len(self.folds.rows),
            auroc=comparison.estimate,
            auroc_volume=comparison.bootstrap.get_estimate(VOLUME_ALONE) if comparison.has_volume else None,
            gain_over_volume=comparison.compute_gain() if comparison.has_volume else None,
        )

    def to_metrics(self) -> dict[str, Any]:
        """Return the entries of metrics.json. An undefined metric is NaN."""
        cohort = self.folds.cohort
        metrics = {
            "kind": self.kind,
            "n": len(self.folds.rows),
            "patients": self.patient_count,
            **self.baseline_comparison.to_metrics("auroc"),
            "auroc_sd": self.predictions[MODEL].auroc_sd,
            "auroc_by_fold": self.predictions[MODEL].fold_aurocs.tolist(),
            "balanced_accuracy": float(np.mean([metrics["recall"] for metrics in self.class_metrics])),
            "threshold": self.threshold,
        }
        if len(cohort.class_names) == 2:
            (positive,) = self.diagnostics
            estimates = vars(positive.accuracy) | {
                "observed_to_expected": positive.calibration.observed_to_expected,
                "calibration_slope": positive.calibration.slope,
            }
            for key, estimate in estimates.items():
                metrics |= (
                    flatten_estimate(key, estimate) if estimate else dict.fromkeys([key, f"{key}_low", f"{key}_high"])
                )
            metrics["brier"] = positive.calibration.brier
        return metrics | {
            "classes": self.class_metrics,
            "diagnostics": list(map(asdict, self.diagnostics)),
            "subgroups": list(map(asdict, self.subgroup_aurocs)),
            "verdict": self.verdict,
            "target": cohort.target_column,
            "positive": cohort.class_names[1] if len(cohort.class_names) == 2 else None,
            "compared_within": cohort.site_column,
        }


def check_patients_per_feature(patient_count: int, feature_count: int) -> list[str]:
    """Return a warning if there are too few training patients for `feature_count`, which includes volume."""
    if patient_count >= PATIENTS_PER_FEATURE * feature_count:
        return []
    return [
        f"The model learns {feature_count} features from {patient_count} patients: "
        f"{patient_count / feature_count:.1f} for each, where a stable signature needs {PATIENTS_PER_FEATURE} to 15."
    ]
