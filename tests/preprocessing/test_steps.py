import numpy as np
import pytest
import SimpleITK as sitk
import yaml

from reliomics.core.errors import InputError
from reliomics.preprocessing.mr import intensity
from reliomics.preprocessing.resampling import Resample
from reliomics.preprocessing.steps import ZScore, apply_steps
from reliomics.profiles.profile import Profile, load_profile
from tests.support.synthetic_heads import make_brain, make_image

BRAIN = make_brain()


def load_profile_with_steps(tmp_path, *steps):
    (tmp_path / "p.yaml").write_text(yaml.safe_dump({"name": "p", "preprocessing": list(steps), "features": {}}))
    return load_profile(tmp_path / "p.yaml")


def test_profile_stores_landmarks_instead_of_reference_image(tmp_path):
    sitk.WriteImage(make_image(BRAIN), tmp_path / "reference.nrrd")
    settings = load_profile_with_steps(tmp_path, {"step": "match-histogram", "reference": "reference.nrrd"}).settings
    Profile(settings).save(tmp_path / "saved")
    (tmp_path / "reference.nrrd").unlink()
    assert load_profile(tmp_path / "saved").settings.preprocessing[0].landmarks == pytest.approx(
        intensity.compute_landmarks(make_image(BRAIN))
    )


def test_step_names_are_case_insensitive(tmp_path):
    steps = load_profile_with_steps(tmp_path, {"step": "N4"}, {"step": "Skull_Strip"}).settings.preprocessing
    assert [step.step for step in steps] == ["n4", "skull-strip"]


def test_atlas_path_is_relative_to_settings_file(tmp_path):
    step = load_profile_with_steps(tmp_path, {"step": "register", "atlas": "atlas.nii"}).settings.preprocessing[0]
    assert step.files == (tmp_path / "atlas.nii",)


@pytest.mark.parametrize(
    ("step", "expected_message"),
    [
        ({"step": "register"}, "either column or atlas"),
        ({"step": "skull-strip", "atlas": "a.nii"}, "atlas with atlas_mask"),
        ({"step": "match-histogram", "landmarks": [0, 2, 1, 3]}, "must be non-decreasing"),
        ({"step": "n4", "shrink": 4}, "unknown key"),
    ],
)
def test_invalid_step_is_rejected(tmp_path, step, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_profile_with_steps(tmp_path, step)


@pytest.mark.parametrize(("slice_count", "steps"), [(1, []), (5, [Resample(spacing_mm=(2, 2, 0))])])
def test_original_slices_are_not_shifted(slice_count, steps):
    cropped = BRAIN[18 : 18 + slice_count]
    image, mask = next(apply_steps(steps, make_image(cropped), make_image(cropped == 25), shifts=[(0.25, 0.25, 0.5)]))
    assert (image.GetOrigin()[2], image.GetDepth()) == (0, slice_count)
    assert sitk.GetArrayFromImage(mask).any()


def test_whole_image_steps_run_once_for_all_shifts(monkeypatch):
    calls = []
    monkeypatch.setattr(intensity, "apply_z_score", lambda image, scale: calls.append(scale) or image)
    steps = [ZScore(), Resample(spacing_mm=(2, 2, 2))]
    results = list(apply_steps(steps, make_image(BRAIN), make_image(BRAIN == 25), shifts=[(0, 0, 0), (0.25, 0, 0)]))
    assert len(calls) == 1
    assert np.subtract(results[1][0].GetOrigin(), results[0][0].GetOrigin()) % 2 == pytest.approx([0.5, 0, 0])
