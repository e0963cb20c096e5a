"""The out-of-sample performance of a signature, as `train` and `validate` both report it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from reliomics.modelling.survival.diagnostics import RISK_SCORE_LABEL, SurvivalDiagnostics
from reliomics.modelling.survival.performance import SurvivalPerformance
from reliomics.modelling.verdict import (
    SHUFFLED,
    SIGNIFICANCE_LEVEL,
    VOLUME_ALONE,
    BaselineComparison,
    flatten_estimate,
)
from reliomics.predictors.endpoint import Endpoint
from reliomics.predictors.signature import EvaluationKind, SignatureEvaluation
from reliomics.stats.bootstrap import PairedBootstrap
from reliomics.stats.estimate import Estimate

SIGNATURE = "signature"
CLINICAL = "clinical covariates alone"
CLINICAL_AND_VOLUME = "clinical covariates and volume"
FEATURE_SEARCH = "model with radiomic features"
COMPARATORS = {
    VOLUME_ALONE: "volume",
    CLINICAL: "clinical",
    CLINICAL_AND_VOLUME: "clinical_and_volume",
    FEATURE_SEARCH: "search",
    SHUFFLED: "shuffled",
}
"""The key in metrics.json of each comparator, by display name."""
_MIN_REPORTED_GAIN = 0.0005
"""A smaller difference in C-index is printed as 0."""
_MAX_CALIBRATION_RATIO = 1.25
"""Calibration is poor if a ratio differs significantly from 1, and by more than this factor."""


@dataclass(frozen=True)
class SurvivalResults:
    """The performance of a signature in cross-validation or in an external cohort.

    Attributes:
        cohort: The name of the cohort in reports.
        kind: How the predictions were made out of sample.
        n: Number of patients with an outcome.
        events: Number of events.
        coding: Sentences on how the time and event columns were interpreted.
        notes: Sentences on how the patients were selected.
        warnings: Sentences on what limits the validity of the results.
        c_index: The C-index of `SIGNATURE` and of those `COMPARATORS` that apply.
        site_column: The column within whose groups patients are compared, if any.
        pooled_c_index: The C-index across those groups.
        by_site: The evaluation in each group with at least `MIN_EVENTS` events.
        outline_c_indices: The C-index with each sampled outline in place of the given one.
        permuted_c_indices: The C-index with each permutation of the outcomes.
        diagnostics: Group separation and the calibration slope.
        performance: Follow-up, time-dependent discrimination, calibration, net benefit and subgroups.
        proportional_hazards_p: The p-values of the proportional-hazards test, by term label.
        term_kinds: The values of `Term.kind` in the signature.
        endpoint: The definition of the outcome.
        is_high_risk: Each patient's out-of-sample risk group, shape (rounds, patients). A validation has one round.
        training_overlap_count: In an external cohort, the number of patients who were in the training set.
    """

    cohort: str
    kind: EvaluationKind
    n: int
    events: int
    coding: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    c_index: PairedBootstrap
    site_column: str | None
    pooled_c_index: float | None
    by_site: tuple[SignatureEvaluation, ...]
    outline_c_indices: np.ndarray
    permuted_c_indices: np.ndarray
    diagnostics: SurvivalDiagnostics
    performance: SurvivalPerformance
    proportional_hazards_p: dict[str, float]
    term_kinds: frozenset[str]
    endpoint: Endpoint
    is_high_risk: np.ndarray
    training_overlap_count: int = 0

    @property
    def evaluation(self) -> SignatureEvaluation:
        """The summary that a signature stores."""
        return build_evaluation(self.c_index, self.cohort, self.kind, self.n, self.events)

    @property
    def comparison(self) -> BaselineComparison:
        """The signature's C-index against its comparators and against chance."""
        return BaselineComparison(self.c_index, SIGNATURE, COMPARATORS, self.permuted_c_indices)

    @property
    def score_proportional_hazards_p(self) -> float:
        """The p-value of the proportional-hazards test of the risk score as a whole."""
        return self.proportional_hazards_p[RISK_SCORE_LABEL]

    @property
    def verdict(self) -> str:
        """The conclusion in a few sentences, for the report, the console and the model card."""
        c_index, comparison = self.c_index, self.comparison
        method = "cross-validation on" if self.kind == "cross-validation" else "validation on"
        sentences = [comparison.format_headline(is_volume=self.term_kinds == {"volume"}) + "."]
        if self.training_overlap_count:
            overlap = f"{self.training_overlap_count} of the {self.n} patients were in the training set"
            sentences.insert(0, f"Not an independent validation: {overlap}.")
        if self.term_kinds == {"volume"}:
            sentences.append("The final model uses tumour volume only.")
            if self.kind == "cross-validation" and comparison.compute_gain().value < -_MIN_REPORTED_GAIN:
                sentences.append(
                    "Its C-index is below that of volume alone only because some folds fitted the opposite direction "
                    "of effect, whereas volume alone is scored in the direction that suits all patients best."
                )
        qualifiers = self.endpoint.qualifier + (f" within {self.site_column}" if self.site_column else "")
        summary = (
            f"In {method} {self.cohort} ({self.n} patients, {self.events} events) the C-index{qualifiers} was "
            f"{c_index.get_estimate(SIGNATURE)}"
        )
        if self.term_kinds != {"volume"}:
            summary += comparison.format_volume_clause()
        sentences.append(f"{summary}.")
        if self.term_kinds != {"volume"}:
            sentences += comparison.power_caveats
        if FEATURE_SEARCH in c_index:
            gain = c_index.compute_gain(FEATURE_SEARCH, SIGNATURE)
            # If every fold selected volume, the gain is zero by construction and its interval has no width.
            gain_clause = f": adding features changed the C-index by {gain:+.3f}" if gain.low < gain.high else ""
            sentences.append(f"No radiomic feature was selected{gain_clause}.")
        if CLINICAL in c_index:
            sentences.append(_describe_gain(comparison, CLINICAL))
        if self.term_kinds & {"feature", "score"}:
            if CLINICAL_AND_VOLUME in c_index:  # Separates the features' gain from the covariates'.
                sentences.append(_describe_gain(comparison, CLINICAL_AND_VOLUME))
            sentences += comparison.texture_caveats
        return " ".join([*sentences, *self.calibration_caveats])

    @property
    def calibration_caveats(self) -> list[str]:
        """A sentence if calibration is poor, else none. Only the horizon with a prediction nearest 50% is tested."""
        clauses = []
        calibration = min(self.performance.calibration, key=lambda entry: abs(entry.predicted - 0.5), default=None)
        if calibration and _is_miscalibrated(ratio := calibration.observed_to_expected):
            clauses.append(f"the ratio of observed to expected {calibration.years:.3g}-year risk is {ratio:.2f}")
        if _is_miscalibrated(slope := self.diagnostics.slope):
            clauses.append(f"the calibration slope is {slope:.2f}")
        return [f"Calibration is poor: {', and '.join(clauses)}, where 1 is ideal."] if clauses else []

    def to_metrics(self) -> dict[str, Any]:
        """Return the content of metrics.json, with NaN for an undefined metric."""
        metrics: dict[str, Any] = {"cohort": self.cohort, "kind": self.kind, "n": self.n, "events": self.events}
        metrics |= self.comparison.to_metrics("c_index")
        if self.diagnostics.slope:
            metrics |= flatten_estimate("calibration_slope", self.diagnostics.slope)
        return metrics | {
            "compared_within": self.site_column,
            "c_index_pooled": self.pooled_c_index,
            "by_site": to_jsonable_python(self.by_site),
            "c_index_outline_mean": float(self.outline_c_indices.mean()),
            "c_index_outline_sd": float(self.outline_c_indices.std()),
            "log_rank_p": self.diagnostics.log_rank_p,
            "proportional_hazards_p": self.proportional_hazards_p,
            **to_jsonable_python(self.performance.to_metrics()),
            "kaplan_meier": {
                name: group.model_dump(mode="json") | {"risk_table": asdict(self.diagnostics.risk_tables[name])}
                for name, group in self.diagnostics.groups.items()
            },
            "verdict": self.verdict,
            "coding": self.coding,
            "notes": self.notes,
            "warnings": self.warnings,
        }


def _is_miscalibrated(ratio: Estimate | None) -> bool:
    if ratio is None or ratio.low <= 1 <= ratio.high:
        return False
    return not 1 / _MAX_CALIBRATION_RATIO <= ratio.value <= _MAX_CALIBRATION_RATIO


def _describe_gain(comparison: BaselineComparison, comparator: str) -> str:
    gain = comparison.compute_gain(comparator)
    rating = "better" if gain.low > 0 else "worse" if gain.high < 0 else "no better"
    return f"It is {rating} than the {comparator}: {gain:+.3f} in C-index."


def build_evaluation(
    c_index: PairedBootstrap, cohort: str, kind: EvaluationKind, patient_count: int, event_count: int
) -> SignatureEvaluation:
    """Summarise `c_index`, which holds `SIGNATURE` and any `VOLUME_ALONE`, for storing in a signature."""
    has_volume = VOLUME_ALONE in c_index
    return SignatureEvaluation(
        cohort=cohort,
        kind=kind,
        n=patient_count,
        events=event_count,
        c_index=c_index.get_estimate(SIGNATURE),
        c_index_volume=c_index.get_estimate(VOLUME_ALONE) if has_volume else None,
        gain_over_volume=c_index.compute_gain(SIGNATURE, VOLUME_ALONE) if has_volume else None,
    )


def build_proportional_hazards_warnings(p_values: dict[str, float]) -> list[str]:
    """Build a warning that names the keys of `p_values` that are significant after Bonferroni correction, if any."""
    violations = [name for name, p_value in p_values.items() if p_value * len(p_values) < SIGNIFICANCE_LEVEL]
    if not violations:
        return []
    return [f"Hazards are not proportional: the effect of {', '.join(violations)} changes with time."]
