"""Leave-one-site-out validation: the whole recipe is fitted on the other sites, and tested on each site in turn."""

from collections.abc import Iterator

import numpy as np

from reliomics.modelling.cross_validation import cross_validate
from reliomics.modelling.survival.cohort import SurvivalCohort
from reliomics.modelling.survival.comparison import SurvivalComparison
from reliomics.modelling.survival.estimator import RecipeEstimator
from reliomics.modelling.survival.folds import SurvivalFolds
from reliomics.modelling.survival.performance import MIN_EVENTS
from reliomics.modelling.survival.results import SIGNATURE, build_evaluation
from reliomics.modelling.survival.search import build_search_experiment
from reliomics.modelling.verdict import VOLUME_ALONE
from reliomics.predictors.signature import SignatureEvaluation


def evaluate_held_out_sites(
    comparison: SurvivalComparison, cohort: SurvivalCohort
) -> Iterator[tuple[SignatureEvaluation, RecipeEstimator]]:
    """Yield the evaluation and the model of each site for which both it and the other sites have `MIN_EVENTS` events.

    A site is skipped if it has a ComBat batch that the other sites lack, since its features could not be harmonised.
    """
    if cohort.sites is None:
        return
    target, batches = cohort.target, comparison.model.dataset_.batches
    rng = np.random.default_rng([comparison.config.seed, 2])
    for site in sorted(set(cohort.sites)):
        test_rows, training_rows = np.flatnonzero(cohort.sites == site), np.flatnonzero(cohort.sites != site)
        event_count = target.training[test_rows].event_count
        has_new_batch = batches is not None and not np.isin(batches[test_rows], batches[training_rows]).all()
        if has_new_batch or min(event_count, target.training.event_count - event_count) < MIN_EVENTS:
            continue
        folds = SurvivalFolds(test_rows, np.zeros((1, len(test_rows)), int), target, training_rows=training_rows)
        predictions = cross_validate(build_search_experiment(comparison.candidates, folds, rng))
        scores = {SIGNATURE: predictions.scores}
        if VOLUME_ALONE in comparison.predictions:
            scores[VOLUME_ALONE] = comparison.predictions[VOLUME_ALONE].scores[:1, test_rows]
        # No test patient trained the model, so the bootstrap with a fixed model is valid.
        c_index = folds.bootstrap_c_index(scores, rng)
        yield build_evaluation(c_index, site, "external", len(test_rows), event_count), predictions.models[0]
