"""Load every sequence of one lesion for a profile that has several."""

from dataclasses import replace

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.series import ImageSeries
from reliomics.imaging.dicom.tags import get_raw_string, get_text
from reliomics.imaging.inventory import RoiReference
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_gap_mm, compute_patient_bounds
from reliomics.imaging.modality import is_quantitative_sequence
from reliomics.imaging.outline_transfer import transfer_outline
from reliomics.pipeline.applicability import find_image_warnings, find_profile_mismatch
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.pipeline.assessment_types import LoadedAssessment
from reliomics.pipeline.measurement import SLAB_MARGIN_MM
from reliomics.pipeline.primary_tumour import find_primary_tumour_mismatch
from reliomics.pipeline.sequence_matching import SequenceReference
from reliomics.profiles.feature_names import get_sequence_name
from reliomics.profiles.profile import Profile, ProfileSettings

MAX_OUTLINE_GAP_MM = 10.0
"""Outlines in one frame of reference whose bounding boxes are farther apart than this are of different lesions."""


def load_sequences(
    reference: SequenceReference, assessment: Assessment, options: AssessmentOptions
) -> LoadedAssessment:
    """Load the lesion of `reference`, with its other sequences as `Assessment.companions`.

    A sequence that is missing, ambiguous or unreadable is a refusal if the model needs it, and otherwise a note.

    Raises:
        InputError: The outline of `reference` itself cannot be loaded.
    """
    profile = options.requested_profile
    assert profile
    sequences, problems = profile.settings.sequences, dict(reference.problems)
    lesion = _load_outline(reference, reference.sequence, sequences[reference.sequence])
    lesions, notes = {reference.sequence: lesion}, list(find_image_warnings(lesion))
    for name, source in reference.sources.items():
        try:
            if isinstance(source, RoiReference):
                other = _load_outline(source, name, sequences[name])
                _require_same_lesion(lesion, other)
            else:
                other = _mark_quantitative(transfer_outline(lesion, source, options.phase), name)
        except InputError as error:
            problems[name] = f"the sequence {name} cannot be used: {error}"
            continue
        lesions[name] = other
        notes += [
            _describe_source(name, source, reference.sequence),
            *(f"{name}: {note}" for note in find_image_warnings(other)),
        ]
    for name, other in lesions.items():
        if mismatch := find_profile_mismatch(sequences[name], other):
            problems.setdefault(name, f"{name}: {mismatch}")
        elif other is not lesion and other.cut_by_field_of_view:
            problems.setdefault(name, f"the lesion is cut by the field of view of {name}")

    required_names = _list_required_sequences(profile)
    refusals = [problem for name, problem in problems.items() if name in required_names]
    notes += [
        f"The model does not use {name}, and {problem}."
        for name, problem in problems.items()
        if name not in required_names
    ]
    if profile.signature and (
        mismatch := find_primary_tumour_mismatch(lesion, profile.settings.anatomy, options.primary_rois)
    ):
        refusals.append(mismatch)
    loaded = LoadedAssessment.from_assessment(
        assessment, profile=profile, sequence=reference.sequence, lesion=lesion, volume_mm3=lesion.volume_mm3
    )
    companions = tuple(
        replace(loaded, sequence=name, lesion=other) for name, other in lesions.items() if other is not lesion
    )
    return replace(
        loaded,
        companions=companions,
        refusals=tuple(refusals),
        notes=tuple(notes),
        sequence_problems=tuple(reference.problems.values()),
    )


def _describe_source(sequence: str, source: RoiReference | ImageSeries, outlined_sequence: str) -> str:
    """Say which series and outline a sequence was measured on, in the terms that a viewer shows."""
    origin = f"from {outlined_sequence}"
    if isinstance(source, RoiReference):
        assert source.match
        origin, source = source.roi, source.match.series
    number, description = (get_text(source.header, name) for name in ("SeriesNumber", "SeriesDescription"))
    label = " ".join(filter(None, ["series", number, description and f"({description})"]))
    return f"The sequence {sequence} is {label}, with the outline {origin}."


def _list_required_sequences(profile: Profile) -> list[str]:
    """Return the first sequence, which gives the volume, and those with a feature in the model."""
    names = list(profile.settings.sequences)
    return [names[0], *map(get_sequence_name, profile.model.feature_names)] if profile.model else names


def _load_outline(reference: RoiReference, sequence: str, settings: ProfileSettings) -> Lesion:
    return _mark_quantitative(reference.load(None if settings.needs_whole_image else SLAB_MARGIN_MM), sequence)


def _mark_quantitative(lesion: Lesion, sequence: str) -> Lesion:
    return replace(lesion, is_quantitative=lesion.is_quantitative or is_quantitative_sequence(sequence))


def _require_same_lesion(first: Lesion, second: Lesion) -> None:
    """Raise `InputError` if two outlines share a frame of reference, and lie too far apart to be of one lesion."""
    assert first.dicom and second.dicom
    first_uid, second_uid = (
        get_raw_string(source.images[0], "FrameOfReferenceUID") for source in (first.dicom, second.dicom)
    )
    if not first_uid or first_uid != second_uid:
        return
    gap_mm = compute_gap_mm(compute_patient_bounds(first.mask), compute_patient_bounds(second.mask))
    if gap_mm > MAX_OUTLINE_GAP_MM:
        raise InputError(f"its outline {second.roi} lies {gap_mm:.0f} mm from {first.roi}, so it is another lesion")
