"""The content of provenance.json, which records what is needed to reproduce a result."""

import hashlib
import platform
from collections import ChainMap
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from reliomics import __version__
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.pipeline.assessment_types import SampledAssessment

_LIBRARIES = ("monai-deploy-app-sdk", "torch", "numba", "numpy", "simpleitk", "pydicom", "highdicom")


def build_provenance(assessments: Sequence[Assessment], options: AssessmentOptions) -> dict[str, Any]:
    """Return the software versions, settings and source UIDs of one series, without patient names or file paths."""
    segmenter = options.loaded_segmenter if assessments[0].automatic_seg else None
    description = segmenter and {key: getattr(segmenter, key) for key in ("name", "version", "sha256")}
    return {
        "format_version": 1,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "software": _read_software_versions(),
        "options": {name: getattr(options, name) for name in ("outlines", "seed", "engine", "phase")},
        "covariates": dict(
            ChainMap(*(dict(assessment.covariates) for assessment in assessments), dict(options.covariates))
        ),
        "study_uid": assessments[0].study_uid,
        "series_uid": assessments[0].series_uid,
        **({"segmenter": description} if description else {}),
        "rois_passed_over": list(assessments[0].skipped_roi_names),
        "lesions": [_build_lesion_record(assessment) for assessment in assessments],
    }


@cache
def _read_software_versions() -> dict[str, str]:
    return {"reliomics": __version__, "python": platform.python_version()} | {
        name: version(name) for name in _LIBRARIES
    }


def _build_lesion_record(assessment: Assessment) -> dict[str, Any]:
    record: dict[str, Any] = {
        name: getattr(assessment, name) for name in ("lesion_id", "roi", "roi_source", "status", "message")
    }
    if not (isinstance(assessment, SampledAssessment) and assessment.lesion.dicom):
        return record
    source, model = assessment.lesion.dicom, assessment.profile.model
    if assessment.sequence:
        record["sequences"] = {
            part.sequence: {"series_uid": part.lesion.series_uid, "roi": part.lesion.roi}
            for part in (assessment, *assessment.companions)
        }
    return record | {
        "outline": {"sop_instance_uid": source.outline.SOPInstanceUID, "number": source.roi_number},
        "intensity_unit": assessment.lesion.intensity_unit,
        "is_quantitative": assessment.lesion.is_quantitative,
        "is_lossy_compressed": assessment.lesion.is_lossy_compressed,
        "image_spacing_mm": assessment.lesion.image.GetSpacing(),
        "measured_spacing_mm": assessment.region.image.GetSpacing(),
        "profile": assessment.profile.settings.model_dump(mode="json"),
        "signature_sha256": model and hashlib.sha256(model.model_dump_json().encode()).hexdigest(),
        "sampler": {
            "name": assessment.draws.sampler,
            "weights_sha256": assessment.draws.weights_sha256,
            "device": assessment.draws.device,
            "outlines": len(assessment.draws.masks),
            "rejected": assessment.draws.rejected_count,
        },
    }
