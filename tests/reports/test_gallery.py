import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from PIL import Image

from reliomics.app.cli import main
from reliomics.cohort.thumbnails import PANEL_PIXELS, render_thumbnail
from reliomics.imaging.lesion import Lesion
from tests.support.dicom_builders import make_image_like, make_tumour


def extract_gallery(directory, rows):
    pd.DataFrame(rows).to_csv(directory / "cohort.csv", index=False)
    options = ["--profile", "generic-ct", "--outlines", "2", "--jobs", "1"]
    with pytest.raises(SystemExit):
        main(["extract", str(directory / "cohort.csv"), "-o", str(directory / "study"), *options])
    return (directory / "study" / "quality-control" / "gallery.html").read_text()


def write_case(directory, name, first_slice=0, seed=0):
    paths = {"image": f"{name}.nrrd", "mask": f"{name}_mask.nrrd"}
    for path, volume in zip(paths.values(), make_tumour(seed=seed), strict=True):
        sitk.WriteImage(volume[:, :, first_slice:], directory / path)
    return paths


def test_flagged_lesions_come_first_and_a_resumed_run_keeps_every_picture(tmp_path):
    rows = [
        {"patient_id": "A", **write_case(tmp_path, "a")},
        {"patient_id": "B", **write_case(tmp_path, "b", first_slice=7, seed=1)},
        {"patient_id": "C", "image": "<b>absent.nrrd", "mask": "a_mask.nrrd"},
    ]
    page = extract_gallery(tmp_path, rows)
    assert re.findall(r'<h2>(.*?)</h2>|<img alt="(\w+)', page) == [
        ("Not measured", ""),
        ("Flagged", ""),
        ("", "B"),
        ("Not flagged", ""),
        ("", "A"),
    ]
    assert "edge of the image" in page
    assert "&lt;b&gt;absent" in page
    assert "thumbnail" not in pd.read_csv(tmp_path / "study" / "lesions.csv")
    assert extract_gallery(tmp_path, rows) == page


def test_each_current_sequence_of_a_lesion_has_its_picture(tmp_path):
    rows = [
        {"patient_id": "A", "sequence": name, **write_case(tmp_path, name, seed=seed)}
        for seed, name in enumerate(("arterial", "venous"))
    ]
    assert re.findall(r'<img alt="(.*?)"', extract_gallery(tmp_path, rows)) == ["A arterial", "A venous"]
    rows[1]["sequence"] = "delayed"
    assert re.findall(r'<img alt="(.*?)"', extract_gallery(tmp_path, rows)) == ["A arterial", "A delayed"]


def test_the_thumbnail_has_superior_up_and_the_patients_right_on_the_left():
    image, mask = make_tumour()
    z, _, x = np.indices(image.GetSize()[::-1])
    lesion = Lesion(make_image_like(image, 1.0 + 10 * z + 3 * x), mask, "x", modality="MR")
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(render_thumbnail(lesion, None)))), int)
    coronal = pixels[:, PANEL_PIXELS : 2 * PANEL_PIXELS]
    assert coronal[10, 64, 2] > coronal[117, 64, 2]
    assert coronal[64, 20, 2] < coronal[64, 107, 2]
    outline_rows, _ = np.nonzero(coronal[..., 0] - coronal[..., 2] > 100)
    assert np.ptp(outline_rows) == pytest.approx(PANEL_PIXELS * 16 / 40, abs=9)
