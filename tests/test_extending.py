"""Registers each example of docs/extending.md, and compares its results with an independent computation."""

import runpy

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, stats
from sklearn.svm import LinearSVC

from reliomics.features import extract_features, extraction, settings
from reliomics.features.catalog import FAMILIES
from reliomics.features.filters import FILTERS
from reliomics.modelling.classification.feature_groups import FeatureGroups
from reliomics.modelling.classification.learners import CLASSIFIERS, TrainingSet, fit_class_models
from reliomics.modelling.config import CrossValidationConfig
from reliomics.modelling.survival.export import ProfileMetadata
from reliomics.modelling.survival.learners import SURVIVAL_LEARNERS
from reliomics.modelling.survival.recipe import Recipe
from reliomics.modelling.survival.training import SurvivalTrainingOptions, train_signature
from reliomics.profiles.profile import load_profile
from tests.support.documentation import ROOT, find_code_blocks
from tests.support.features import generate_case
from tests.support.survival_studies import SIGNAL, write_survival_study


def run_example(name):
    """Run the one Python block that mentions `name`, and return its globals."""
    (code,) = (code for _, code in find_code_blocks(ROOT / "docs" / "extending.md") if name in code)
    example_globals = {"__name__": __name__}
    exec(code, example_globals)
    return example_globals


def test_feature_example_computes_the_trimmed_mean(monkeypatch):
    monkeypatch.setitem(FAMILIES, "trimmed", run_example("TRIMMED")["TRIMMED"])
    image, masks = generate_case()
    table = extract_features(image, masks, {"featureClass": {"trimmed": []}})
    expected = [stats.trim_mean(sitk.GetArrayFromImage(image)[mask], 0.1) for mask in masks]
    assert table["original_trimmed_Mean"].tolist() == pytest.approx(expected)


def test_filter_example_equals_the_median_filter_of_the_whole_image(monkeypatch):
    monkeypatch.setitem(FILTERS, "Median", run_example("MedianFilter")["MedianFilter"]())
    # The settings class collects the registered filters' keys when its module is imported.
    monkeypatch.setattr(extraction, "FeatureSettings", runpy.run_path(settings.__file__)["FeatureSettings"])
    image, masks = generate_case()
    table = extract_features(image, masks, {"imageType": {"Median": {"medianRadius": 2}}})
    band = ndimage.median_filter(sitk.GetArrayFromImage(image), 5, mode="nearest")
    assert table["median_firstorder_Mean"].tolist() == pytest.approx([band[mask].mean() for mask in masks])
    assert table["median_glcm_Contrast"].notna().all()


def test_survival_learner_example_trains_a_profile_that_recovers_the_signal(monkeypatch, tmp_path):
    monkeypatch.setitem(SURVIVAL_LEARNERS, "breslow", run_example("BreslowCox")["BreslowCox"](alpha=1.0))
    options = SurvivalTrainingOptions(
        recipes=[Recipe(learner="breslow", count=1)],
        cross_validation=CrossValidationConfig(folds=3, rounds=1, permutations=1),
    )
    study = write_survival_study(tmp_path / "study", 150, signal=0.9)
    train_signature([study], options, ProfileMetadata("profile", "cohort")).profile.save(tmp_path / "profile")
    term = load_profile(tmp_path / "profile").signature.terms[-1]
    assert (term.name, term.coefficient) == (SIGNAL, pytest.approx(0.9, abs=0.3))


@pytest.mark.parametrize("class_count", [2, 3])
def test_classifier_example_scores_as_scikit_learn_does(monkeypatch, class_count):
    monkeypatch.setitem(CLASSIFIERS, "linear-svm", run_example("fit_linear_svm")["fit_linear_svm"])
    codes = np.arange(60) % class_count
    z = np.random.default_rng(0).normal(size=(60, 4)) + codes[:, None]
    data = TrainingSet(z, codes, class_count, np.ones(4), FeatureGroups.from_names(list("abcd")), seed=0)
    (model,) = fit_class_models("linear-svm", data)
    expected = LinearSVC(C=0.1, class_weight="balanced").fit(z, codes).decision_function(z)
    np.testing.assert_allclose(model.predict(z).squeeze(), expected)


def test_sampler_example_shifts_the_outline_in_plane():
    example_globals = run_example("ShiftSampler")
    masks, mask = example_globals["masks"], example_globals["mask"]
    given_centre = ndimage.center_of_mass(sitk.GetArrayFromImage(mask))
    shifts_mm = (np.array([ndimage.center_of_mass(draw) for draw in masks]) - given_centre) * mask.GetSpacing()[::-1]
    assert len(masks) == 20
    assert shifts_mm.std(axis=0) == pytest.approx([0, 1, 1], abs=0.4)
