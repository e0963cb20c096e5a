"""Minimal DICOM studies. They suffice for the service, which reads only headers."""

import copy
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

PATIENT_NAME = "Zebedee^Quentin"


def build_item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def build_instance(sop_class, **tags):
    dataset = build_item(SOPClassUID=sop_class, SOPInstanceUID=uid.generate_uid(), PatientName=PATIENT_NAME, **tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def encode_dataset(dataset):
    dataset.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


@dataclass
class SyntheticStudy:
    images: list
    outline: Dataset

    @property
    def uid(self):
        return self.images[0].StudyInstanceUID

    @property
    def datasets(self):
        return [*self.images, self.outline]

    def build_corrected_outline(self, *, new_uid=True):
        outline = copy.deepcopy(self.outline)
        outline.ROIContourSequence[0].ContourSequence[0].ContourData[0] += 1
        if new_uid:
            outline.SOPInstanceUID = uid.generate_uid()
        return outline


def build_study(
    slice_count=5, *, patient_id="P1", referenced_slices=slice(None), stale_references=False, modality="CT"
):
    """Build a series with 5 mm slice spacing, and an RTSTRUCT that references `referenced_slices` of it.

    With `stale_references`, the RTSTRUCT references the series but none of its instances.
    """
    shared_tags = {"StudyInstanceUID": uid.generate_uid(), "PatientID": patient_id}
    series_uid, frame_of_reference_uid = uid.generate_uid(), uid.generate_uid()
    images = []
    for index in range(slice_count):
        image = build_instance(
            uid.CTImageStorage,
            **shared_tags,
            Modality=modality,
            SeriesInstanceUID=series_uid,
            FrameOfReferenceUID=frame_of_reference_uid,
            ImagePositionPatient=[0, 0, 5 * index],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        )
        image.set_pixel_data(np.full((8, 8), index, np.int16), "MONOCHROME2", 16)
        images.append(image)
    references = [
        build_item(ReferencedSOPInstanceUID=uid.generate_uid() if stale_references else image.SOPInstanceUID)
        for image in images[referenced_slices]
    ]
    referenced_study = build_item(
        ReferencedSOPInstanceUID=shared_tags["StudyInstanceUID"],
        RTReferencedSeriesSequence=[build_item(SeriesInstanceUID=series_uid, ContourImageSequence=references)],
    )
    outline = build_instance(
        uid.RTStructureSetStorage,
        **shared_tags,
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(),
        ReferencedFrameOfReferenceSequence=[
            build_item(FrameOfReferenceUID=frame_of_reference_uid, RTReferencedStudySequence=[referenced_study])
        ],
        StructureSetROISequence=[build_item(ROINumber=1, ROIName="GTV")],
        ROIContourSequence=[
            build_item(ReferencedROINumber=1, ContourSequence=[build_item(ContourData=[1, 1, 5, 5, 1, 5, 3, 5, 5])])
        ],
    )
    return SyntheticStudy(images, outline)
