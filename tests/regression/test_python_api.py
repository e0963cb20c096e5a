"""Every Python name that the docs show, called with its documented keywords and read by its documented attributes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

import reliomics
from reliomics.cohort.study import Study
from reliomics.features import FeatureSettings, compile_kernels
from reliomics.features.ibsi import ibsi_code
from reliomics.imaging.files import load_files
from reliomics.imaging.inventory import find_outlines
from reliomics.phantom import lung_phantom
from tests.support.snapshots import convert_table

MEAN = "original_firstorder_Mean"


@pytest.fixture(scope="module")
def phantom():
    return lung_phantom(np.random.default_rng(0), whole_chest=False)


def test_assess_matches_run():
    expected = pd.read_csv("results/run-covariates/report.csv").set_index("roi").loc["GTV"]
    Path("models/profiles").mkdir(parents=True)
    shutil.copytree("profile-covariates", "models/profiles/local")
    (lesion,) = reliomics.assess(
        "case",
        profile="local",
        rois=["GTV"],
        outlines=4,
        seed=1,
        device="cpu",
        sampler="geometric",
        engine="reliomics",
        models=Path("models"),
        series=[expected["series_uid"]],
        phase=None,
        covariates={"age": "71", "stage": "II", "scanner": "Y"},
    )
    assert (lesion.roi, lesion.status) == ("GTV", "ok")
    assert lesion.volume_mm3 == pytest.approx(expected["volume_mm3"])
    assert lesion.risk.percentile == pytest.approx(expected["risk_percentile"], rel=1e-5)
    assert 0 < len(lesion.features.query("reliable")) < len(lesion.features)


def test_assess_raises_input_error_for_a_directory_without_dicom():
    with pytest.raises(reliomics.InputError):
        reliomics.assess("readers")


def test_sample_outlines(phantom, check_snapshot):
    image, mask = phantom
    voxel_counts = {}
    for sampler in ("learned", "geometric", "erode-dilate", "phiseg"):
        slab = np.s_[:, :, 12:14]
        masks = reliomics.sample_outlines(image[slab], mask[slab], n=4, seed=0, sampler=sampler)
        assert (masks.dtype, masks.shape[1:]) == (bool, image[slab].GetSize()[::-1])
        voxel_counts[sampler] = masks.sum(axis=(1, 2, 3), dtype=float).tolist()
    check_snapshot("sample_outlines", voxel_counts, tolerance=2e-3)


def test_extract_features(phantom, check_snapshot):
    image, mask = phantom
    labels = sitk.GetArrayFromImage(mask)[None]
    masks = np.concatenate([labels, np.roll(labels, 2, axis=3)]) != 0
    params = {"setting": {"binWidth": 25}}
    Path("params.yaml").write_text(yaml.safe_dump(params))
    compile_kernels()

    table = reliomics.extract_features(image, masks, params)
    check_snapshot("extract_features", convert_table(table))
    assert reliomics.extract_features(image, labels, "params.yaml").iloc[0][MEAN] == pytest.approx(table[MEAN][0])
    cropped = reliomics.extract_features(
        image=image,
        masks=masks[:, 1:, 2:, 3:],
        params=params,
        threads=1,
        names=[MEAN],
        engine="reliomics",
        start=(1, 2, 3),
    )
    pd.testing.assert_frame_equal(cropped, table[[MEAN]])


def test_ibsi_code():
    assert ibsi_code(MEAN) == "Q4LE"
    assert ibsi_code("original_firstorder_Kurtosis", settings=FeatureSettings.load({})) is None
    assert ibsi_code("original_firstorder_Kurtosis", FeatureSettings.load({"setting": {"ibsi": True}})) == "IPH6"


def test_find_outlines():
    expected = pd.read_csv("results/run/report.csv").set_index("roi").loc["GTV-2"]
    shutil.make_archive("case", "zip", "case")
    with find_outlines("case.zip", rois=["GTV-2"]) as inventory:
        (lesion,) = (outline.load(margin_mm=30) for outline in inventory.outlines)
    assert lesion.lesion_id == expected["lesion_id"]
    assert lesion.volume_mm3 == pytest.approx(expected["volume_mm3"])


def test_load_files():
    lesion = load_files("readers/0_ct.nii", "readers/0_A.nii", lesion_id="case-1", roi="1+4", modality="CT")
    voxel_count = sitk.GetArrayFromImage(sitk.ReadImage("readers/0_A.nii")).sum()
    assert lesion.lesion_id == "case-1"
    assert lesion.image.GetSize() == lesion.mask.GetSize()
    assert lesion.volume_mm3 == pytest.approx(voxel_count * np.prod(lesion.mask.GetSpacing()))


def test_study_matches_its_parquet_files():
    study = Study.open(Path("study"))
    outlines = pd.read_parquet("study/outlines").set_index(["lesion_id", "kind", "outline"])[MEAN].sort_index()
    assert study.given[MEAN].to_dict() == outlines[:, "given", 0].to_dict()
    draws = study.draws([MEAN])
    assert draws.index.names == ["lesion_id", "outline"]
    assert draws[MEAN].to_dict() == outlines[:, "draw", :].to_dict()

    area = "original_shape2D_PixelSurface"
    given = study.given[area][:50]
    differences = study.draws([area])[area].unstack().loc[given.index].sub(given, axis=0).to_numpy()
    expected_error = differences.var() / (2 * given.var())
    icc = study.moments[:50].icc()[study.given.columns.get_loc(area)]
    assert 1 - icc == pytest.approx(expected_error, rel=0.15), "the estimator adds a small-sample correction"
