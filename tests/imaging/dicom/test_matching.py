"""Matching of an outline with its image series."""

import pytest
import SimpleITK as sitk
from pydicom import uid

from reliomics.imaging.inventory import find_outlines
from tests.support.dicom_builders import make_seg, make_series, write_datasets
from tests.support.lesion_loading import (
    IMAGE,
    MASK,
    assert_lesion_equal,
    get_load_error,
    load_lesions,
    load_single_lesion,
)


def make_sibling_series(ct_slices, image=IMAGE + 100, **tags):
    """Create another series of the study, in the same frame of reference."""
    return make_series(
        image,
        StudyInstanceUID=ct_slices[0].StudyInstanceUID,
        FrameOfReferenceUID=ct_slices[0].FrameOfReferenceUID,
        **tags,
    )


def regenerate_uids(dataset, keyword):
    for element in dataset.iterall():
        if element.keyword == keyword:
            element.value = uid.generate_uid()
    return dataset


def remove_references(dataset):
    dataset.pop("ReferencedSeriesSequence", None)
    dataset.pop("ReferencedFrameOfReferenceSequence", None)
    return dataset


@pytest.mark.parametrize("keyword", ["ReferencedSOPInstanceUID", "SeriesInstanceUID"])
def test_either_instance_or_series_reference_is_sufficient(tmp_path, ct_slices, make_outline, keyword):
    assert_lesion_equal(
        load_single_lesion(
            write_datasets(
                tmp_path, *make_sibling_series(ct_slices), *ct_slices, regenerate_uids(make_outline(ct_slices), keyword)
            )
        )
    )


def test_repeated_references(tmp_path, ct_slices):
    outline = make_seg(ct_slices + ct_slices, {"GTV": MASK})
    outline.ReferencedSeriesSequence.append(outline.ReferencedSeriesSequence[0])
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *ct_slices, outline)))


def test_unreferenced_outline_matches_by_frame_of_reference_and_extent(tmp_path, ct_slices, make_outline):
    distant_image = sitk.Image(IMAGE)
    distant_image.SetOrigin((0, 0, 900))
    write_datasets(
        tmp_path,
        *make_series(IMAGE + 100),
        *make_sibling_series(ct_slices, distant_image),
        *ct_slices,
        remove_references(make_outline(ct_slices)),
    )
    assert_lesion_equal(load_single_lesion(tmp_path))


def test_ambiguous_series_requires_selection(tmp_path, ct_slices, make_outline):
    other = make_sibling_series(ct_slices, SeriesDescription="Venous")
    message = get_load_error(write_datasets(tmp_path, *ct_slices, *other, remove_references(make_outline(ct_slices))))
    assert "matches 2 series: pass --series" in message
    assert f"{other[0].SeriesInstanceUID} (CT, Venous)" in message
    assert_lesion_equal(load_single_lesion(tmp_path, series_uids=[other[0].SeriesInstanceUID]), IMAGE + 100)
    assert "no image series has the SeriesInstanceUID '1.2'" in get_load_error(tmp_path, series_uids=["1.2"])


def test_substitute_series_requires_explicit_selection(tmp_path, ct_slices, make_outline):
    other = make_sibling_series(ct_slices)
    message = get_load_error(write_datasets(tmp_path, *other, make_outline(ct_slices)))
    assert f"({ct_slices[0].SeriesInstanceUID}) is not in the input" in message
    assert f"--series with one of {other[0].SeriesInstanceUID}" in message
    assert "is not in the input" in get_load_error(tmp_path, select_series=lambda _: [other[0].SeriesInstanceUID])
    assert_lesion_equal(load_single_lesion(tmp_path, series_uids=[other[0].SeriesInstanceUID]), IMAGE + 100)


def test_unmatched_outline_is_rejected(tmp_path, ct_slices, make_outline):
    assert "matches no series" in get_load_error(
        write_datasets(tmp_path, *make_series(IMAGE), remove_references(make_outline(ct_slices)))
    )


def test_frame_of_reference_mismatch_is_rejected(tmp_path, ct_slices, make_outline):
    outline = regenerate_uids(make_outline(ct_slices), "ReferencedSOPInstanceUID")
    for dataset in ct_slices:
        dataset.FrameOfReferenceUID = "1.2.3"
    assert "the outline has FrameOfReferenceUID" in get_load_error(write_datasets(tmp_path, *ct_slices, outline))


def test_patient_id_mismatch_is_rejected(tmp_path, ct_slices, make_outline):
    outline = make_outline(ct_slices)
    outline.PatientID = "P002"
    assert "PatientID 'P002'" in get_load_error(write_datasets(tmp_path, *ct_slices, outline))


def test_series_selector_receives_one_header_per_series(tmp_path, ct_slices, make_outline):
    other = make_sibling_series(ct_slices, SeriesDescription="Venous")
    write_datasets(
        tmp_path, *ct_slices, *other, make_outline(ct_slices, name="GTV plain"), make_outline(other, name="GTV venous")
    )

    def select_venous_series(headers):
        assert len(headers) == 2
        return [header.SeriesInstanceUID for header in headers if header.get("SeriesDescription") == "Venous"]

    with find_outlines(tmp_path, select_series=select_venous_series) as inventory:
        assert [outline.roi for outline in inventory.outlines] == ["GTV venous"]
        assert (inventory.skipped_roi_names, len(inventory.series)) == (("GTV plain",), 2)
    assert len(load_lesions(tmp_path)) == 2
    assert "no outline belongs to the selected series" in get_load_error(tmp_path, select_series=lambda _: [])
