"""The work that `extract` does for one lesion: load it, measure it and encode the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from reliomics.cohort.code_digest import compute_code_digest
from reliomics.cohort.fingerprint import FileFingerprint, MethodFingerprint, compute_json_digest
from reliomics.cohort.manifest import CohortCase
from reliomics.cohort.mask_settings import apply_mask_settings
from reliomics.cohort.study import (
    ACQUISITION_KEY,
    BOUNDS_KEY,
    THUMBNAIL_KEY,
    ExtractionMethod,
    OutlineRows,
    encode_outline_rows,
)
from reliomics.cohort.study_writer import LesionResult
from reliomics.cohort.thumbnails import render_thumbnail
from reliomics.core.errors import InputError
from reliomics.core.log_filters import suppress_repeated_messages
from reliomics.imaging.acquisition import read_acquisition
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_patient_bounds
from reliomics.imaging.modality import MODALITY_NAMES
from reliomics.imaging.units import format_unit
from reliomics.pipeline.applicability import find_image_warnings, find_profile_mismatch
from reliomics.pipeline.measurement import SLAB_MARGIN_MM, Measurement, measure_lesion
from reliomics.pipeline.primary_tumour import find_lesion_exclusion
from reliomics.profiles.profile import ProfileSettings
from reliomics.sampling import list_sampler_files

# NIfTI and NRRD files state no modality, but only CT has values well below zero.
_FAT_THRESHOLD_HU = -20
"""An image whose minimum is at most this may be CT."""
_AIR_THRESHOLD_HU = -800
"""An image whose minimum is at most this is CT."""


@dataclass(frozen=True)
class LesionMeasurer:
    """The `CaseMeasurer` of `extract`."""

    method: ExtractionMethod
    device: str
    models_directory: Path | None
    thread_count: int | None

    def compute_fingerprint(self) -> MethodFingerprint:
        """Fingerprint the method. The profile's description affects no result, so it is excluded."""
        method, files = fingerprint_method(self.method, self.models_directory)
        fields = method.model_dump(mode="json", exclude={"settings": {"description"}})
        return MethodFingerprint(compute_json_digest(fields), files)

    def measure_case(self, case: CohortCase) -> LesionResult:
        """Compute the features of the given, sampled, shifted and shuffled outlines of `case`."""
        settings = self.method.settings
        lesion, reader_masks = load_case(case, settings)
        # A warning about the settings applies to most lesions.
        with suppress_repeated_messages("reliomics.features.engine"):
            measurement = measure_lesion(
                lesion,
                settings,
                outlines=self.method.outlines,
                seed=self.method.seed,
                device=self.device,
                threads=self.thread_count,
                engine=self.method.engine,
                readers=reader_masks,
                models=self.models_directory,
                perturbations=True,
            )
        metadata = _build_metadata(case, lesion, measurement, settings)
        rows = _build_outline_rows(measurement)
        metadata[THUMBNAIL_KEY] = render_thumbnail(lesion, settings.anatomy)
        metadata[BOUNDS_KEY] = compute_patient_bounds(lesion.mask).round(2).tolist()
        metadata[ACQUISITION_KEY] = read_acquisition(lesion)
        parquet_bytes = encode_outline_rows(rows, list(measurement.features.columns), metadata)
        return LesionResult(metadata, rows.values[0].copy(), parquet_bytes)


def fingerprint_method(
    method: ExtractionMethod, models_directory: Path | None
) -> tuple[ExtractionMethod, tuple[FileFingerprint, ...]]:
    """Hash this installation's code, the sampler's files and the files that the preprocessing steps read.

    Returns:
        A copy of `method` with `software` and `files_sha256` set, and the fingerprints of those files.
    """
    step_paths = [path for step in method.settings.preprocessing for path in step.files]
    paths = (*list_sampler_files(method.settings.sampler, models_directory), *step_paths)
    files = tuple(FileFingerprint.from_path(path.absolute()) for path in paths)
    digests = {
        "software": compute_code_digest(method.engine),
        "files_sha256": compute_json_digest([file.sha256 for file in files]),
    }
    return method.model_copy(update=digests), files


def load_case(case: CohortCase, settings: ProfileSettings) -> tuple[Lesion, tuple[sitk.Image, ...]]:
    """Load as much of a case as `settings` needs.

    Returns:
        The lesion with its given outline, and the other readers' masks.

    Raises:
        InputError: The case cannot be loaded, or its modality differs from `settings.modality`.
    """
    expected_modality = settings.modality
    margin_mm = None if settings.needs_whole_image else SLAB_MARGIN_MM
    # Settings without steps come from a pyradiomics parameter file, and must reproduce its values on the same files.
    lesion, reader_masks = apply_mask_settings(case, settings.features).load_lesion(
        margin_mm, expected_modality or "", keep_stored_precision=not settings.preprocessing
    )
    if expected_modality is None:
        return lesion, reader_masks
    requirement = f"the profile {settings.name} is for {MODALITY_NAMES[expected_modality]}"
    if lesion.modality != expected_modality:
        raise InputError(f"the image is {MODALITY_NAMES.get(lesion.modality, lesion.modality)}, and {requirement}")
    if lesion.is_non_hounsfield_ct and settings.anatomy:  # `validate` would otherwise give the lesion a risk
        unit = format_unit(lesion.intensity_unit)
        raise InputError(f"the image is in {unit}, not HU, and {requirement} in HU: measure it with generic-ct")
    if not (case.modality or lesion.series_uid):  # the modality was assumed, so check it against the intensities
        voxels = sitk.GetArrayViewFromImage(lesion.image)
        expects_ct = expected_modality == "CT"
        if (voxels.min() <= (_FAT_THRESHOLD_HU if expects_ct else _AIR_THRESHOLD_HU)) != expects_ct:
            raise InputError(
                f"{requirement}, and this image's values ({voxels.min():.4g} to {voxels.max():.4g}) look "
                f"{'unlike' if expects_ct else 'like'} Hounsfield units; "
                "choose another profile, or state the image's modality in a column 'modality'"
            )
    return lesion, reader_masks


def infer_modality(lesion: Lesion) -> str:
    """Return the stated modality; without one, "CT" if the image contains air in HU, and otherwise ""."""
    return lesion.modality or ("CT" if sitk.GetArrayViewFromImage(lesion.image).min() <= _AIR_THRESHOLD_HU else "")


def _build_metadata(
    case: CohortCase, lesion: Lesion, measurement: Measurement, settings: ProfileSettings
) -> dict[str, Any]:
    """Build the lesion's row of the lesions table. The keys are documented in docs/study-format.md."""
    mismatch = find_profile_mismatch(settings, lesion)
    exclusion = find_lesion_exclusion(lesion, settings.anatomy, ())
    flags = [
        "The lesion reaches the edge of the image." if lesion.cut_by_field_of_view else "",
        f"{mismatch}." if mismatch else "",
        f"The ROI's name or codes describe {exclusion}." if exclusion and not mismatch else "",
        *find_image_warnings(lesion),
        *measurement.draws.notes,
        *measurement.notes,
    ]
    return {
        "lesion_id": case.lesion_id,
        "patient_id": case.patient_id,
        "modality": infer_modality(lesion),
        "roi": lesion.roi,
        "readers": "; ".join(mask_file.reader for mask_file in case.reader_masks),
        "volume_mm3": lesion.volume_mm3,
        "thickness_mm": lesion.slice_thickness_mm or float("nan"),
        "noise": measurement.noise,
        "cut_by_field_of_view": bool(lesion.cut_by_field_of_view),
        "draws": len(measurement.features) - 1,
        "rejected_draws": int(measurement.draws.rejected_count),
        "flags": " ".join(filter(None, flags)),
        "mask_sha256": measurement.lesion_digest,
        "intensity_unit": lesion.intensity_unit,
    }


def _build_outline_rows(measurement: Measurement) -> OutlineRows:
    assert measurement.shifted is not None and measurement.shuffled is not None
    draw_count, shift_count = len(measurement.features) - 1, len(measurement.shifted)
    # The shifted and shuffled rows measure the given outline, which has index 0.
    outline_indices = np.r_[: draw_count + 1, np.zeros(shift_count + 1, int)]
    return OutlineRows(
        np.array(["given", *["draw"] * draw_count, *["shifted"] * shift_count, "shuffled"]),
        measurement.volumes_mm3[outline_indices].astype(float),
        measurement.sizes[outline_indices].astype(float),
        np.vstack([measurement.features, measurement.shifted, measurement.shuffled]).astype(float),
    )
