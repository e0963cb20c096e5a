"""Outlines that depend on their references to source frames, and outlines on a single slice."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.imaging.files import load_files
from tests.support.dicom_builders import (
    make_dataset,
    make_image_reference,
    make_multiframe,
    make_rtstruct,
    make_seg,
    make_series,
    make_two_phase_multiframe,
    write_datasets,
)
from tests.support.lesion_loading import IMAGE, MASK, assert_lesion_equal, get_load_error, load_single_lesion, to_array

MASK_SLICES = np.flatnonzero(to_array(MASK).any(axis=(1, 2))).tolist()


def make_seg_with_sources(slices, references, *, has_geometry, **reference_tags):
    seg = make_seg(slices, {"GTV": MASK})
    for group, reference in zip(seg.PerFrameFunctionalGroupsSequence, references, strict=True):
        reference.update(reference_tags)
        group.DerivationImageSequence = [make_dataset(SourceImageSequence=[reference])]
        if not has_geometry:
            del group.PlanePositionSequence
    if not has_geometry:
        del seg.SharedFunctionalGroupsSequence, seg.FrameOfReferenceUID
    return seg


@pytest.mark.parametrize("phase", [1, 2])
@pytest.mark.parametrize("kind", ["RTSTRUCT", "SEG", "SEG without geometry"])
def test_referenced_frame_number_selects_the_phase(tmp_path, kind, phase):
    multiframe = make_two_phase_multiframe(IMAGE, IMAGE + 50)
    references = [make_image_reference(multiframe, 16 * (phase - 1) + k + 1) for k in MASK_SLICES]
    if kind == "RTSTRUCT":
        outline = make_rtstruct([multiframe], {"GTV": MASK})
        for contour, reference in zip(outline.ROIContourSequence[0].ContourSequence, references, strict=True):
            contour.ContourImageSequence = [reference]
    else:
        outline = make_seg_with_sources([multiframe], references, has_geometry=kind == "SEG")
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, multiframe, outline)), IMAGE + 50 * (phase - 1))


def test_seg_without_geometry_is_placed_on_its_source_images(tmp_path, ct_slices):
    seg = make_seg_with_sources(
        ct_slices, [make_image_reference(ct_slices[k]) for k in MASK_SLICES], has_geometry=False
    )
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *ct_slices, seg)))


def test_seg_without_geometry_requires_preserved_locations(tmp_path, ct_slices):
    references = [make_image_reference(ct_slices[k]) for k in MASK_SLICES]
    seg = make_seg_with_sources(ct_slices, references, has_geometry=False, SpatialLocationsPreserved="NO")
    assert "SpatialLocationsPreserved" in get_load_error(write_datasets(tmp_path, *ct_slices, seg))


def test_seg_without_geometry_requires_frame_numbers_in_a_multi_frame_image(tmp_path, ct_slices):
    multiframe = make_multiframe(ct_slices)
    seg = make_seg_with_sources(
        [multiframe], [make_image_reference(multiframe) for _ in MASK_SLICES], has_geometry=False
    )
    assert "references no slice" in get_load_error(write_datasets(tmp_path, multiframe, seg))


@pytest.mark.parametrize("step", [1, 2])
def test_interpolated_contours_are_closed(tmp_path, ct_slices, step):
    rtstruct = make_rtstruct(ct_slices, {"GTV": MASK})
    with pytest.warns(UserWarning, match="exceeds the maximum length"):
        for contour in rtstruct.ROIContourSequence[0].ContourSequence[::step]:
            contour.ContourGeometricType = "INTERPOLATED_PLANAR"
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *ct_slices, rtstruct)))


@pytest.mark.parametrize(("first_column", "is_cut"), [(0, False), (15, True)])
def test_single_slice_is_cut_only_in_plane(tmp_path, make_outline, first_column, is_cut):
    image, mask = IMAGE[first_column:, :, 7:8], MASK[first_column:, :, 7:8]
    slices = make_series(image)
    lesion = load_single_lesion(write_datasets(tmp_path / "dicom", *slices, make_outline(slices, mask)))
    sitk.WriteImage(image, tmp_path / "image.nii")
    sitk.WriteImage(mask, tmp_path / "mask.nii")
    file_lesion = load_files(tmp_path / "image.nii", tmp_path / "mask.nii", lesion_id="a")
    assert lesion.cut_by_field_of_view == file_lesion.cut_by_field_of_view == is_cut
