import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from lifelines.utils import concordance_index

import reliomics
from reliomics.imaging.files import load_files
from reliomics.pipeline.measurement import measure_lesion
from reliomics.predictors.risk import predict_risk
from reliomics.profiles.card import add_model_card
from reliomics.profiles.profile import SHIPPED_PROFILES_DIRECTORY, find_profiles, load_profile

SIGNATURES = ("lung-ct", "lung-ct-paper")
WHITELISTED = {"lung-nodule-ct": "LIDC", "liver-ct": "LITS", "kidney-ct": "KITS", "brain-mr": "BRATS"}
GENERIC = ("generic-ct", "generic-mr", "generic-pet")


def test_shipped_profiles_have_expected_components():
    profiles = {name: load_profile(name) for name in find_profiles()}
    assert {name for name, profile in profiles.items() if profile.signature} == set(SIGNATURES)
    assert {name for name, profile in profiles.items() if profile.reliability is None} == set(GENERIC)
    assert set(profiles) == {*SIGNATURES, *WHITELISTED, *GENERIC}
    assert all(profile.name == name and profile.card for name, profile in profiles.items())


@pytest.mark.parametrize("name", [*WHITELISTED, *GENERIC, "lung-ct-paper"])
def test_shipped_profile_settings_match_recipe(name):
    assert (
        load_profile(name).settings
        == load_profile(SHIPPED_PROFILES_DIRECTORY.parent / "recipes" / f"{name}.yaml").settings
    )


@pytest.mark.parametrize("name", SIGNATURES)
def test_shipped_signature_is_ranking_only_reliable_and_has_current_card(name):
    profile = load_profile(name)
    signature = profile.signature
    assert not signature.baselines
    assert profile.reliability.loc[signature.feature_names, "reliable"].all()
    assert [evaluation.cohort for evaluation in signature.evaluations] == ["Lung1", "Radiogenomics"]
    assert "non-commercial" in profile.card
    assert add_model_card(profile).card == profile.card


def test_lung_ct_ranks_by_volume_and_states_its_external_c_index(real_data):
    patients = pd.read_csv(real_data / "nsclc" / "cohort.csv").query("site == 'Radiogenomics'")
    masks = (sitk.ReadImage(real_data / "nsclc" / path) for path in patients["mask"])
    volumes_mm3 = np.array(
        [np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * np.prod(mask.GetSpacing()) for mask in masks]
    )
    patients, volumes_mm3 = patients[volumes_mm3 > 0], volumes_mm3[volumes_mm3 > 0]  # two masks are empty
    expected = concordance_index(patients["time_days"], -volumes_mm3, patients["event"])

    signature = load_profile("lung-ct").signature
    assert [(term.kind, term.coefficient > 0) for term in signature.terms] == [("volume", True)]
    external = signature.evaluations[-1]
    assert (external.n, external.events) == (len(patients), patients["event"].sum())
    assert external.c_index.value == pytest.approx(expected, abs=1e-3)


def test_whitelists_match_published_table(real_data):
    published = pd.read_csv(real_data / "published" / "reliability.csv", sep=";", index_col=0)
    iccs = {name: published[column] for name, column in WHITELISTED.items()} | {
        "lung-ct-paper": published.median(axis=1)
    }
    for name, icc in iccs.items():
        assert set(load_profile(name).reliability.query("reliable").index) == set(icc.index[icc >= 0.99])
    assert load_profile("lung-ct-paper").reliability["reliable"].sum() == 77


@pytest.mark.parametrize("name", SIGNATURES)
@pytest.mark.parametrize(("case", "crop"), [("lung1_001", "229"), ("ibsi_lung", "159")])
def test_risk_from_dicom_matches_risk_from_training_crop(real_data, dicom_case, name, case, crop):
    profile = load_profile(name)
    image, mask = (real_data / "nsclc" / "cases" / f"{crop}_{kind}.nii.gz" for kind in ("ct", "gtv"))
    measurement = measure_lesion(load_files(image, mask, lesion_id=crop, modality="CT"), profile.settings, outlines=2)
    expected = predict_risk(profile.signature, measurement.features, measurement.volumes_mm3).score
    scores = [assessment.risk.score for assessment in reliomics.assess(dicom_case(case), name, outlines=2)]
    assert scores
    np.testing.assert_allclose(scores, expected, rtol=0, atol=0.25 * profile.signature.reference.risk_sd)
