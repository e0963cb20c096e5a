"""A bundle's result lies on the image's own grid, and an invalid bundle is refused."""

import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.segmentation.bundle import load_segmenter
from reliomics.segmentation.lesions import select_labels
from tests.support.bundles import make_phantom, write_bundle
from tests.support.overlap import compute_dice


@pytest.mark.parametrize(("orientation", "omitted_steps"), [("LPS", ()), ("PIL", ()), ("SLA", ("Invertd",))])
def test_labels_return_to_the_grid_of_the_image(tmp_path, orientation, omitted_steps):
    image, masks = make_phantom(seed=99)
    expected = sitk.GetImageFromArray((masks[0] | masks[1]).astype("uint8"))
    expected.CopyInformation(image)
    segmenter = load_segmenter(write_bundle(tmp_path, omitted_steps=omitted_steps))
    labels = segmenter.segment(sitk.DICOMOrient(image, orientation), "cpu")
    assert compute_dice(labels == 1, sitk.GetArrayFromImage(sitk.DICOMOrient(expected, orientation)) == 1) > 0.85
    assert not (tmp_path / "eval").exists()


def test_probabilities_are_not_taken_for_labels(tmp_path):
    with pytest.raises(InputError, match="AsDiscreted"):
        load_segmenter(write_bundle(tmp_path, omitted_steps=["AsDiscreted"])).segment(make_phantom()[0], "cpu")


def test_invalid_bundles_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a MONAI bundle"):
        load_segmenter(tmp_path)
    with pytest.raises(InputError, match="modality"):
        load_segmenter(write_bundle(tmp_path / "unstated", modality="n/a"))
    with pytest.raises(InputError, match="Missing key"):
        load_segmenter(write_bundle(tmp_path / "untrained", weights={})).segment(make_phantom()[0], "cpu")


def test_tumour_labels_are_selected_unless_others_are_named():
    names = {1: "pancreas", 2: "pancreatic tumor"}
    assert select_labels(names, ()) == {2: "pancreatic tumor"}
    assert select_labels(names, ["Pancreas"]) == {1: "pancreas"}
    with pytest.raises(InputError, match="--roi"):
        select_labels({1: "liver", 2: "spleen"}, ())
