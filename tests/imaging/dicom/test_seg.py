"""Parsing of DICOM Segmentation objects."""

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from tests.support.dicom_builders import NEOPLASM, make_image_like, make_seg, make_series, make_tumour, write_datasets
from tests.support.lesion_loading import (
    IMAGE,
    MASK,
    assert_lesion_equal,
    get_load_error,
    load_lesions,
    load_single_lesion,
    to_array,
)

SMALL_MASK = make_tumour(radius_mm=5)[1]


def get_pixel_measures(dataset):
    return dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]


def resample_to_image(mask):
    return sitk.Resample(mask, IMAGE, interpolator=sitk.sitkNearestNeighbor)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("omit_empty", [True, False])
def test_segmentation_types(tmp_path, ct_slices, kind, omit_empty):
    assert_lesion_equal(
        load_single_lesion(
            write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK}, kind, omit_empty=omit_empty))
        )
    )


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segmentations_written_by_highdicom(tmp_path, ct_slices, kind):
    import highdicom as hd
    from pydicom.sr.codedict import codes

    description = hd.seg.SegmentDescription(1, "Region", codes.SCT.Tissue, codes.SCT.Neoplasm, "MANUAL")
    seg = hd.seg.Segmentation(
        ct_slices, to_array(MASK), kind, [description], hd.UID(), 2, hd.UID(), 1, "Maker", "Model", "1", "1"
    )
    lesion = load_single_lesion(write_datasets(tmp_path, *ct_slices, seg))
    assert_lesion_equal(lesion)
    assert lesion.is_tumour


def test_fractional_seg_is_thresholded_at_half_maximum(tmp_path, ct_slices):
    seg = make_seg(ct_slices, {"GTV": make_image_like(MASK, np.where(to_array(MASK), 50, 49) / 255)}, "FRACTIONAL")
    assert "no voxel reaches half of MaximumFractionalValue" in get_load_error(
        write_datasets(tmp_path / "faint", *ct_slices, seg)
    )
    seg.MaximumFractionalValue = 100
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path / "scaled", *ct_slices, seg)))


def test_overlapping_segments_with_same_label_are_distinct(tmp_path, ct_slices):
    lesions = load_lesions(
        write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, [("Nodule", MASK), ("Nodule", SMALL_MASK)]))
    )
    assert len({lesion.lesion_id for lesion in lesions}) == 2
    for lesion in lesions:
        assert_lesion_equal(lesion, IMAGE, [MASK, SMALL_MASK][lesion.dicom.roi_number - 1])


def test_labels_of_a_label_map(tmp_path, ct_slices):
    rim = make_image_like(MASK, to_array(MASK) > to_array(SMALL_MASK))
    write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"Oedema": rim, "Core": SMALL_MASK}, "LABELMAP"))
    assert_lesion_equal(load_single_lesion(tmp_path, rois=["core"]), IMAGE, SMALL_MASK)
    assert_lesion_equal(load_single_lesion(tmp_path, rois=["oedema"]), IMAGE, rim)


def test_frames_in_any_order_and_not_on_byte_boundaries(tmp_path):
    image, mask = make_tumour(size=(37, 35, 16))
    slices = make_series(image)
    seg = make_seg(slices, {"GTV": sitk.Flip(mask, [False, False, True])})
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *slices, seg)), image, mask)


@pytest.mark.parametrize(
    "declared_tags", [{}, {"SliceThickness": 5}, {"SpacingBetweenSlices": 5}, {"SpacingBetweenSlices": 1}]
)
def test_omitted_frames_with_any_declared_spacing(tmp_path, ct_slices, declared_tags):
    voxels = to_array(MASK)
    voxels[7:9] = 0
    seg = make_seg(ct_slices, {"GTV": make_image_like(MASK, voxels)})
    del get_pixel_measures(seg).SpacingBetweenSlices
    get_pixel_measures(seg).update(declared_tags)
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *ct_slices, seg)), IMAGE, make_image_like(MASK, voxels)
    )


def test_cropped_grid(tmp_path, ct_slices):
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK[5:35, 3:30, 2:]})))
    )


def test_finer_grid(tmp_path, ct_slices):
    fine = sitk.Expand(MASK, [2, 3, 2], sitk.sitkNearestNeighbor)
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": fine}))))


@pytest.mark.parametrize("has_spacing", [True, False])
def test_coarser_grid(tmp_path, ct_slices, has_spacing):
    coarse = sitk.BinShrink(MASK * 255, [2, 2, 2]) > 100
    seg = make_seg(ct_slices, {"GTV": coarse})
    if not has_spacing:
        del get_pixel_measures(seg).SpacingBetweenSlices
    expected = to_array(coarse).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *ct_slices, seg)), IMAGE, make_image_like(MASK, expected)
    )


def test_oblique_grid(tmp_path, ct_slices):
    rotated = make_tumour(size=(50, 50, 40), spacing=(0.6, 0.6, 0.7), origin=(-11, -34, 103))[1]
    rotated.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.1, 0.05, 0.3).GetMatrix())
    assert to_array(resample_to_image(rotated)).sum() > 1000
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": rotated}))),
        IMAGE,
        resample_to_image(rotated),
    )


def test_alternate_slices_without_declared_spacing_are_rejected(tmp_path, ct_slices):
    voxels = to_array(MASK)
    voxels[::2] = 0
    seg = make_seg(ct_slices, {"GTV": make_image_like(MASK, voxels)})
    del get_pixel_measures(seg).SpacingBetweenSlices
    assert "only one slice in 2" in get_load_error(write_datasets(tmp_path, *ct_slices, seg))


def test_empty_segment(tmp_path, ct_slices):
    assert "is empty" in get_load_error(
        write_datasets(tmp_path / "a", *ct_slices, make_seg(ct_slices, {"GTV": MASK * 0}, omit_empty=False))
    )
    write_datasets(tmp_path / "b", *ct_slices, make_seg(ct_slices, {"GTV-1": MASK, "GTV-2": MASK * 0}))
    assert_lesion_equal(load_single_lesion(tmp_path / "b"))
    assert "'GTV-2' is empty" in get_load_error(tmp_path / "b", rois=["GTV-2"])


def test_codes_classify_segments_with_uninformative_labels(tmp_path, ct_slices):
    write_datasets(
        tmp_path, *ct_slices, make_seg(ct_slices, {"Segment_1": MASK, "Heart": MASK}, property_type=NEOPLASM)
    )
    write_datasets(
        tmp_path, make_seg(ct_slices, {"Segment_2": MASK, "Tumor": MASK}, property_type=("10200004", "SCT", "Liver"))
    )
    assert {lesion.roi for lesion in load_lesions(tmp_path)} == {"Segment_1", "Tumor"}


def test_run_length_encoded_fractions(tmp_path, ct_slices):
    seg = make_seg(ct_slices, {"GTV": MASK}, "FRACTIONAL")
    seg.compress(uid.RLELossless)
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *ct_slices, seg)))


def test_pixel_data_length_mismatch_is_rejected(tmp_path, ct_slices):
    seg = make_seg(ct_slices, {"GTV": MASK})
    seg.Columns -= 1
    assert "but Rows, Columns" in get_load_error(write_datasets(tmp_path, *ct_slices, seg))
