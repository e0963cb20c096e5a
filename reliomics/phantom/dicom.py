"""Export of a synthetic image and its mask as DICOM files."""

from pathlib import Path

import highdicom as hd
import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from reliomics import __version__
from reliomics.imaging.dicom.tags import set_tags

_EMPTY_TYPE_2_KEYWORDS = (
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "ReferringPhysicianName",
    "Manufacturer",
    "KVP",
    "PositionReferenceIndicator",
    "AcquisitionNumber",
)
"""Attributes that a CT image must have, but may leave empty."""


def write_dicom(image: sitk.Image, mask: sitk.Image, output_directory: Path, patient_id: str = "PHANTOM") -> None:
    """Write an image as a CT series, and its mask as a SEG, with new UIDs.

    Args:
        image: A 3D image in HU, which is rounded to integers and written as `ct0000.dcm` and so on.
        mask: A mask on the same grid, written as `seg.dcm` with the single segment `GTV`.
        output_directory: Created if it does not exist.
        patient_id: The PatientID of all files.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    slices = _build_ct_series(image, patient_id)
    for index, dataset in enumerate(slices):
        dataset.save_as(output_directory / f"ct{index:04}.dcm", enforce_file_format=True)
    segment = hd.seg.SegmentDescription(
        1, "GTV", codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Neoplasm, "MANUAL"
    )
    hd.seg.Segmentation(
        slices,
        sitk.GetArrayFromImage(mask) != 0,
        "BINARY",
        [segment],
        series_instance_uid=hd.UID(),
        series_number=2,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="Phantom",
        manufacturer_model_name="Generated outline",
        software_versions=__version__,
        device_serial_number="0",
    ).save_as(output_directory / "seg.dcm")


def _build_ct_series(image: sitk.Image, patient_id: str) -> list[Dataset]:
    x_mm, y_mm, z_mm = (round(spacing, 6) for spacing in image.GetSpacing())
    row_and_column_directions = np.reshape(image.GetDirection(), (3, 3)).T[:2]
    series_tags = {
        "SOPClassUID": CTImageStorage,
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "PatientID": patient_id,
        "PatientName": "Phantom^Generated",
        "StudyID": "1",
        "StudyDate": "20000101",
        "StudyTime": "120000",
        "SeriesNumber": 1,
        "SeriesDescription": "Generated phantom, not a patient",
        "QualityControlSubject": "YES",
        "Modality": "CT",
        "BodyPartExamined": "CHEST",
        "PatientPosition": "HFS",
        "ImageType": ["DERIVED", "SECONDARY", "AXIAL"],
        "ImageOrientationPatient": row_and_column_directions.round(10).ravel().tolist(),
        "PixelSpacing": [y_mm, x_mm],
        "SliceThickness": z_mm,
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
    }
    slices = []
    for index, pixels in enumerate(sitk.GetArrayFromImage(image).round().astype(np.int16)):
        dataset = Dataset()
        set_tags(dataset, series_tags | dict.fromkeys(_EMPTY_TYPE_2_KEYWORDS))
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = [
            round(coordinate, 4) for coordinate in image.TransformIndexToPhysicalPoint((0, 0, index))
        ]
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)  # also generates the SOPInstanceUID
        slices.append(dataset)
    return slices
