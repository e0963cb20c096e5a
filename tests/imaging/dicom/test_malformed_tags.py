"""A readable file with a malformed element is loaded, or refused with the element's keyword and without its value."""

import pytest

from tests.support.dicom_builders import make_rtstruct, make_seg, set_raw_value, write_datasets
from tests.support.lesion_loading import MASK, assert_lesion_equal, get_load_error, load_single_lesion

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_decimal_commas_are_accepted(tmp_path, ct_slices):
    rtstruct = make_rtstruct(ct_slices, {"GTV": MASK})
    for dataset in (*ct_slices, *rtstruct.ROIContourSequence[0].ContourSequence):
        for element in [element for element in dataset if element.VR == "DS"]:
            values = element.value if element.VM > 1 else [element.value]
            set_raw_value(
                dataset, element.tag, "\\".join(f"{value:.4f}" for value in values).replace(".", ",").encode()
            )
    lesion = load_single_lesion(write_datasets(tmp_path, *ct_slices, rtstruct))
    assert_lesion_equal(lesion)
    assert lesion.slice_thickness_mm == 2.5


@pytest.mark.parametrize("keyword", ["SliceThickness", "PixelSpacing", "ImagePositionPatient", "RescaleSlope"])
def test_invalid_number_is_named(tmp_path, ct_slices, keyword):
    seg = make_seg(ct_slices, {"GTV": MASK})
    for dataset in ct_slices:
        set_raw_value(dataset, keyword, b"Secret")
    message = get_load_error(write_datasets(tmp_path, *ct_slices, seg))
    assert f"has no valid {keyword}" in message
    assert "corrupt" not in message


@pytest.mark.parametrize(
    "keyword", ["Rows", "BitsAllocated", "BitsStored", "PixelRepresentation", "PhotometricInterpretation"]
)
def test_missing_pixel_attribute_is_named(tmp_path, ct_slices, keyword):
    del ct_slices[7][keyword]
    message = get_load_error(write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK})))
    assert f"has no valid {keyword}" in message


def test_repeated_roi_number_is_rejected(tmp_path, ct_slices):
    masks = {"GTV-1": MASK, "GTV-2": MASK}
    seg, rtstruct = make_seg(ct_slices, masks), make_rtstruct(ct_slices, masks)
    seg.SegmentSequence[1].SegmentNumber = rtstruct.StructureSetROISequence[1].ROINumber = 1
    message = get_load_error(write_datasets(tmp_path, *ct_slices, seg, rtstruct))
    assert "several ROIs with SegmentNumber 1" in message
    assert "several ROIs with ROINumber 1" in message


def test_missing_roi_number_is_named(tmp_path, ct_slices):
    rtstruct = make_rtstruct(ct_slices, {"GTV": MASK})
    rtstruct.StructureSetROISequence[0].ROINumber = None
    assert "has no valid ROINumber" in get_load_error(write_datasets(tmp_path, *ct_slices, rtstruct))
