"""Units from RescaleType and real-world value mappings, parametric maps, and lossy compression."""

import numpy as np
import pytest
from pydicom import uid

from reliomics.core.errors import InputError
from tests.support.dicom_builders import make_dataset, make_image_like, make_multiframe, make_series, make_value_mapping
from tests.support.lesion_loading import IMAGE, assert_images_equal, to_array, write_and_load

STORED = to_array(IMAGE) + 1024
SIGNAL = make_image_like(IMAGE, STORED)


@pytest.mark.parametrize(
    ("tags", "expected_unit"),
    [
        ({}, "[hnsf'U]"),
        ({"RescaleType": "HU"}, "[hnsf'U]"),
        ({"RescaleType": "Hounsfield Units"}, "[hnsf'U]"),
        ({"RescaleType": "US"}, "[hnsf'U]"),  # as ITK labels HU
        ({"RescaleType": "MGML"}, "mg/ml"),
        ({"RescaleType": "Z_EFF"}, "{Z_EFF}"),
        ({"RescaleType": "HU_MOD"}, "{HU_MOD}"),
        ({"RescaleType": "100ug/cm3"}, "{100ug/cm3}"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_SPECIFIC"]}, "[arb'U]"),
    ],
)
def test_ct_unit_follows_rescale_type(tmp_path, tags, expected_unit):
    lesion = write_and_load(tmp_path, make_series(IMAGE, **tags))
    assert lesion.intensity_unit == expected_unit
    assert lesion.is_non_hounsfield_ct == (expected_unit != "[hnsf'U]")
    assert_images_equal(lesion.image, IMAGE)


def test_unspecified_ct_unit_without_air_is_not_hounsfield(tmp_path):
    assert write_and_load(tmp_path, make_series(SIGNAL, RescaleType="US")).is_non_hounsfield_ct


def test_slices_in_different_units_are_rejected(tmp_path, ct_slices):
    ct_slices[7].RescaleType = "MGML"
    with pytest.raises(InputError, match=r"differ in RescaleType.*HU, mg/ml"):
        write_and_load(tmp_path, ct_slices)


def test_padding_is_zero_in_other_units(tmp_path):
    values = STORED.copy()
    values[..., :3] = 5000
    slices = make_series(make_image_like(IMAGE, values), intercept=0, RescaleType="MGML")
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "US", 5000)
    assert not to_array(write_and_load(tmp_path, slices).image)[..., :3].any()


@pytest.mark.parametrize("is_multi_frame", [False, True])
@pytest.mark.parametrize(
    ("mappings", "expected"),
    [
        ([make_value_mapping("mg/ml", 0.01, -2.0, last=10)], 0.01 * STORED - 2),
        (
            [make_value_mapping("mg/ml", 1.0, last=599), make_value_mapping("mg/ml", 2.0, first=600)],
            np.where(STORED < 600, 1, 2) * STORED,
        ),
        (
            [make_value_mapping("mg/ml", None, last=1999, RealWorldValueLUTData=np.sqrt(np.arange(2000)).tolist())],
            np.sqrt(STORED),
        ),
    ],
    ids=["linear", "piecewise", "lookup table"],
)
def test_value_mapping_applies_to_stored_values(tmp_path, mappings, expected, is_multi_frame):
    slices = make_series(IMAGE, **({} if is_multi_frame else {"RealWorldValueMappingSequence": mappings}))
    if is_multi_frame:
        slices = [make_multiframe(slices)]
        slices[0].SharedFunctionalGroupsSequence[0].RealWorldValueMappingSequence = mappings
    lesion = write_and_load(tmp_path, slices)
    assert lesion.intensity_unit == "mg/ml"
    np.testing.assert_allclose(to_array(lesion.image), expected, rtol=1e-6, atol=1e-6)


def test_hounsfield_mapping_takes_precedence(tmp_path):
    mappings = [make_value_mapping("mg/ml", 0.01), make_value_mapping("[hnsf'U]", 1.0, -1024.0)]
    lesion = write_and_load(tmp_path, make_series(IMAGE, RescaleType="US", RealWorldValueMappingSequence=mappings))
    assert not lesion.is_non_hounsfield_ct
    assert_images_equal(lesion.image, IMAGE)


@pytest.mark.parametrize(
    ("tags", "is_quantitative", "expected_unit"),
    [
        ({"SeriesDescription": "t2_tse_tra", "RescaleType": "normalized"}, False, ""),
        ({"RealWorldValueMappingSequence": [make_value_mapping("1", 1.0)]}, False, ""),
        ({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC", "ND"]}, True, ""),
        ({"ImageType": ["DERIVED", "PRIMARY", "T1 MAP"]}, True, ""),
        ({"ImageType": ["DERIVED", "SECONDARY", "PROCESSED"], "SeriesDescription": "ADC (mm2/s)"}, True, ""),
        ({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"], "SeriesDescription": "DWI ADC"}, False, ""),
        ({"RescaleType": "10^-3 mm^2/s"}, True, "10*-3.mm2/s"),
        ({"RealWorldValueMappingSequence": [make_value_mapping("ms", 1.0)]}, True, "ms"),
    ],
)
def test_parametric_mr_maps_are_recognised(tmp_path, tags, is_quantitative, expected_unit):
    lesion = write_and_load(tmp_path, make_series(SIGNAL, "MR", **tags))
    assert (lesion.is_quantitative, lesion.intensity_unit) == (is_quantitative, expected_unit)


def test_enhanced_map_is_recognised_by_frame_type(tmp_path):
    multiframe = make_multiframe(make_series(SIGNAL, "MR"))
    frame_type = make_dataset(FrameType=["DERIVED", "PRIMARY", "DIFFUSION", "ADC"])
    multiframe.SharedFunctionalGroupsSequence[0].MRImageFrameTypeSequence = [frame_type]
    assert write_and_load(tmp_path, [multiframe]).is_quantitative


@pytest.mark.parametrize("history", ["lossless", "decompressed", "near-lossless"])
def test_lossy_compression_is_reported(tmp_path, ct_slices, history):
    if history == "decompressed":
        ct_slices[7].LossyImageCompression = "01"
    elif history == "near-lossless":
        ct_slices[7].compress(uid.JPEGLSNearLossless, generate_instance_uid=False, jls_error=2)
    lesion = write_and_load(tmp_path, ct_slices)
    assert lesion.is_lossy_compressed == (history != "lossless")
