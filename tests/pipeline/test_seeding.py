import numpy as np
import pytest

import reliomics
from reliomics.cohort.study import Study
from reliomics.phantom import lung_phantom, write_dicom
from tests.support.cli import run_command


@pytest.mark.parametrize("profile", ["lung-ct", "generic-ct"])
def test_run_and_extract_give_a_lesion_the_same_draws(tmp_path, run, profile):
    (dicom_directory := tmp_path / "dicom").mkdir()
    write_dicom(*lung_phantom(np.random.default_rng(0), whole_chest=False), dicom_directory)
    options = ["--profile", profile, "--seed", "3", "--outlines", "6"]
    assert run_command("extract", dicom_directory, "-o", tmp_path / "study", "--jobs", 1, *options) == 0
    study = Study.open(tmp_path / "study")
    extracted_draws = study.draws()[study.given.columns].to_numpy()

    (assessment,) = reliomics.assess(dicom_directory, profile, seed=3, outlines=6)
    np.testing.assert_allclose(assessment.measurement.features.iloc[1:], extracted_draws, rtol=1e-9)
    written = run(dicom_directory, *options).features
    np.testing.assert_allclose(written["mean"], extracted_draws.mean(axis=0), rtol=1e-6, atol=1e-12)
    (reseeded,) = reliomics.assess(dicom_directory, profile, seed=4, outlines=6)
    assert not np.allclose(reseeded.measurement.features.iloc[1:], extracted_draws)
