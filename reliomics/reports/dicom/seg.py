"""The fractional SEG, whose value at each voxel is the fraction of a lesion's outlines that contain the voxel."""

from collections.abc import Sequence

import highdicom as hd
from pydicom.sr.codedict import codes

from reliomics import __version__
from reliomics.imaging.dicom.derived import build_series_arguments, format_long_string
from reliomics.imaging.dicom.seg_writing import assemble_seg
from reliomics.pipeline.assessment_types import SampledAssessment
from reliomics.reports.dicom import derived
from reliomics.reports.dicom.seg_frames import compute_source_grid, resample_to_frames


def build_seg(assessments: Sequence[SampledAssessment]) -> hd.seg.Segmentation:
    """Return a SEG on the frames of the source image, with one segment per lesion.

    Args:
        assessments: The measured lesions of one series. Segment numbers follow their order, from 1.
    """
    return assemble_seg(
        resample_to_frames(assessments),
        [_build_segment_description(number, assessment) for number, assessment in enumerate(assessments, 1)],
        compute_source_grid(assessments[0]),
        derived.get_dicom_source(assessments[0]).images[0],
        "FRACTIONAL",
        thickness_mm=assessments[0].lesion.slice_thickness_mm,
        is_lossy=any(assessment.lesion.is_lossy_compressed for assessment in assessments),
        content_label="OUTLINES",
        content_description="Share of sampled outlines that hold each voxel",
        **build_series_arguments(9002, "outlines"),
    )


def _build_segment_description(segment_number: int, assessment: SampledAssessment) -> hd.seg.SegmentDescription:
    tumour_codes = (codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Neoplasm)
    category, property_type = tumour_codes if assessment.lesion.is_tumour else (codes.SCT.Tissue, codes.SCT.Tissue)
    algorithm_family = (
        codes.DCM.ArtificialIntelligence if assessment.draws.weights_sha256 else codes.DCM.MorphologicalOperations
    )
    return hd.seg.SegmentDescription(
        segment_number,
        format_long_string(f"{assessment.roi} ({assessment.roi_source})"),
        category,
        property_type,
        "AUTOMATIC" if assessment.lesion.is_automatic else "SEMIAUTOMATIC",
        hd.AlgorithmIdentificationSequence("Reliomics outline sampler", algorithm_family, __version__),
        tracking_uid=derived.compute_tracking_uid(assessment),
        tracking_id=assessment.lesion_id,
    )
