"""The source headers and the tracking UID of an assessment, for the DICOM instances derived from it."""

import highdicom as hd
from pydicom import uid
from pydicom.uid import generate_uid

from reliomics.imaging.dicom.tags import get_raw_string, set_tags
from reliomics.imaging.lesion import DicomSource
from reliomics.pipeline.assessment import Assessment

_SOP_CLASSES = {
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "SEG": uid.SegmentationStorage,
    "RTSTRUCT": uid.RTStructureSetStorage,
}


def get_dicom_source(assessment: Assessment) -> DicomSource:
    """Return the source headers of a lesion that was loaded from DICOM and has not failed."""
    assert assessment.lesion and assessment.lesion.dicom
    return assessment.lesion.dicom


def compute_tracking_uid(assessment: Assessment) -> hd.UID:
    """Return a UID derived from the lesion ID, so that it is identical in the SR and the SEG, and across runs."""
    return hd.UID(generate_uid(entropy_srcs=["Reliomics", assessment.lesion_id]))


def fill_missing_uids(assessment: Assessment) -> None:
    """Add to the source headers, in place, the UIDs that derived instances require and anonymisers may remove."""
    source = get_dicom_source(assessment)
    series_key = assessment.series_uid or f"{assessment.patient_id} {assessment.study_uid}"
    for header in (*source.images, source.outline):
        modality = get_raw_string(header, "Modality").upper()
        default_uids = {
            "SOPClassUID": _SOP_CLASSES[modality],
            "SOPInstanceUID": generate_uid(),
            "SeriesInstanceUID": generate_uid(entropy_srcs=["series", series_key, modality]),
            "StudyInstanceUID": generate_uid(entropy_srcs=["study", series_key]),
            "FrameOfReferenceUID": generate_uid(entropy_srcs=["frame", series_key]),
        }
        set_tags(
            header, {keyword: value for keyword, value in default_uids.items() if not get_raw_string(header, keyword)}
        )
