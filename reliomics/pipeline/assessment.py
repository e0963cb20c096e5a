"""The options of the main job, and its result for one lesion."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.clinical_measures import ClinicalMeasures
from reliomics.pipeline.covariates import CovariateTable
from reliomics.pipeline.measurement import Measurement
from reliomics.pipeline.preprocessed_lesion import PreprocessedLesion
from reliomics.predictors.class_prediction import ClassPrediction
from reliomics.predictors.risk import Risk
from reliomics.profiles.profile import Profile, load_profile
from reliomics.sampling import Draws, Sampler, find_sampler
from reliomics.segmentation.bundle import load_segmenter
from reliomics.segmentation.protocol import Segmenter

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class AssessmentOptions:
    """The options of `reliomics run` and `assess`.

    Attributes:
        profile: A profile's name or directory. None selects `lung-ct` for a lung tumour on CT, and the modality's
            generic profile for any other lesion.
        models: A directory of profiles and sampler weights that is searched before the shipped ones, or the
            directory of one profile.
        rois: The names of the ROIs to measure. Empty selects the tumours.
        primary_rois: The names of ROIs that the user confirms as primary tumours, where their names and codes do not
            show it. They count as tumours when `rois` is empty.
        series: The SeriesInstanceUIDs of the image series to use. Empty selects all.
        phase: The phase to use in a series that holds several, from 1.
        sampler: A sampler's name or directory, in place of the profile's.
        outlines: The number of outlines to sample for each lesion.
        seed: The seed from which each lesion's seed is derived.
        segmenter: The directory of a MONAI bundle that outlines each series without an outline. Its code is run.
        deep_features: An encoder's Hugging Face name or directory, whose features are added to the profile's.
        device: Where the networks run: "auto", "cpu", "cuda" or "cuda:N".
        engine: The feature engine: "reliomics" or "pyradiomics".
        covariates: The patient's clinical values, by the names that the signature uses.
        covariate_file: A table of each patient's other clinical values. The age and sex otherwise come from DICOM.
    """

    profile: str | Path | None = None
    models: Path | None = None
    rois: Sequence[str] = ()
    primary_rois: Sequence[str] = ()
    series: Sequence[str] = ()
    phase: int | None = None
    sampler: str | None = None
    outlines: int = 100
    seed: int = 0
    segmenter: str | Path | None = None
    deep_features: str | Path | None = None
    device: str = "auto"
    engine: str = "reliomics"
    covariates: Mapping[str, str] = field(default_factory=dict)
    covariate_file: str | Path | None = None
    # Copies made with `replace` share the cache.
    _profile_cache: dict[tuple[str | Path, Path | None], Profile] = field(
        default_factory=dict, repr=False, compare=False
    )

    @classmethod
    def from_keywords(cls, **options: Any) -> Self:
        """Convert the arguments of `assess`, in which a path may be any path-like object, and a list a single name.

        Raises:
            InputError: A keyword is not a field.
        """
        names = [item.name for item in fields(cls) if not item.name.startswith("_")]
        for name, value in options.items():
            if name not in names:
                raise InputError(f"assess has no option {name!r}; it takes {', '.join(names)}")
            if isinstance(value, os.PathLike) or (name == "models" and value is not None):
                options[name] = str(Path(value)) if name == "sampler" else Path(value)
            elif isinstance(value, str) and name in ("rois", "primary_rois", "series"):
                options[name] = (value,)
        return cls(**options)

    @cached_property
    def requested_profile(self) -> Profile | None:
        """The profile that `profile` or `models` names, if either does."""
        if self.profile is None and self.models is not None and (self.models / "profile.yaml").is_file():
            return self.get_profile(self.models)
        return None if self.profile is None else self.get_profile(self.profile)

    @cached_property
    def covariate_table(self) -> CovariateTable | None:
        """The content of `covariate_file`. A copy made with `replace` reads it again."""
        return None if self.covariate_file is None else CovariateTable.read(Path(self.covariate_file))

    @cached_property
    def loaded_segmenter(self) -> Segmenter | None:
        """The segmenter that `segmenter` names, if any."""
        return None if self.segmenter is None else load_segmenter(Path(self.segmenter))

    def get_sampler(self, name: str) -> Sampler:
        """Return the sampler that a profile names."""
        return find_sampler(name, self.models)

    def get_profile(self, name: str | Path) -> Profile:
        """Return a profile with the `sampler` and `deep_features` options applied. Its files are read once."""
        if (name, self.models) not in self._profile_cache:
            self._profile_cache[name, self.models] = load_profile(name, self.models)
        profile = self._profile_cache[name, self.models]
        if self.deep_features:
            profile = replace(profile, settings=profile.settings.with_deep_features(str(self.deep_features)))
        return replace(profile, settings=profile.settings.with_sampler(self.sampler)) if self.sampler else profile


@dataclass(frozen=True)
class Assessment:
    """The results for one lesion. The fields of a stage that has not run, or that failed, are None.

    Attributes:
        lesion_id: An identifier that is unique, and the same in every run.
        patient_id: The images' PatientID.
        study_uid: The images' StudyInstanceUID.
        series_uid: The images' SeriesInstanceUID.
        roi: The name of the ROI.
        roi_source: The kind of object that holds the ROI, such as "SEG" or "RTSTRUCT".
        skipped_roi_names: The names of this patient's ROIs that were not selected.
        volume_mm3: The volume of the given outline, on the image's original grid.
        lesion: The loaded image and mask.
        profile: The profile that measured the lesion.
        region: The image and the given outline after preprocessing.
        draws: The sampled outlines, which cover only the `box` of `region`.
        measurement: The feature values of every outline.
        clinical_measures: The diameters and, for PET, the uptake.
        risk: The result of a profile with a survival signature.
        features: A row per feature, with the columns value, mean, sd, p05, p95, icc, icc_volume_adjusted and reliable.
        prediction: The result of a profile with a classifier, in place of `risk`.
        refusals: The reasons why there is neither `risk` nor `prediction`.
        notes: Warnings about the results.
        failure: The reason why there are no results, or "".
        is_internal_error: Whether a defect of Reliomics, and not of the input, caused `failure` or the omission of an
            output file.
        duplicate_of: The ID of an identical earlier lesion whose results were reused, as when an RTSTRUCT was also
            exported as a SEG.
        sequence: For a profile with several sequences, that of `lesion`. `measurement` and `features` cover them all.
        companions: The same lesion on each other sequence.
        sequence_problems: The reasons why sequences are missing or ambiguous.
        covariates: The clinical values that were found for the patient.
        automatic_seg: The temporary SEG that holds the outline, if the segmenter drew it.
        is_lesion_absent: Whether this stands for a series in which the segmenter found no lesion. `failure` says so.
    """

    lesion_id: str
    patient_id: str
    study_uid: str
    series_uid: str
    roi: str
    roi_source: str
    skipped_roi_names: tuple[str, ...] = ()
    volume_mm3: float | None = None
    lesion: Lesion | None = None
    profile: Profile | None = None
    region: PreprocessedLesion | None = None
    draws: Draws | None = None
    measurement: Measurement | None = None
    features: pd.DataFrame | None = None
    clinical_measures: ClinicalMeasures | None = None
    risk: Risk | None = None
    refusals: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    failure: str = ""
    is_internal_error: bool = False
    duplicate_of: str = ""
    sequence: str = ""
    companions: tuple["Assessment", ...] = ()
    sequence_problems: tuple[str, ...] = ()
    automatic_seg: Path | None = None
    is_lesion_absent: bool = False
    covariates: Mapping[str, str] = field(default_factory=dict)
    prediction: ClassPrediction | None = None

    def __repr__(self) -> str:
        prediction = f", predicted_class={self.prediction.predicted_class!r}" if self.prediction else ""
        risk = f", risk={self.risk.score:+.2f}" if self.risk else ""
        return f"Assessment(lesion_id={self.lesion_id!r}, roi={self.roi!r}, status={self.status!r}{risk}{prediction})"

    @property
    def status(self) -> Literal["ok", "no-risk", "no-lesion", "failed"]:
        """The `status` column of report.csv."""
        if self.is_lesion_absent:
            return "no-lesion"
        return "failed" if self.failure else "ok" if self.risk or self.prediction else "no-risk"

    @property
    def message(self) -> str:
        """The failure, or else the refusals and the notes, as one text."""
        return self.failure or " ".join(filter(None, [self.refusal_message, *self.notes]))

    @property
    def refusal_message(self) -> str:
        """The sentence that gives the reasons why there is no risk estimate or predicted class, or ""."""
        label = "Class not predicted" if self.profile and self.profile.classifier else "Risk not estimated"
        return f"{label}: {'; '.join(self.refusals)}." if self.refusals else ""

    def drop_images(self) -> "Assessment":
        """Return a copy without images and masks, which is small enough to keep for thousands of lesions."""
        companions = tuple(companion.drop_images() for companion in self.companions)
        return replace(
            Assessment(**vars(self)), lesion=None, region=None, draws=None, measurement=None, companions=companions
        )


def mark_failed(assessment: Assessment, error: Exception) -> Assessment:
    """Return `assessment` without its results, and with `error` as its failure.

    Any error but an `InputError` is an internal one, and is logged with its traceback.
    """
    cleared = replace(
        assessment.drop_images(),
        features=None,
        clinical_measures=None,
        risk=None,
        prediction=None,
        refusals=(),
        notes=(),
    )
    if isinstance(error, InputError):
        return replace(cleared, failure=str(error))
    logger.error("Internal error on lesion %s:", assessment.lesion_id, exc_info=error)
    return replace(cleared, failure=f"a fault in Reliomics ({type(error).__name__}: {error})", is_internal_error=True)


def reuse_results(original: Assessment, duplicate: Assessment) -> Assessment:
    """Return the results of `original` under the identity of `duplicate`."""
    return replace(
        original,
        lesion_id=duplicate.lesion_id,
        roi=duplicate.roi,
        roi_source=duplicate.roi_source,
        lesion=original.lesion and duplicate.lesion,
        duplicate_of=original.lesion_id,
    )
