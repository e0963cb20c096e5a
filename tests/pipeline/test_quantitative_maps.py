import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.imaging.lesion import Lesion
from reliomics.imaging.modality import is_quantitative_sequence
from reliomics.pipeline.measurement import measure_lesion
from reliomics.profiles.profile import ProfileSettings, load_profile
from tests.support.dicom_builders import make_image_like
from tests.support.lesion_loading import MASK, to_array


@pytest.mark.parametrize("name", ["ADC", "ep2d_diff_ADC", "dADC", "adcmap", "T1 map", "T2* mapping", "Ktrans", "FA"])
def test_parametric_map_is_recognised(name):
    assert is_quantitative_sequence(name)


@pytest.mark.parametrize("name", ["T1", "T2", "T2*", "DWI", "FLAIR", "t1_vibe FA 15", "broadcast", ""])
def test_weighted_image_is_not_a_map(name):
    assert not is_quantitative_sequence(name)


def measure_median(settings, is_quantitative):
    """Measure a lesion of 800 in tissue of 1600."""
    noise = np.random.default_rng(0).normal(0, 5, to_array(MASK).shape)
    is_lesion = to_array(sitk.BinaryDilate(MASK, (2, 2, 1))) > 0
    image = make_image_like(MASK, (np.where(is_lesion, 800, 1600) + noise).astype(np.float32))
    lesion = Lesion(image, MASK, "a", modality="MR", is_quantitative=is_quantitative)
    return measure_lesion(lesion, settings, outlines=2).features.loc[0, "original_firstorder_Median"]


def test_generic_mr_keeps_only_the_values_of_a_map():
    settings = load_profile("generic-mr").settings
    assert measure_median(settings, is_quantitative=True) == pytest.approx(800, abs=2)
    assert measure_median(settings, is_quantitative=False) < 0


def test_profile_without_the_key_still_normalises_a_map():
    values = load_profile("generic-mr").settings.model_dump(exclude={"keep_quantitative_values"})
    settings = ProfileSettings.parse(values, "an earlier release")
    assert measure_median(settings, is_quantitative=True) == measure_median(settings, is_quantitative=False)
