"""Rings and habitats, against SciPy's distance transform and analytic values."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from reliomics import assess
from reliomics.cohort.extraction import extract_cohort
from reliomics.cohort.manifest import read_manifest
from reliomics.core.errors import InputError
from reliomics.features import FeatureSettings
from reliomics.features.subregions import Subregion, measure_subregions
from reliomics.imaging.lesion import Lesion
from reliomics.phantom import write_lung_cohort
from reliomics.pipeline.measurement import measure_lesion
from reliomics.profiles.profile import Profile, ProfileSettings, load_profile
from reliomics.reliability.table import compute_reliability_table
from reliomics.reports.dicom.sr_codes import HOUNSFIELD, build_feature_codes, get_feature_unit, get_intensity_unit
from tests.support.dicom_builders import make_seg, make_series, make_tumour, write_datasets

MEAN, MINIMUM = "original_firstorder_Mean", "original_firstorder_Minimum"
FEATURES = {"featureClass": {"firstorder": ["Mean", "Minimum", "Maximum"], "shape": ["VoxelVolume"], "glcm": ["Id"]}}


def build_profile_settings(subregions, **overrides):
    values = {"name": "test", "features": FEATURES, "subregions": subregions} | overrides
    return ProfileSettings.parse(values, "profile.yaml")


def generate_ball_lesion(size=(41, 81, 81), spacing=(1.0, 1.0, 2.0), radius_mm=8):
    """Each voxel's value is its distance in mm from the centre."""
    axes = [(np.arange(n) - n // 2) * step for n, step in zip(size, spacing[::-1], strict=True)]
    distance = np.sqrt(sum(np.square(coordinates) for coordinates in np.meshgrid(*axes, indexing="ij")))
    image, mask = sitk.GetImageFromArray(distance), sitk.GetImageFromArray((distance <= radius_mm).astype(np.uint8))
    image.SetSpacing(spacing)
    mask.SetSpacing(spacing)
    return Lesion(image, mask, "ball")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    spacing=st.tuples(*[st.sampled_from([0.7, 1.0, 2.0, 3.0])] * 3),
    ring_mm=st.sampled_from([(0, 3), (2, 4), (0, 5.5)]),
    count=st.sampled_from([1, 9, 66]),
    start=st.tuples(*[st.sampled_from([1, 8, 8, 8, 15])] * 3),
)
def test_rings_match_distance_transform(seed, spacing, ring_mm, count, start):
    masks = np.random.default_rng(seed).random((count, 4, 5, 6)) < 0.05
    masks[:, 1, 2, 3] = True
    image, extracted_rings = sitk.Image([22, 21, 20], sitk.sitkInt16), []
    image.SetSpacing(spacing)

    def embed_in_padded_image(mask, mask_start):
        padded = np.zeros((36, 37, 38), bool)  # eight voxels past each edge of the image
        padded[tuple(slice(8 + index, 8 + index + n) for index, n in zip(mask_start, mask.shape, strict=True))] = mask
        return padded

    def record_masks(ring_masks, mask_start, names):
        extracted_rings.extend(embed_in_padded_image(ring_mask, mask_start) for ring_mask in ring_masks)
        return pd.DataFrame(0.0, range(len(ring_masks)), names)

    measure_subregions({"ring": Subregion(ring_mm=ring_mm)}, image, masks, start, [MEAN], record_masks, planar=False)
    for row in {0, count // 2, count - 1}:
        distance = distance_transform_edt(~embed_in_padded_image(masks[row], start), spacing[::-1])
        ring = (distance > ring_mm[0] + 1e-9) & (distance <= ring_mm[1] + 1e-9)
        is_measurable = ring.sum() == ring[8:-8, 8:-8, 8:-8].sum() >= 8
        assert np.array_equal(extracted_rings[row], ring & is_measurable)


@pytest.mark.parametrize("region", ["volume", "largest-slice"])
def test_ring_wider_than_sampler_margin_is_complete_and_preserves_outline_features(region):
    overrides = {"region": region, "preprocessing": [{"step": "resample", "spacing_mm": [2, 2, 2]}]}
    ring_settings = build_profile_settings({"far": {"ring_mm": [20, 26]}}, **overrides)
    measurement, baseline = (
        measure_lesion(generate_ball_lesion(), ring_settings, outlines=2),
        measure_lesion(generate_ball_lesion(), build_profile_settings({}, **overrides), outlines=2),
    )
    assert ring_settings.needs_whole_image and measurement.notes == ()
    assert list(measurement.features.columns) == ring_settings.list_feature_names()
    assert measurement.features.loc[0, f"far.{MINIMUM}"] == pytest.approx(28, abs=2)
    assert measurement.features.loc[0, "far.original_firstorder_Maximum"] == pytest.approx(34, abs=1)
    assert measurement.features[f"far.{MEAN}"].nunique() == 3, "each outline has a ring of its own"
    pd.testing.assert_frame_equal(measurement.features[baseline.features.columns], baseline.features, check_exact=True)


def test_ring_truncated_by_image_border_is_nan():
    regions = {"near": {"ring_mm": [0, 2]}, "far": {"ring_mm": [0, 10], "intensity": [0, None]}}
    measurement = measure_lesion(generate_ball_lesion(size=(17, 31, 31)), build_profile_settings(regions), outlines=2)
    assert measurement.features.filter(like="far.").isna().all(axis=None)
    assert measurement.features.filter(like="near.").notna().all(axis=None)
    assert "far reaches past the edge of the image with the given outline and 2 of 2 draws" in measurement.notes[0]


def test_habitats_partition_the_outline_and_empty_habitat_has_zero_fraction():
    regions = {
        "core": {"intensity": [None, 5]},
        "rim": {"intensity": [5, None]},
        "top": {"percentile": [75, 100]},
        "none": {"intensity": [100, 200]},
    }
    lesion = generate_ball_lesion(size=(21, 41, 41))
    measurement = measure_lesion(lesion, build_profile_settings(regions), outlines=2, perturbations=True)
    values = sitk.GetArrayFromImage(lesion.image)[sitk.GetArrayFromImage(lesion.mask) > 0]
    table = measurement.features
    assert table.loc[0, f"core.{MEAN}"] == pytest.approx(values[values < 5].mean())
    assert table.loc[0, "core.original_region_Fraction"] == pytest.approx(np.mean(values < 5))
    assert table.loc[0, f"rim.{MINIMUM}"] == 5
    assert table.loc[0, f"top.{MEAN}"] == pytest.approx(values[values >= np.percentile(values, 75)].mean())
    assert np.allclose(table["core.original_region_Fraction"] + table["rim.original_region_Fraction"], 1)
    assert (table["none.original_region_Fraction"] == 0).all() and table[f"none.{MEAN}"].isna().all()
    assert len(measurement.notes) == 1 and "none has under 8 voxels" in measurement.notes[0]
    assert list(measurement.shifted.columns) == list(measurement.shuffled.index) == list(table.columns)


@pytest.mark.parametrize(
    ("regions", "cause"),
    [
        ({"ring": {}}, "requires ring_mm, intensity or percentile"),
        ({"ring": {"ring_mm": [5, 0]}}, "ring_mm must be .* with from < to, got .5, 0."),
        ({"ring": {"ring_mm": [0, 50]}}, "less than or equal to 30"),
        ({"my_ring": {"ring_mm": [0, 5]}}, "letters, digits"),
        ({"both": {"intensity": [0, 1], "percentile": [0, 50]}}, "mutually exclusive"),
        ({"glass": {"intensity": [-750, -300]}}, "clipped to -500..500"),
    ],
)
def test_invalid_subregion_is_rejected(regions, cause):
    with pytest.raises(InputError, match=cause):
        build_profile_settings(regions, preprocessing=[{"step": "clip", "low": -500, "high": 500}])


def test_assessment_reports_subregion_with_sr_modifier(tmp_path):
    regions = {"ring": {"ring_mm": [0, 4]}, "bone": {"intensity": [900, None]}}
    Profile(build_profile_settings(regions, region="largest-slice")).save(tmp_path / "profile")
    image, mask = make_tumour()
    slices = make_series(image, "CT")
    write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV-1": mask}))
    (assessment,) = assess(tmp_path / "in", tmp_path / "profile", outlines=4)
    assert assessment.features.loc[f"ring.{MEAN}", "value"] < assessment.features.loc[MEAN, "value"]
    assert assessment.features.loc[f"ring.{MEAN}", "sd"] > 0 and "bone has under 8 voxels" in assessment.message
    outline_codes, ring = (build_feature_codes(name, FeatureSettings.load(FEATURES)) for name in (MEAN, f"ring.{MEAN}"))
    assert (outline_codes[0].value, outline_codes[1]) == ("Q4LE", []) and ring[0] == outline_codes[0]
    assert [(name.value, value.meaning) for name, value in ring[1]] == [("SUBREGION", "ring")]
    assert get_feature_unit(f"ring.{MEAN}", get_intensity_unit(assessment)) == HOUNSFIELD


def test_study_and_reliability_table_include_subregion_features(tmp_path):
    write_lung_cohort(np.random.default_rng(0), 4, tmp_path)
    regions = {"ring": {"ring_mm": [0, 3]}, "whole": {"percentile": [0, 100]}}
    profile_settings = build_profile_settings(regions, region="largest-slice")
    study = extract_cohort(
        read_manifest(tmp_path / "cohort.csv"), tmp_path / "study", profile_settings, outlines=4, jobs=1
    )
    Profile(study.settings, compute_reliability_table(study, resample_count=10)).save(tmp_path / "profile")
    loaded = load_profile(tmp_path / "profile")
    assert loaded.settings == profile_settings
    assert list(loaded.reliability.index) == profile_settings.list_feature_names()
    iccs, name = loaded.reliability["icc"], "original_firstorder_Maximum"
    assert iccs[f"whole.{name}"] == pytest.approx(iccs[name])
    assert iccs[name] > 0.5  # so the comparison is not between two ICCs that are truncated at 0
    wider_settings = build_profile_settings(regions | {"ring": {"ring_mm": [0, 4]}}, region="largest-slice")
    assert profile_settings.find_differing_keys(wider_settings) == ["subregions"]
