from dataclasses import replace

import numpy as np
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from reliomics.modelling.survival.comparators import fit_comparators
from reliomics.modelling.survival.validation import ValidationOptions, validate_signature
from reliomics.profiles.profile import load_profile
from reliomics.stats.survival import SurvivalOutcome
from tests.support.cli import run_command
from tests.support.survival_data import simulate_cohort
from tests.support.survival_studies import FAST_ARGUMENTS, write_survival_study


def test_clinical_comparator_matches_scikit_survival():
    z, outcome = simulate_cohort(np.random.default_rng(0))
    (comparator,) = fit_comparators({"a": z[:, 0], "b": z[:, 1]}, np.full(len(z), np.nan), outcome).values()
    expected = CoxPHSurvivalAnalysis(ties="efron").fit(z, outcome.records).coef_
    assert list(comparator.covariate_coefficients.values()) == pytest.approx(expected, abs=1e-3)


def test_volume_comparator_learns_a_u_shape():
    rng = np.random.default_rng(0)
    log_volumes = rng.normal(size=2000)
    outcome = SurvivalOutcome.from_arrays(rng.exponential(np.exp(-0.5 * log_volumes**2)), np.ones(2000))
    comparator = fit_comparators({}, np.exp(9 + log_volumes), outcome)["volume"]
    small, middle, large = comparator.predict_scores({}, np.exp([7.0, 9, 11]))
    assert [small - middle, large - middle] == pytest.approx([2, 2], abs=0.6)


def test_signature_gets_no_credit_for_small_tumours_being_worse(tmp_path):
    training, study = (
        write_survival_study(tmp_path / str(seed), seed=seed, signal=0, volume_effect=-0.8) for seed in (0, 1)
    )
    assert run_command("train", training.directory, "-o", tmp_path / "p", "--covariate", "age", *FAST_ARGUMENTS) == 0
    profile = load_profile(tmp_path / "p")
    assert set(profile.signature.comparators) == {"volume", "clinical", "clinical_and_volume"}
    old_profile = replace(profile, signature=profile.signature.model_copy(update={"comparators": {}}))
    for candidate in (profile, old_profile):
        results = validate_signature(candidate, study, ValidationOptions("new")).results
        assert results.to_metrics()["c_index_volume"] > 0.65
        assert not results.verdict.startswith("Better")
        assert any("fitted on these patients" in note for note in results.notes) == (candidate is old_profile)
