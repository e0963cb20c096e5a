"""Conversion of PET to SUV, against worked examples and IBSI's digital reference objects."""

import csv
import tarfile

import numpy as np
import pytest
from pydicom import uid

from reliomics.core.errors import InputError
from tests.support.dicom_builders import (
    convert_to_becquerels,
    make_dataset,
    make_image_like,
    make_multiframe,
    make_series,
    make_value_mapping,
)
from tests.support.lesion_loading import IMAGE, assert_images_equal, load_single_lesion, to_array, write_and_load

SUV = make_image_like(IMAGE, (to_array(IMAGE) + 1000) / 128)
DECAYED_DOSE_BQ = round(3.5e8 * 0.5 ** (3600 / 6586.2))
ZIRCONIUM = {"RadionuclideHalfLife": 282_276}
# The mean activity of a 603 s frame of F-18 occurs 300 s after its start.
LATER_BED = {"SeriesTime": "113000", "AcquisitionTime": "111000", "ActualFrameDuration": 603_000}


def make_pet_series(**changes):
    """Return `SUV` in Bq/ml at 11:00, one hour after the injection, with `changes` applied."""
    slices = convert_to_becquerels(make_series(SUV, "PT", slope=[1 / 128, 1 / 256] * 8))
    for dataset in slices:
        for keyword, value in changes.items():
            is_tracer_tag = keyword.startswith("Radio")
            setattr(dataset.RadiopharmaceuticalInformationSequence[0] if is_tracer_tag else dataset, keyword, value)
    return slices


def make_enhanced_pet(unit="Bq/ml", slices=None, **tags):
    slices = slices or make_pet_series(
        RadiopharmaceuticalStartDateTime="20240102100000+0100", RadionuclideTotalDose=350
    )
    multiframe = make_multiframe(slices)
    for keyword in ("Units", "DecayCorrection", "AcquisitionTime"):
        multiframe.pop(keyword, None)
    multiframe.update({"SOPClassUID": uid.EnhancedPETImageStorage, "SeriesTime": "170000", **tags})
    for group in multiframe.PerFrameFunctionalGroupsSequence if unit else ():
        slope = float(group.pop("PixelValueTransformationSequence")[0].RescaleSlope)
        group.RealWorldValueMappingSequence = [make_value_mapping(unit, slope)]
    return multiframe


def assert_suv(directory, slices, factor=1.0):
    lesion = write_and_load(directory, slices)
    np.testing.assert_allclose(to_array(lesion.image), factor * to_array(SUV), rtol=2e-4)
    assert lesion.intensity_unit == "g/ml{SUVbw}"


def test_suv_of_a_worked_example(tmp_path):
    """10 kBq/ml in 80 kg, one half-life after 400 MBq: 10,000 x 80,000 / 200,000,000 = 4."""
    slices = make_pet_series(PatientWeight=80, RadionuclideTotalDose=4e8, RadionuclideHalfLife=3600, RescaleSlope=10)
    for dataset in slices:
        dataset.PixelData = np.full((36, 40), 1000, "<u2").tobytes()
    np.testing.assert_allclose(to_array(write_and_load(tmp_path, slices).image), 4, rtol=1e-6)


ACTIVITY_VARIANTS = {
    "SeriesTime without frame times": {},
    "dose in MBq, weight in g": {"RadionuclideTotalDose": 350, "PatientWeight": 70_000},
    "midnight": {"RadiopharmaceuticalStartTime": "233000", "SeriesTime": "003000", "AcquisitionTime": "003000"},
    "midnight, shifted date": {
        "RadiopharmaceuticalStartDateTime": "19990505233000",
        "SeriesTime": "003000",
        "AcquisitionTime": "003000",
    },
    "only DateTime": {"RadiopharmaceuticalStartTime": None, "RadiopharmaceuticalStartDateTime": "20240102100000.00"},
    "DateTime without a time": {"RadiopharmaceuticalStartDateTime": "20240102"},
    "injection in UTC": {"RadiopharmaceuticalStartDateTime": "20240102080000+0000", "TimezoneOffsetFromUTC": "+0200"},
    "equal times": {"AcquisitionTime": "110000", "FrameReferenceTime": 0, "ActualFrameDuration": 603_000},
    "late SeriesTime": {**LATER_BED, "FrameReferenceTime": 900_000},
    "early SeriesTime": {**LATER_BED, "SeriesTime": "101500", "FrameReferenceTime": 900_000},
    "GE": {
        **LATER_BED,
        "Manufacturer": "GE MEDICAL SYSTEMS",
        "FrameReferenceTime": 600_000,
        "ActualFrameDuration": None,
    },
    "not GE": {**LATER_BED, "Manufacturer": "IMAGE GENERATOR", "FrameReferenceTime": 900_000},
    "uncorrected": {**LATER_BED, "DecayCorrection": "NONE", "AcquisitionTime": "105500"},
    "to the injection": {"DecayCorrection": "ADMIN", "RadionuclideTotalDose": DECAYED_DOSE_BQ},
    "one half-life of Zr-89": {
        **ZIRCONIUM,
        "RadiopharmaceuticalStartDateTime": "20231230043524",
        "RadionuclideTotalDose": 2 * DECAYED_DOSE_BQ,
    },
}


@pytest.mark.parametrize("changes", ACTIVITY_VARIANTS.values(), ids=ACTIVITY_VARIANTS)
def test_activity_is_converted(tmp_path, changes):
    assert_suv(tmp_path, make_pet_series(**changes))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("manufacturer", "group", "creator", "offset"),
    [("SIEMENS", 0x71, "SIEMENS MED PT", 0x22), ("GE MEDICAL SYSTEMS", 0x09, "GEMS_PETD_01", 0x0D)],
)
def test_private_scan_start_takes_precedence(tmp_path, syntax, manufacturer, group, creator, offset):
    slices = make_pet_series(Manufacturer=manufacturer, SeriesTime="113000", AcquisitionTime="113000")
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.private_block(group, "Another creator", create=True).add_new(offset, "DT", "20240102150000")
        dataset.private_block(group, creator, create=True).add_new(offset, "DT", "20240102110000.00")
    assert_suv(tmp_path, slices)


@pytest.mark.parametrize(
    ("units", "suv_type", "sex", "normaliser"),
    [
        ("GML", "", "", 70),
        ("GML", "LBM", "M", 57.8),
        ("GML", "LBMJAMES128", "M", 56.52),
        ("GML", "LBMJAMES128", "F", 51.22),
        ("GML", "LBMJAMES128", "O", 53.87),
        ("GML", "LBMJANMA", "M", 55.857),
        ("GML", "LBMJANMA", "F", 45.197),
        ("GML", "IBW", "M", 72.38),
        ("GML", "IBW", "F", 66.43),
        ("CM2ML", "BSA", "", 18.481),
    ],
)
def test_other_suv_types_are_converted(tmp_path, units, suv_type, sex, normaliser):
    """`normaliser` is the body mass in kg, or surface area in 1,000 cm2, of a patient of 70 kg and 175 cm."""
    tags = {"Units": units, "SUVType": suv_type, "PatientSex": sex, "PatientWeight": 70}
    slices = make_series(SUV, "PT", slope=1 / 128, PatientSize=175 if sex == "F" else 1.75, **tags)
    assert_suv(tmp_path, slices, 70 / normaliser)


@pytest.mark.parametrize("offset", [0x00, 0x09], ids=["SUV factor", "activity factor"])
def test_philips_counts_are_converted(tmp_path, offset):
    slices = make_pet_series(Units="CNTS", Manufacturer="Philips Medical Systems")
    for dataset in slices:
        factor = float(dataset.RescaleSlope) * (1 if offset else 70_000 / DECAYED_DOSE_BQ)
        dataset.RescaleSlope = 1
        dataset.private_block(0x7053, "Philips PET Private Group", create=True).add_new(offset, "DS", f"{factor:.9g}")
    assert_suv(tmp_path, slices)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"PatientWeight": None}, "PatientWeight is missing"),
        ({"PatientWeight": 0}, "PatientWeight is 0"),
        ({"RadionuclideTotalDose": None}, "RadionuclideTotalDose is missing"),
        ({"RadionuclideTotalDose": 350_000}, "RadionuclideTotalDose is 350000"),
        ({"RadionuclideHalfLife": None}, "RadionuclideHalfLife is missing"),
        ({"RadiopharmaceuticalStartTime": None}, "StartTime is missing"),
        ({"RadiopharmaceuticalStartTime": "130000"}, "22.0 hours after"),
        (ZIRCONIUM, "RadiopharmaceuticalStartDateTime is missing"),
        ({**ZIRCONIUM, "RadiopharmaceuticalStartDateTime": "19600101100000"}, "days before the scan"),
        ({"FrameReferenceTime": 300_000}, "ActualFrameDuration is missing"),
        ({"Units": "CNTS", "Manufacturer": "Philips"}, "Units is CNTS"),
        ({"Units": "PROPCNTS"}, "Units is PROPCNTS"),
        ({"Units": "GML", "SUVType": "BSA"}, "SUVType is BSA"),
        ({"Units": "GML", "SUVType": "IBW", "PatientSize": 0}, "PatientSize is 0"),
        ({"Units": "GML", "SUVType": "IBW", "PatientSize": 1.75, "PatientSex": "X"}, "PatientSex is invalid"),
        ({"CorrectedImage": ["DECY", "SCAT"]}, "no attenuation correction"),
        ({"Units": "GML", "SeriesDescription": "PET WB_NAC"}, "no attenuation correction"),
    ],
)
def test_invalid_suv_tags_are_rejected(tmp_path, changes, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_and_load(tmp_path, make_pet_series(**changes))


@pytest.mark.parametrize("has_mapping", [True, False], ids=["value mapping", "RescaleType"])
def test_enhanced_pet_is_converted(tmp_path, has_mapping):
    tags = {"DecayCorrected": "YES", "DecayCorrectionDateTime": "20240102100000+0000"}
    multiframe = make_enhanced_pet("Bq/ml" * has_mapping, **tags)
    for group in () if has_mapping else multiframe.PerFrameFunctionalGroupsSequence:
        group.PixelValueTransformationSequence[0].RescaleType = "BQML"
    assert_suv(tmp_path, [multiframe])


def test_enhanced_pet_without_decay_correction_uses_each_frame_time(tmp_path):
    multiframe = make_enhanced_pet(DecayCorrected="NO")
    for index, group in enumerate(multiframe.PerFrameFunctionalGroupsSequence):
        group.FrameContentSequence[0].FrameReferenceDateTime = f"2024010211{index:02}00+0100"
    assert_suv(tmp_path, [multiframe], 2 ** (60 * np.arange(16) / 6586.2)[:, None, None])


def test_enhanced_pet_in_lean_body_mass_suv(tmp_path):
    slices = make_series(SUV, "PT", slope=1 / 128, PatientWeight=70, PatientSize=1.75, PatientSex="M")
    assert_suv(tmp_path, [make_enhanced_pet("g/ml{SUVlbm}", slices)], 70 / 57.8)


def test_legacy_converted_pet_is_converted(tmp_path):
    multiframe = make_enhanced_pet("")
    shared = make_dataset(Units="BQML", DecayCorrection="START", SeriesTime="110000", AcquisitionTime="110000")
    multiframe.SharedFunctionalGroupsSequence[0].UnassignedSharedConvertedAttributesSequence = [shared]
    assert_suv(tmp_path, [multiframe])


@pytest.mark.parametrize(
    ("unit", "tags", "expected_message"),
    [
        ("", {}, "Units is missing"),
        ("Bq/ml", {"DecayCorrected": "YES"}, "DecayCorrectionDateTime is missing"),
        ("Bq/ml", {"AttenuationCorrected": "NO"}, "no attenuation correction"),
    ],
)
def test_invalid_enhanced_pet_is_rejected(tmp_path, unit, tags, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_and_load(tmp_path, [make_enhanced_pet(unit, **tags)])


def test_zero_slope_is_accepted_only_outside_the_outline(tmp_path):
    slices, expected = make_pet_series(), to_array(SUV)
    slices[0].RescaleSlope = expected[0] = 0
    assert_images_equal(write_and_load(tmp_path / "outside", slices).image, make_image_like(SUV, expected), atol=1e-5)
    slices[7].RescaleSlope = 0
    with pytest.raises(InputError, match="within the outline has RescaleSlope 0"):
        write_and_load(tmp_path / "inside", slices)


def test_ibsi_digital_reference_objects(tmp_path, real_data):
    with tarfile.open(real_data / "suv" / "dro.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    rows = list(csv.DictReader((tmp_path / "DRO_list.csv").read_text(encoding="utf-8").splitlines()))
    assert rows
    for row in rows:
        if row["SUVmin_expected"] == "ERROR":
            with pytest.raises(InputError, match="cannot be converted to SUV"):
                load_single_lesion(tmp_path / row["ID"])
            continue
        lesion = load_single_lesion(tmp_path / row["ID"])
        measured = np.percentile(to_array(lesion.image)[to_array(lesion.mask) > 0], [0, 50, 100])
        expected = [row[f"SUV{statistic}_expected"] for statistic in ("min", "med", "max")]
        assert [f"{value:.2f}" for value in measured] == expected, row["ID"]
