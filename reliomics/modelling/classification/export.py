"""The final fit of a classifier, and its export to a profile."""

import numpy as np

from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.classification.comparators import ComparatorInputs, fit_comparators
from reliomics.modelling.classification.config import ENSEMBLE, NO_SELECTION
from reliomics.modelling.classification.estimator import CALIBRATION_FOLD_COUNT, ClassifierPipeline
from reliomics.modelling.classification.evaluation import generate_fold_seeds
from reliomics.modelling.classification.preprocessor import ClassificationPreprocessor
from reliomics.modelling.classification.results import ClassificationResult
from reliomics.modelling.cohort_ranges import compute_cohort_ranges
from reliomics.modelling.overlap import get_lesion_digests
from reliomics.modelling.reliability_weights import describe_reliability_weights
from reliomics.modelling.selection import DEFAULT_MIN_ICC, MAX_CORRELATION
from reliomics.predictors.classifier import Classifier, ClassifierCohort
from reliomics.profiles.card import add_model_card
from reliomics.profiles.profile import Profile
from reliomics.reliability.table import PROFILE_ICC_COLUMNS, PROFILE_RESAMPLE_COUNT, compute_reliability_table

DISPLAY_NAMES = {
    ENSEMBLE: "an ensemble of a ridge regression, Bayesian single-feature models and a random forest",
    "forest": "random forest",
    "svm": "SVM",
    "glm": "general linear model",
    "lda": "LDA",
    "logistic": "logistic regression",
    "naive-bayes": "naive Bayes",
    "knn": "nearest neighbours",
    "mrmr": "mRMR",
    "fisher": "Fisher score",
    "t-score": "t-score",
    "chi-square": "chi-square",
    "wilcoxon": "Wilcoxon",
    "gini": "Gini index",
    "mim": "MIM",
    "jmi": "JMI",
    "rfe": "RFE",
}
"""The name in reports of each key of `CLASSIFIERS` and `SELECTORS`."""
_ENSEMBLE_PRIOR = (
    "Each kind of feature that the names identify (shape, intensity, texture, filtered intensity and filtered texture) "
    "had the same total prior weight. In the ridge regression, a feature's weight was multiplied by its score "
    "statistic, and by the mean statistics of related features."
)


def build_classifier_profile(
    result: ClassificationResult, name: str, cohort_name: str, progress: ProgressCallback = ignore_progress
) -> Profile:
    """Return the profile called `name`, with the result of `fit_final_classifier` and its training lesions' ICCs."""
    rows, study = result.cross_validation.folds.rows, result.dataset.study
    whitelist, min_icc = None, result.config.min_icc or DEFAULT_MIN_ICC
    if study.has_replicates:
        table = compute_reliability_table(
            study.select_lesions(result.cohort.table["lesion_id"].iloc[rows].tolist()),
            min_icc,
            resample_count=PROFILE_RESAMPLE_COUNT,
            sites=result.cohort.site_codes[rows],
            progress=progress,
        )
        whitelist = table[list(PROFILE_ICC_COLUMNS)].assign(reliable=table["icc"] >= min_icc).round(6)
    source = f"They have an ICC of {min_icc:g} or more in the training lesions."
    classifier = fit_final_classifier(result, cohort_name)
    return add_model_card(Profile(study.build_profile_settings(name), whitelist, classifier=classifier), source)


def fit_final_classifier(result: ClassificationResult, cohort_name: str) -> Classifier:
    """Fit `result.pipeline` on all lesions that are not held out. With a hold-out, it is the tested model."""
    cohort, dataset, rows = result.cohort, result.dataset, result.cross_validation.folds.rows
    class_count, codes, table = len(cohort.class_names), cohort.codes[rows], cohort.table.iloc[rows]
    preprocessor = ClassificationPreprocessor(cohort.site_labels, cohort.patient_codes)
    matrix = preprocessor.fit_transform(dataset[rows])
    (seed,) = generate_fold_seeds(result.config.seed, 1)
    model = ClassifierPipeline(result.pipeline, class_count, seed).fit(matrix, codes)

    scaler, columns = preprocessor.scaler_, model.columns_
    used = columns[matrix.fixed_count :] - matrix.fixed_count
    used_names = np.array(scaler.feature_names)[used].tolist()
    if not (len(used) and scaler.features and scaler.features.imputer):  # An imputer reads every feature.
        scaler, columns = scaler.select_features(used), np.arange(len(columns))
    inputs = ComparatorInputs.from_dataset(dataset, rows)[rows]
    performances = filter(None, (result.cross_validation, result.held_out))
    return Classifier(
        labelling=cohort.labelling,
        scaler=scaler,
        importances=dict(zip(used_names, model.importances_.tolist(), strict=True)),
        columns=tuple(columns.tolist()),
        models=model.models_,
        calibration=model.calibration_,
        calibration_cohort=cohort_name,
        min_sensitivity=result.config.min_sensitivity,
        reference=ClassifierCohort(
            name=cohort_name,
            n=cohort.count_patients(rows),
            class_sizes=tuple(np.bincount(codes).tolist()),
            **compute_cohort_ranges(table),
        ),
        strata_column=cohort.site_column if scaler.site_means else None,
        categories=dataset.covariates.categories,
        comparators={
            key: fit_comparators(key, inputs, codes, class_count, cohort.site_codes[rows]) for key in inputs.keys
        },
        evaluations=tuple(performance.build_evaluation(cohort_name) for performance in performances),
        verdict=result.performance.verdict,
        method=describe_method(result),
        lesion_digests=tuple(sorted(get_lesion_digests(dataset.study, table.index))),
    )


def describe_method(result: ClassificationResult) -> str:
    """Describe in a paragraph how the classifier was trained and evaluated."""
    rounds, folds = result.config.rounds, result.config.folds
    validation = f"{rounds} round{'s' * (rounds > 1)} of {folds}-fold cross-validation, split by patient"
    return " ".join([*describe_pipeline_steps(result).values(), f"Every step was repeated inside {validation}."])


def describe_pipeline_steps(result: ClassificationResult) -> dict[str, str]:
    """Describe the steps that fitted the classifier, in order, by the topics that the manuscript's checklists cite."""
    config, dataset = result.config, result.dataset
    steps = {
        "scaling": "Features were mapped to normal scores.",
        "missing": "Missing feature values were imputed by probabilistic PCA.",
    }
    if config.min_icc:
        steps["robust_features"] = f"Features with an ICC below {config.min_icc:g} were removed."
    if config.selection != NO_SELECTION:
        count = result.pipeline.feature_count
        steps["redundant_features"] = (
            f"Of two features with a Spearman correlation above {MAX_CORRELATION:g}, one was removed."
        )
        steps["feature_selection"] = (
            f"{'One feature was' if count == 1 else f'Up to {count} features were'} selected by "
            f"{DISPLAY_NAMES[config.selection]}."
        )
    inputs = ["the features", *["log volume"] * dataset.has_volume]
    inputs += dict.fromkeys(name for name, _ in dataset.covariates.columns)
    input_list = " and ".join(filter(None, [", ".join(inputs[:-1]), inputs[-1]]))
    steps["algorithm"] = f"The classifier ({DISPLAY_NAMES[config.model]}) was fitted to {input_list}."
    if config.model == ENSEMBLE:
        steps["tuning"] = " ".join([_ENSEMBLE_PRIOR, *describe_reliability_weights(dataset)])
    threshold = "the class prevalence"
    if config.min_sensitivity:
        threshold = f"chosen there for a sensitivity of {config.min_sensitivity:.0%}"
    steps["output"] = (
        f"Probabilities were calibrated by logistic scaling in an inner {CALIBRATION_FOLD_COUNT}-fold "
        f"cross-validation, and the threshold was {threshold}."
    )
    return steps
