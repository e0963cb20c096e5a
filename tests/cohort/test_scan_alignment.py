import pandas as pd
import pytest
import SimpleITK as sitk

import reliomics
from tests.support.dicom_builders import make_tumour


@pytest.mark.parametrize(("offsets_mm", "is_reported"), [((0, 3, 60), True), ((60, 90, 60), False)])
def test_distant_outline_is_reported_if_the_sequences_share_coordinates(tmp_path, offsets_mm, is_reported):
    rows = []
    for index, offset_mm in enumerate(offsets_mm):
        for sequence, x_mm in (("T1", 0), ("T2", offset_mm)):
            paths = {role: tmp_path / f"{index}-{sequence}-{role}.nii" for role in ("image", "mask")}
            for image, path in zip(make_tumour((12, 12, 9), (2, 2, 3), (x_mm, 0, 0), 6), paths.values(), strict=True):
                sitk.WriteImage(image, path)
            rows.append({"patient_id": f"P{index}", "sequence": sequence} | paths)
    (params := tmp_path / "params.yaml").write_text("featureClass: {firstorder: [Mean]}")

    study = reliomics.extract(pd.DataFrame(rows), tmp_path / "study", params=params, outlines=2, jobs=1)

    assert [note.endswith("different lesions or patients: 1.") for note in study.header.notes] == [True] * is_reported
