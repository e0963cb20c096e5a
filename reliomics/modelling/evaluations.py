"""The evaluations that a stored model records."""

from collections.abc import Iterable
from typing import TypeVar

from reliomics.modelling.conditions import SUBSET_INFIX
from reliomics.predictors.classifier import ClassifierEvaluation
from reliomics.predictors.signature import SignatureEvaluation

EvaluationT = TypeVar("EvaluationT", SignatureEvaluation, ClassifierEvaluation)


def add_evaluation(evaluations: Iterable[EvaluationT], evaluation: EvaluationT) -> tuple[EvaluationT, ...]:
    """Append `evaluation` to `evaluations`, replacing any earlier one of the same kind and cohort."""
    retained = [other for other in evaluations if _get_cohort_key(other) != _get_cohort_key(evaluation)]
    retained.append(evaluation)
    return tuple(retained)


def _get_cohort_key(evaluation: SignatureEvaluation | ClassifierEvaluation) -> tuple[object, ...]:
    """Identify an evaluation's cohort. A default name omits the values of --where, so two subsets can share it."""
    if SUBSET_INFIX not in evaluation.cohort:
        return evaluation.kind, evaluation.cohort
    metric = evaluation.auroc if isinstance(evaluation, ClassifierEvaluation) else evaluation.c_index
    return evaluation.kind, evaluation.cohort, evaluation.n, metric.value
