"""The start of the main job: from a DICOM input to the loaded lesions of each series."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.inventory import Inventory, RoiReference, SeriesSelector, find_outlines
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.modality import MODALITY_NAMES
from reliomics.pipeline.applicability import find_image_warnings, find_profile_mismatch
from reliomics.pipeline.assessment import Assessment, AssessmentOptions, mark_failed, reuse_results
from reliomics.pipeline.assessment_types import LoadedAssessment
from reliomics.pipeline.automatic_outlines import AutomaticRoiReference, NoLesionFound, SeriesOutliner
from reliomics.pipeline.covariates import require_covariate_sources
from reliomics.pipeline.index_lesion import TumourExtent, find_index_lesion_mismatch
from reliomics.pipeline.measurement import SLAB_MARGIN_MM, check_encoders, check_measurement_options
from reliomics.pipeline.primary_tumour import find_lesion_exclusion, find_primary_tumour_mismatch
from reliomics.pipeline.sequence_loading import load_sequences
from reliomics.pipeline.sequence_matching import SequenceReference, match_sequences
from reliomics.profiles.defaults import DEFAULT_PROFILE, select_default_profile
from reliomics.profiles.feature_names import is_delta_feature
from reliomics.sampling import find_sampler
from reliomics.segmentation.lesions import select_labels

_SHARED_UID_MESSAGE = "another patient or modality in the input has the same SeriesInstanceUID: run them one by one"


@contextmanager
def open_input(
    path: Path, options: AssessmentOptions, select_series: SeriesSelector | None = None
) -> Iterator[Inventory]:
    """Validate `options`, and yield the inventory of the ROIs that they select.

    Args:
        path: A directory or zip archive of DICOM files.
        options: The options of the job.
        select_series: A further filter on the image series.

    Raises:
        InputError: If an option is invalid, or `path` holds no selected ROI.
    """
    check_options(options)
    series_uids = options.series or None
    with find_outlines(
        path,
        options.rois,
        series_uids,
        phase=options.phase,
        select_series=select_series,
        tumour_names=options.primary_rois,
        segmenter_modality=options.loaded_segmenter.modality if options.loaded_segmenter else None,
    ) as inventory:
        patient_count = len({reference.patient_id for reference in inventory.outlines})
        if options.covariates and patient_count > 1:
            raise InputError(f"covariates describe one patient, but {path} holds {patient_count}: run them one by one")
        profile = options.requested_profile
        has_sequences = profile is not None and bool(profile.settings.sequences)
        yield match_sequences(inventory, profile.settings, options.series) if profile and has_sequences else inventory


def outline_inventory(inventory: Inventory, options: AssessmentOptions) -> Iterator[Inventory]:
    """Yield `inventory`, or with a segmenter each patient's part of it, with the automatic outlines added.

    Their SEGs are deleted when `inventory` is closed.
    """
    if not options.loaded_segmenter:
        yield inventory
        return
    directory = inventory.make_temporary_directory()
    outliner = SeriesOutliner(options.loaded_segmenter, directory, options.rois, options.phase, options.device)
    yield from outliner.outline_patients(inventory)


def group_by_series(references: Sequence[RoiReference]) -> list[list[RoiReference]]:
    """Group the ROIs that share a report.

    Groups that share a SeriesInstanceUID are marked as failed, since the UID names the report's directory and is how
    the SR refers to the image.
    """
    groups = defaultdict(list)
    for reference in references:
        groups[reference.patient_id, reference.series_uid, reference.modality].append(reference)
    uid_counts = Counter(group[0].series_uid for group in groups.values() if any(roi.match for roi in group))
    return [_reject_shared_uid(group) if uid_counts[group[0].series_uid] > 1 else group for group in groups.values()]


def load_inventory(inventory: Inventory, options: AssessmentOptions) -> Iterator[list[Assessment]]:
    """Yield the loaded lesions of each of `group_by_series`, with the reasons why any of them cannot carry a risk."""
    unselected_tumours = defaultdict(list)
    for reference in inventory.unselected_tumours:
        unselected_tumours[reference.patient_id].append(reference)
    for patient_id, grouper in groupby(group_by_series(inventory.outlines), key=lambda group: group[0].patient_id):
        groups = list(grouper)
        patient_references = [*(reference for group in groups for reference in group), *unselected_tumours[patient_id]]
        extents: dict[str, TumourExtent | None] = {}
        for references in groups:
            yield _select_index_lesion(_load_series(references, options), patient_references, extents, options)


def _select_index_lesion(
    assessments: list[Assessment],
    patient_references: Sequence[RoiReference],
    extents: dict[str, TumourExtent | None],
    options: AssessmentOptions,
) -> list[Assessment]:
    """Add a refusal to each of `assessments` that is in scope, but is not its patient's index lesion.

    Args:
        assessments: The lesions of one series.
        patient_references: The patient's tumours in every series, selected or not.
        extents: A cache by lesion ID, which this call fills. None marks a lesion that cannot be the index lesion.
        options: The options of the job.
    """
    candidate_ids = {
        assessment.lesion_id
        for assessment in assessments
        if assessment.profile and assessment.profile.signature and not assessment.refusals
    }
    if not candidate_ids or len(patient_references) == 1:
        return assessments
    extents.update((assessment.lesion_id, _build_extent(assessment, options)) for assessment in assessments)
    modalities = {assessment.lesion.modality for assessment in assessments if assessment.lesion}
    for reference in patient_references:
        if reference.lesion_id not in extents and reference.modality in modalities:
            extents[reference.lesion_id] = _build_extent(_load_series([reference], options)[0], options)
    tumours = list(filter(None, extents.values()))
    mismatches = {
        tumour.lesion_id: find_index_lesion_mismatch(tumour, tumours)
        for tumour in tumours
        if tumour.lesion_id in candidate_ids
    }
    return [
        replace(assessment, refusals=(mismatch,)) if (mismatch := mismatches.get(assessment.lesion_id)) else assessment
        for assessment in assessments
    ]


def _build_extent(assessment: Assessment, options: AssessmentOptions) -> TumourExtent | None:
    """Return the lesion's extent, unless it is known not to be a primary tumour within the profile's scope."""
    lesion, profile = assessment.lesion, assessment.profile
    if not (lesion and profile and profile.signature):
        return None
    if assessment.refusals and (
        find_lesion_exclusion(lesion, profile.settings.anatomy, options.primary_rois)
        or find_profile_mismatch(profile.settings, lesion)
    ):
        return None
    return TumourExtent.from_lesion(lesion)


def _load_series(references: Sequence[RoiReference], options: AssessmentOptions) -> list[Assessment]:
    """Load the lesions of one series and select the profile of each. One that cannot be loaded is marked as failed."""
    assessments: list[Assessment] = []
    for reference in references:
        assessment = Assessment(
            reference.lesion_id,
            reference.patient_id,
            reference.study_uid,
            reference.series_uid,
            reference.roi,
            reference.roi_source,
            reference.skipped_roi_names,
            automatic_seg=reference.files[-1] if isinstance(reference, AutomaticRoiReference) else None,
            is_lesion_absent=isinstance(reference, NoLesionFound),
        )
        try:
            assessments.append(_load_lesion(reference, assessment, assessments, options))
        except Exception as error:
            assessments.append(mark_failed(assessment, error))
    return assessments


def check_options(options: AssessmentOptions) -> None:
    """Raise `InputError` for an option, a profile or a covariate table that no input could be run with."""
    check_measurement_options(options.outlines, options.seed, options.engine, options.device)
    if options.models is not None and not options.models.is_dir():
        raise InputError(f"models must be a directory, got {options.models}")
    if options.sampler is not None:
        find_sampler(options.sampler, options.models)
    profile, covariate_table = options.requested_profile, options.covariate_table
    signature = profile and profile.model
    if profile:
        profile.settings.require_measurable()
        check_encoders(profile.settings)
    elif options.deep_features:
        options.get_profile(DEFAULT_PROFILE)
    if options.loaded_segmenter:
        if not options.rois:  # requested names may also be those of readers' ROIs
            select_labels(options.loaded_segmenter.label_names, ())
        if profile and profile.settings.sequences:
            raise InputError(f"the profile {profile.name} has several sequences, and a segmenter outlines only one")
    if profile and signature and profile.settings.deltas and any(map(is_delta_feature, signature.feature_names)):
        raise InputError(
            f"the profile {profile.name} has delta features, which need scans at several time points: pass a cohort "
            "table with a column 'timepoint' to `reliomics validate`"
        )
    if profile and signature and covariate_table:
        require_covariate_sources(signature, profile.name, covariate_table, given_names=options.covariates)
    expected_names = [*signature.covariate_names, signature.strata_column or ""] if signature else []
    for name in options.covariates:
        if name.casefold() not in map(str.casefold, expected_names):
            expected = ", ".join(filter(None, expected_names)) or "none"
            raise InputError(f"the profile has no covariate {name!r}: it takes {expected}")


def _reject_shared_uid(references: Sequence[RoiReference]) -> list[RoiReference]:
    return [replace(roi, match=None, error_message=roi.error_message or _SHARED_UID_MESSAGE) for roi in references]


def _load_lesion(
    reference: RoiReference, assessment: Assessment, loaded: Sequence[Assessment], options: AssessmentOptions
) -> Assessment:
    if isinstance(reference, SequenceReference):
        if reference.sequence:
            return load_sequences(reference, assessment, options)
        lesion, problems = reference.load(), tuple(reference.problems.values())
        profile = options.get_profile(select_default_profile(lesion.modality, fits_default=False))
        return LoadedAssessment.from_assessment(
            assessment, lesion=lesion, volume_mm3=lesion.volume_mm3, profile=profile, refusals=problems
        )
    preferred = options.requested_profile or options.get_profile(DEFAULT_PROFILE)
    fallback = preferred  # `reference.load` refuses an unsupported modality, and names it
    if reference.modality in MODALITY_NAMES:
        fallback = options.get_profile(select_default_profile(reference.modality, fits_default=False))
    needs_whole_image = preferred.settings.needs_whole_image or fallback.settings.needs_whole_image
    lesion = reference.load(None if needs_whole_image else SLAB_MARGIN_MM)
    assessment = replace(assessment, lesion=lesion, volume_mm3=lesion.volume_mm3, notes=find_image_warnings(lesion))

    def find_name_mismatch(lesion: Lesion) -> str | None:
        return find_primary_tumour_mismatch(lesion, preferred.settings.anatomy, options.primary_rois)

    name_mismatch = find_name_mismatch(lesion)
    for earlier in loaded:
        if (
            earlier.lesion
            and earlier.volume_mm3 == assessment.volume_mm3
            and _are_identical(earlier.lesion, lesion)
            and find_name_mismatch(earlier.lesion) == name_mismatch
        ):
            return reuse_results(earlier, assessment)
    mismatch = find_profile_mismatch(preferred.settings, lesion)
    # A requested profile measures any ROI, but its intensity settings are meaningless on another modality.
    is_forced = options.requested_profile is not None and preferred.settings.modality in (None, lesion.modality)
    profile = preferred if is_forced or not mismatch else fallback
    refusal = mismatch or (name_mismatch if profile.signature else None)
    return LoadedAssessment.from_assessment(assessment, profile=profile, refusals=(refusal,) if refusal else ())


def _are_identical(first: Lesion, second: Lesion) -> bool:
    """Return whether two lesions of one series agree in everything that a result depends on."""

    def get_metadata(lesion: Lesion) -> tuple[object, ...]:
        grid = lesion.mask.GetOrigin(), lesion.mask.GetSpacing(), lesion.mask.GetDirection()
        return *grid, lesion.body_part, lesion.is_tumour, lesion.cut_by_field_of_view, lesion.slice_thickness_mm

    get_voxels = sitk.GetArrayViewFromImage
    return (
        get_metadata(first) == get_metadata(second)
        and np.array_equal(get_voxels(first.mask), get_voxels(second.mask))
        and np.array_equal(get_voxels(first.image), get_voxels(second.image))  # they differ between a series' phases
    )
