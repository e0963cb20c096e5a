import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread

from tests.support.dicom_builders import (
    convert_to_becquerels,
    make_image_like,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)


def read_sr_values(path):
    """Return (value, unit) by (concept, derivation), as code values."""
    values = {}
    for item in dcmread(path).ContentSequence[-1].ContentSequence[0].ContentSequence:
        if item.ValueType == "NUM":
            modifiers = [modifier.ConceptCodeSequence[0].CodeValue for modifier in item.get("ContentSequence", ())]
            measured = item.MeasuredValueSequence[0]
            values[item.ConceptNameCodeSequence[0].CodeValue, *modifiers] = (
                pytest.approx(float(measured.NumericValue), rel=1e-6),
                measured.MeasurementUnitsCodeSequence[0].CodeValue,
            )
    return values


def test_a_pet_report_gives_uptake_in_every_output(tmp_path, run):
    image, mask = make_tumour(size=(30, 30, 24), spacing=(4, 4, 4), radius_mm=24)
    is_inside = sitk.GetArrayFromImage(mask) > 0
    suv = np.where(is_inside, 4.0, 1.0)
    suv[tuple(np.argwhere(is_inside).mean(axis=0).round().astype(int))] = 23
    slices = convert_to_becquerels(make_series(make_image_like(image, suv), "PT", slope=0.001))
    result = run(write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": mask})))

    row, volume_ml = result.report.iloc[0], is_inside.sum() * 0.064
    # A 1 ml sphere holds the centres of 19 voxels of 4 mm.
    expected = [23, suv[is_inside].mean(), (18 * 4 + 23) / 19, volume_ml, suv[is_inside].sum() * 0.064]
    columns = ["suv_max", "suv_mean", "suv_peak", "metabolic_volume_ml", "tlg_g"]
    assert row[columns].tolist() == pytest.approx(expected, rel=1e-4)
    values = read_sr_values(result.series / "sr.dcm")
    assert values["126401", "56851009"] == (row.suv_max, "g/ml{SUVbw}")
    assert values["126401", "373098007"] == (row.suv_mean, "g/ml{SUVbw}")
    assert values["126401", "126031"] == (row.suv_peak, "g/ml{SUVbw}")
    assert values["126032",] == (row.metabolic_volume_ml, "ml")
    assert values["126033",] == (row.tlg_g, "g")
    assert "SUVpeak<b>5</b>" in (result.series / "report.html").read_text()


def test_a_ct_report_gives_diameters_and_no_uptake(tmp_path, run):
    image, mask = make_tumour()
    box = np.zeros(mask.GetSize()[::-1], np.uint8)
    box[6:9, 18, 5:30] = 1
    box[6:9, 17, 10:20] = 1
    slices = make_series(image)
    result = run(write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": make_image_like(mask, box)})))
    row = result.report.iloc[0]
    assert [row.longest_diameter_mm, row.longest_diameter_3d_mm] == pytest.approx([20, np.hypot(20, 5)], abs=0.01)
    assert row.filter(like="suv_").isna().all()
    assert read_sr_values(result.series / "sr.dcm")["103339001",] == (row.longest_diameter_mm, "mm")
