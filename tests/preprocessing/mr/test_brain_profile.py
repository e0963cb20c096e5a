import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from reliomics.app.cli import main
from tests.support import dicom_builders as build
from tests.support.synthetic_heads import embed_in_head, make_brain, make_image


def test_brain_profile_measures_dicom_flair_in_z_scores(tmp_path):
    brain = 4 * make_brain(grey=100, white=85)
    tumour = np.zeros(brain.shape, bool)
    tumour[14:22, 26:34, 10:18] = True
    brain[tumour] = 520
    head, brain_mask = embed_in_head(brain)
    tumour = np.pad(tumour, 6)
    slices = build.make_series(sitk.Cast(make_image(head), sitk.sitkInt16), "MR", SeriesDescription="FLAIR")
    build.write_datasets(tmp_path / "in", *slices, build.make_seg(slices, {"Tumour": make_image(tumour)}))
    with pytest.raises(SystemExit) as exit_info:
        main(["run", "-i", f"{tmp_path}/in", "-o", f"{tmp_path}/out", "--profile", "brain-mr", "--outlines", "10"])
    assert exit_info.value.code == 0
    assert pd.read_csv(tmp_path / "out" / "report.csv")[["profile", "status"]].to_numpy().tolist() == [
        ["brain-mr", "no-risk"]
    ]
    features = pd.read_csv(tmp_path / "out" / "features.csv", index_col="feature")
    expected = 100 * (520 - head[brain_mask].mean()) / head[brain_mask].std()
    assert features.at["original_firstorder_Median", "value"] == pytest.approx(expected, rel=0.1)
    assert len(features) == 439
    assert features["reliable"].any()
