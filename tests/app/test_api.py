"""The public functions: their argument types, errors and reprs."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

import reliomics
from tests.support.ct_cohorts import write_cohort
from tests.support.dicom_builders import make_tumour

PARAMS = {"featureClass": {"firstorder": ["Mean"], "shape": ["VoxelVolume"]}}


def test_extract_takes_a_data_frame_and_prints_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(write_cohort(tmp_path, 2))

    study = reliomics.extract(
        pd.read_csv("cohort.csv", dtype=str), "study", profile="settings.yaml", outlines=3, jobs=1
    )

    assert repr(study) == "Study('study', lesions=2, patients=2, features=3)"
    assert len(study.draws()) == 6
    assert capfd.readouterr().err == ""


def test_data_frame_keeps_its_ids_and_text_and_is_named_in_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1.2").mkdir()
    table = pd.DataFrame({"patient_id": ["1.2", "1.3"], "note": "Long. " * 99 + "text", 0: [1.5, 2.5]})

    study = reliomics.import_features(table, "study", features=[0], delta=np.False_)

    assert study.lesions[["patient_id", "note"]].to_numpy().tolist() == table.iloc[:, :2].to_numpy().tolist()
    with pytest.raises(reliomics.InputError, match=r"^the data frame has no column 'patient_id'"):
        reliomics.import_features(table.iloc[:, 1:], "study")
    with pytest.raises(reliomics.InputError, match="got ndarray"):
        reliomics.import_features(table.to_numpy(), "study")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fold": 3}, "no option 'fold'"), ({"folds": "many"}, "--folds"), ({"folds": [3, 5]}, "takes one value, got 2")],
)
def test_invalid_option_raises_input_error(tmp_path, options, message):
    with pytest.raises(reliomics.InputError, match=message):
        reliomics.train(tmp_path, tmp_path / "profile", **options)


def test_features_are_equal_for_paths_arrays_and_images(tmp_path):
    image, mask = make_tumour()
    sitk.WriteImage(image, tmp_path / "image.nrrd")
    sitk.WriteImage(sitk.Flip(mask[2:, 3:, 1:], [True, False, False]), tmp_path / "cropped.nrrd")
    voxels, is_inside = sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(mask) > 0

    tables = [
        reliomics.extract_features(image, mask, PARAMS),
        reliomics.extract_features(tmp_path / "image.nrrd", str(tmp_path / "cropped.nrrd"), PARAMS),
        reliomics.extract_features(voxels, is_inside, PARAMS, spacing_mm=(2.5, 1.0, 0.8)),
    ]

    for table in tables:
        assert table.iloc[0].tolist() == pytest.approx([2 * is_inside.sum(), voxels[is_inside].mean()])


def test_outlines_are_equal_for_paths_arrays_and_images(tmp_path):
    image, mask = make_tumour(spacing=(1.0, 1.0, 2.5), origin=(0.0, 0.0, 0.0))
    sitk.WriteImage(image, tmp_path / "image.nrrd")
    sitk.WriteImage(mask, tmp_path / "mask.nrrd")
    options = {"n": 2, "sampler": "geometric"}

    expected = reliomics.sample_outlines(image, mask, **options)
    from_paths = reliomics.sample_outlines(tmp_path / "image.nrrd", tmp_path / "mask.nrrd", **options)
    from_arrays = reliomics.sample_outlines(
        *map(sitk.GetArrayFromImage, (image, mask)), spacing_mm=(2.5, 1, 1), **options
    )

    np.testing.assert_array_equal(from_paths, expected)
    np.testing.assert_array_equal(from_arrays, expected)


def test_mask_on_another_grid_is_rejected():
    image, mask = make_tumour()
    mask.SetOrigin(np.add(mask.GetOrigin(), 0.3))

    with pytest.raises(reliomics.InputError, match="another grid"):
        reliomics.extract_features(image, mask, PARAMS)


def test_selector_uses_only_the_training_lesions(tmp_path):
    rng = np.random.default_rng(0)
    first = pd.DataFrame(rng.normal(size=(40, 3)), columns=["stable", "noisy", "partly"])
    first.insert(0, "patient_id", [f"P{number:02}" for number in range(40)])
    noise = rng.normal(0, 2, 40)
    second = first.assign(noisy=first["noisy"] + noise, partly=first["partly"] + noise * (np.arange(40) < 20))
    table = pd.concat([first.assign(reader="a"), second.assign(reader="b")])
    study = reliomics.import_features(table, tmp_path / "study", features="*")
    pipeline = make_pipeline(reliomics.ReliabilitySelector(study), LogisticRegression())
    halves = np.arange(20), np.arange(20, 40)

    results = cross_validate(pipeline, study.given, np.arange(40) % 2, cv=[halves, halves[::-1]], return_estimator=True)

    selected = [fitted[0].get_feature_names_out().tolist() for fitted in results["estimator"]]
    assert selected == [["stable"], ["stable", "partly"]]
