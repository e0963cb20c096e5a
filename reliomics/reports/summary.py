"""The disclaimer, key features and percentile format shared by the HTML, PDF and SR reports of a lesion."""

from reliomics.pipeline.assessment_types import SummarisedAssessment
from reliomics.profiles.feature_names import format_sequence_feature

DISCLAIMER = "For research use only. Not for diagnosis or treatment decisions."
_DEFAULT_FEATURES = (
    "shape_Maximum3DDiameter",
    "shape2D_MaximumDiameter",
    "shape2D_PixelSurface",
    "shape_Sphericity",
    "shape2D_Sphericity",
    "firstorder_Mean",
    "firstorder_Median",
    "firstorder_Entropy",
)


def select_key_features(assessment: SummarisedAssessment) -> list[str]:
    """Return the features to show: those of the model if it was applied, then `_DEFAULT_FEATURES`.

    If none of those was extracted, return the first few that were.
    """
    model_features = (
        assessment.profile.model.key_feature_names if assessment.status == "ok" and assessment.profile.model else []
    )
    default_features = [
        name
        for part in (assessment, *assessment.companions)
        for suffix in _DEFAULT_FEATURES
        if (name := format_sequence_feature(part.sequence, f"original_{suffix}")) in assessment.features.index
    ]
    return list(dict.fromkeys(model_features + default_features)) or list(
        assessment.features.index[: len(_DEFAULT_FEATURES)]
    )


def format_ordinal(percentile: float) -> str:
    """Format a percentile as an ordinal, clipped to the range 1st to 99th."""
    rank = min(max(round(percentile), 1), 99)
    return f"{rank}{'th' if rank // 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(rank % 10, 'th')}"
