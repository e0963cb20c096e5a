"""An outline that is transferred to another series is validated like one that was drawn on it."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.files import ImageSource
from tests.support.dicom_builders import make_image_like, make_seg, make_series, write_datasets
from tests.support.lesion_loading import IMAGE, MASK, assert_lesion_equal, load_single_lesion, to_array

FRAME_TAGS = {"FrameOfReferenceUID": "1.2.3", "SeriesInstanceUID": "1.2.4"}


def transfer_to_series(directory, target_slices, source_image=IMAGE):
    source_slices = make_series(source_image, FrameOfReferenceUID=FRAME_TAGS["FrameOfReferenceUID"])
    write_datasets(directory / "source", *source_slices, make_seg(source_slices, {"GTV": MASK}))
    with ImageSource(write_datasets(directory / "target", *target_slices)) as target:
        return target.transfer_outline(load_single_lesion(directory / "source"))


@pytest.mark.parametrize("order", ["LPS", "PIR"])
def test_outline_keeps_its_position(tmp_path, order):
    lesion = transfer_to_series(tmp_path, make_series(sitk.DICOMOrient(IMAGE + 1024, order), "MR", **FRAME_TAGS))
    assert_lesion_equal(lesion, IMAGE + 1024)
    assert (lesion.modality, lesion.series_uid, lesion.cut_by_field_of_view) == ("MR", "1.2.4", False)


def test_outline_cut_by_its_own_series_stays_flagged(tmp_path):
    assert transfer_to_series(tmp_path, make_series(IMAGE, **FRAME_TAGS), IMAGE[:, :, :9]).cut_by_field_of_view


def test_padding_is_excluded_from_the_mask(tmp_path):
    values = to_array(IMAGE)
    values[..., :14] = -3024
    lesion = transfer_to_series(tmp_path, make_series(make_image_like(IMAGE, values), signed=True, **FRAME_TAGS))
    np.testing.assert_array_equal(to_array(lesion.mask), to_array(MASK) * (np.arange(40) >= 14))
    assert lesion.cut_by_field_of_view


def test_erased_slice_is_rejected(tmp_path):
    slices = make_series(IMAGE + 1024, "PT", **FRAME_TAGS)
    slices[7].RescaleSlope = 0
    with pytest.raises(InputError, match="within the outline has RescaleSlope 0"):
        transfer_to_series(tmp_path, slices)


def test_series_with_two_stacks_is_rejected(tmp_path):
    slices = [*make_series(IMAGE, **FRAME_TAGS), *make_series(sitk.DICOMOrient(IMAGE + 100, "LIP"), **FRAME_TAGS)]
    with pytest.raises(InputError, match="2 stacks"):
        transfer_to_series(tmp_path, slices)
