"""The evaluation, and the shipped samplers' scores against the radiologists of LIDC-IDRI."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.sampler_calibration import load_tumours, measure_tumours
from reliomics.profiles.profile import load_profile
from reliomics.sampler_training.datasets import read_lesions
from reliomics.sampler_training.evaluation import SamplerEvaluationConfig, evaluate_sampler
from reliomics.sampler_training.feature_spread import FeatureSpreadAccumulator
from tests.support.nodules import write_multi_reader_cohort


def test_an_outline_without_usable_draws_is_scored_as_its_own_only_draw(tmp_path, monkeypatch):
    monkeypatch.setattr("reliomics.sampling.rejection.MIN_DICE", 1.1)
    lesions = read_lesions(write_multi_reader_cohort(tmp_path, 1))
    metrics = evaluate_sampler(lesions, "geometric", SamplerEvaluationConfig(include_volumes=False)).to_metrics()
    assert metrics["failed"] == 3
    assert metrics["slice"]["ged"] == metrics["slice"]["ged_given"]


def test_the_noise_floor_is_the_icc_difference_that_an_exact_sampler_shows():
    rng, accumulator = np.random.default_rng(0), FeatureSpreadAccumulator(is_sampled=True)
    feature_count, error_sd = 200, 0.4
    shrinkage = 1 / (1 + error_sd**2)
    for _ in range(80):
        readers = rng.standard_normal(feature_count) + rng.normal(0, error_sd, (4, feature_count))
        # The exact distribution of another reader, given one.
        draws = rng.normal(shrinkage * readers[:, None], error_sd * np.sqrt(1 + shrinkage), (4, 20, feature_count))
        accumulator.add_lesion(pd.DataFrame(readers), list(map(pd.DataFrame, draws)))
    table = accumulator.build_table()
    differences = table["icc_sampler"] - table["icc_readers"]
    errors = accumulator.estimate_sampling_errors(rng)
    assert errors["icc_noise_floor"] == pytest.approx(differences.abs().mean(), rel=0.2)
    assert errors["icc_mean_difference_se"] == pytest.approx(differences.sem(), rel=0.25)


def test_baseline_scores_match_independently_computed_values(real_data):
    lesions = read_lesions(real_data / "lidc" / "nodules_hu.npz", "test")
    metrics = evaluate_sampler(lesions, "erode-dilate").to_metrics()["slice"]
    assert metrics["ged_given"] == pytest.approx(0.390, abs=0.001)
    assert metrics["ged"] == pytest.approx(0.238, abs=0.001)


def test_learned_matches_the_radiologists_on_slices(real_data):
    lesions = read_lesions(real_data / "lidc" / "nodules_hu.npz", "validation")
    metrics = evaluate_sampler(lesions, "learned", params=load_profile("lung-nodule-ct").settings.features).to_metrics()
    assert metrics["slice"]["ged"] <= 0.145
    assert all(0.85 <= quartile["size_coverage"] <= 0.95 for quartile in metrics["slice"]["by_size"])
    assert 0.85 <= metrics["features"]["median_coverage"] <= 0.95
    assert metrics["features"]["icc_mean_absolute_difference"] <= 0.04


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["learned", "geometric"])
def test_coverage_of_the_radiologists_volumes_is_in_the_target_range(real_data, sampler):
    metrics = evaluate_sampler(read_lesions(real_data / "lidc", "validation"), sampler).to_metrics()
    assert 0.85 <= metrics["volume"]["size_coverage"] <= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["learned", "geometric"])
def test_draws_are_centred_on_lung_tumours_and_have_the_oncologists_spread(real_data, sampler):
    medians = measure_tumours(load_tumours(real_data, 3), sampler, 100)
    thirds = medians.loc[["small", "middle", "large"]]
    centred_groups = thirds if sampler == "learned" else medians.loc[["all"]]  # geometric is centred over a cohort
    assert centred_groups["median_volume_ratio"].between(0.97, 1.03).all()
    assert thirds["distance_to_given_mm"].between(1.0, 1.4).all()
    assert 0.10 <= medians.loc["over 20 ml", "volume_cv"] <= 0.19
