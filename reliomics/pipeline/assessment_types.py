"""The type of an assessment after each stage. Each makes that stage's fields required, so their users need no check.

A lesion that failed, or whose images were dropped, is a plain `Assessment`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.assessment import Assessment
from reliomics.pipeline.clinical_measures import ClinicalMeasures
from reliomics.pipeline.measurement import Measurement
from reliomics.pipeline.preprocessed_lesion import PreprocessedLesion
from reliomics.profiles.profile import Profile, ProfileSettings
from reliomics.sampling import Draws


@dataclass(frozen=True, kw_only=True, repr=False)
class LoadedAssessment(Assessment):
    """A lesion that was loaded, with the profile that measures it."""

    lesion: Lesion = field()  # `field()` removes the inherited default
    profile: Profile = field()
    companions: tuple["LoadedAssessment", ...] = ()

    @classmethod
    def from_assessment(cls, assessment: Assessment, **results: Any) -> Self:
        """Add a stage's `results` to `assessment`. A required field that is missing or None raises `TypeError`."""
        return cls(**{name: value for name, value in (vars(assessment) | results).items() if value is not None})

    @property
    def settings(self) -> ProfileSettings:
        """The settings that measure `lesion`: those of its sequence, or else of the profile."""
        return self.profile.settings.sequences.get(self.sequence, self.profile.settings)


@dataclass(frozen=True, kw_only=True, repr=False)
class SampledAssessment(LoadedAssessment):
    """The result of `sample_masks`."""

    region: PreprocessedLesion = field()
    draws: Draws = field()
    companions: tuple["SampledAssessment", ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class MeasuredAssessment(SampledAssessment):
    """The result of `compute_features`."""

    measurement: Measurement = field()
    clinical_measures: ClinicalMeasures = field()
    companions: tuple["MeasuredAssessment", ...] = ()

    def get_feature_source(self, feature_name: str) -> tuple["MeasuredAssessment", str]:
        """Return the assessment of the image that a feature was measured on, and its name without the sequence."""
        if not self.sequence:
            return self, feature_name
        sequence, _, name = feature_name.partition(".")
        return next(source for source in (self, *self.companions) if source.sequence == sequence), name


@dataclass(frozen=True, kw_only=True, repr=False)
class SummarisedAssessment(MeasuredAssessment):
    """The result of `summarise_reliability` and of `estimate_risk`, from which the reports are written."""

    features: pd.DataFrame = field()


def select_summarised(assessments: Iterable[Assessment]) -> list[SummarisedAssessment]:
    """Return those of `assessments` that have results."""
    return [assessment for assessment in assessments if isinstance(assessment, SummarisedAssessment)]
