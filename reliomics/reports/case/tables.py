"""The rows of report.csv and features.csv."""

from collections.abc import Sequence
from dataclasses import fields

import pandas as pd

from reliomics.pipeline.assessment import Assessment
from reliomics.pipeline.assessment_types import SummarisedAssessment, select_summarised
from reliomics.pipeline.clinical_measures import ClinicalMeasures
from reliomics.predictors.class_prediction import PREDICTION_COLUMNS
from reliomics.predictors.risk import TABULATED_RISK_FIELDS
from reliomics.predictors.signature import REPORTED_YEARS
from reliomics.reports.dicom.sr_codes import get_feature_unit, get_intensity_units

_IDENTITY_COLUMNS = ("lesion_id", "patient_id", "study_uid", "series_uid", "roi", "roi_source", "volume_mm3")
_ESTIMATE_ATTRIBUTES = {"": "value", "_low": "low", "_high": "high"}
_SURVIVAL_COLUMNS = {
    f"survival_{years}y{suffix}": (years, attribute)
    for suffix, attribute in _ESTIMATE_ATTRIBUTES.items()
    for years in REPORTED_YEARS
}
_FEATURE_COLUMNS = ["feature", "value", "mean", "sd", "p05", "p95", "icc", "reliable", "icc_volume_adjusted", "unit"]


def build_report_table(assessments: Sequence[Assessment]) -> pd.DataFrame:
    """Return the rows of report.csv: one per lesion, including failed lesions."""
    return pd.DataFrame(map(_build_report_row, assessments))


def _build_prediction_cells(assessment: Assessment) -> dict[str, object]:
    """Return a classifier's columns, which are empty if it did not apply. Any other profile has none."""
    if assessment.prediction:
        return assessment.prediction.to_row()
    classifier = assessment.profile and assessment.profile.classifier
    return dict.fromkeys(
        [*PREDICTION_COLUMNS, *(f"score_{name}" for name in classifier.class_names)] if classifier else ()
    )


def _build_horizon_cells(assessment: Assessment) -> dict[str, object]:
    """Return the columns of a signature with a fixed horizon, which are empty if it gave no probability."""
    signature = assessment.profile and assessment.profile.signature
    if not (signature and signature.endpoint.horizon_years):
        return {}
    estimate = assessment.risk and assessment.risk.horizon_risk
    cells = {f"horizon_risk{suffix}": getattr(estimate, name, None) for suffix, name in _ESTIMATE_ATTRIBUTES.items()}
    return {"horizon_years": signature.endpoint.horizon_years, **cells}


def _build_report_row(assessment: Assessment) -> dict[str, object]:
    survival = assessment.risk.survival if assessment.risk else {}
    signature = assessment.profile and assessment.profile.signature
    return {
        **{name: getattr(assessment, name) for name in _IDENTITY_COLUMNS},
        "profile": assessment.profile and assessment.profile.name,
        "status": assessment.status,
        "message": assessment.message,
        **{f"risk_{name}": assessment.risk and getattr(assessment.risk, name) for name in TABULATED_RISK_FIELDS},
        **{
            name: getattr(survival.get(years), attribute, None)
            for name, (years, attribute) in _SURVIVAL_COLUMNS.items()
        },
        **(
            {"endpoint": signature.endpoint.name}
            if signature and signature.baselines and signature.endpoint.name
            else {}
        ),
        "intensity_unit": assessment.lesion and assessment.lesion.intensity_unit,
        **{field.name: getattr(assessment.clinical_measures, field.name, None) for field in fields(ClinicalMeasures)},
        **_build_horizon_cells(assessment),
        **_build_prediction_cells(assessment),
    }


def build_feature_table(assessments: Sequence[Assessment]) -> pd.DataFrame:
    """Return the rows of features.csv: one per measured lesion and feature."""
    tables = [
        assessment.features.reset_index().assign(
            lesion_id=assessment.lesion_id,
            patient_id=assessment.patient_id,
            roi=assessment.roi,
            unit=_list_feature_units(assessment),
        )
        for assessment in select_summarised(assessments)
    ]
    columns = ["lesion_id", "patient_id", "roi", *_FEATURE_COLUMNS]
    return pd.concat(tables)[columns] if tables else pd.DataFrame(columns=columns)


def _list_feature_units(assessment: SummarisedAssessment) -> list[str]:
    intensity_units = get_intensity_units(assessment)
    sources = map(assessment.get_feature_source, assessment.features.index)
    return [get_feature_unit(name, intensity_units[source.sequence]).value for source, name in sources]
