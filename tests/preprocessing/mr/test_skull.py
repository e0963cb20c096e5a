import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.files import read_image
from reliomics.imaging.masks import compute_volume_mm3
from reliomics.preprocessing.mr.skull import segment_brain_by_morphology
from reliomics.preprocessing.mr.steps import SkullStrip
from reliomics.preprocessing.mr.tissue import segment_foreground
from tests.support.overlap import compute_dice
from tests.support.synthetic_heads import embed_in_head, make_brain, make_image

HEAD, BRAIN = embed_in_head(make_brain(grey=85))
NO_LESION = make_image(np.zeros(HEAD.shape, bool))


def compute_retained_mask(step, head=HEAD, lesion=NO_LESION, **auxiliary_images):
    return sitk.GetArrayFromImage(step.apply(make_image(head), lesion, auxiliary_images)[0]) != 0


@pytest.mark.parametrize("has_zero_background", [False, True])
def test_morphology_segments_brain(has_zero_background):
    head = HEAD * sitk.GetArrayFromImage(segment_foreground(make_image(HEAD))) if has_zero_background else HEAD
    assert compute_dice(compute_retained_mask(SkullStrip(), head), BRAIN) > 0.95


def test_stripped_image_is_unchanged():
    brain = make_brain()
    assert (compute_retained_mask(SkullStrip(), brain, make_image(brain == 25)) == (brain > 0)).all()


def test_atlas_with_different_size_and_origin_segments_brain(tmp_path):
    atlas, atlas_brain = embed_in_head(make_brain(seed=5, size=(39, 44, 43)), seed=5)
    for name, voxels in (("head", atlas), ("brain", atlas_brain)):
        image = make_image(voxels)
        image.SetOrigin((40, -25, 60))
        sitk.WriteImage(image, tmp_path / f"{name}.nrrd")
    assert (
        compute_dice(
            compute_retained_mask(SkullStrip(atlas=tmp_path / "head.nrrd", atlas_mask=tmp_path / "brain.nrrd")), BRAIN
        )
        > 0.96
    )


def test_supplied_mask_is_used_and_lesion_is_retained():
    lesion = np.zeros(HEAD.shape, bool)
    lesion[20:24, 20:24, 2:8] = True
    assert (
        compute_retained_mask(SkullStrip(column="bm"), lesion=make_image(lesion), bm=make_image(BRAIN))
        == BRAIN | lesion
    ).all()
    with pytest.raises(InputError, match="only a cohort table"):
        compute_retained_mask(SkullStrip(column="bm"))


def test_morphology_removes_scalp_and_eyes_from_real_head(real_data):
    head = read_image(real_data / "brain" / "brain2_image.nrrd")
    brain = segment_brain_by_morphology(head)
    voxels, brain_mask = sitk.GetArrayFromImage(head), sitk.GetArrayFromImage(brain) != 0
    fat = voxels > 2 * np.median(voxels[brain_mask])
    assert 1_300_000 < compute_volume_mm3(brain) < 1_750_000
    assert brain_mask[fat].mean() < 0.02
    assert brain_mask[9:16, 80:190, 80:200].all()
