"""The report as a DICOM Encapsulated PDF."""

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from reliomics.imaging.dicom import derived
from reliomics.imaging.dicom.tags import set_tags


def build_encapsulated_pdf(pdf_bytes: bytes, source_image: Dataset) -> hd.SOPClass:
    """Wrap a PDF file as the only instance of a new series in the study of `source_image`."""
    document = hd.SOPClass(
        study_instance_uid=source_image.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **derived.build_series_arguments(9003, "PDF"),
    )
    set_tags(
        document,
        {
            "ConversionType": "WSD",
            "AcquisitionDateTime": None,
            "BurnedInAnnotation": "YES",  # the pages show the patient ID
            "DocumentTitle": "Reliomics report",
            "ConceptNameCodeSequence": [],
            "MIMETypeOfEncapsulatedDocument": "application/pdf",
            "EncapsulatedDocument": pdf_bytes,
            "EncapsulatedDocumentLength": len(pdf_bytes),
        },
    )
    derived.copy_identity_tags(source_image, document)
    return document
