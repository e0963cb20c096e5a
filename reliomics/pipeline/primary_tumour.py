"""Checks that an ROI's name and codes are consistent with a primary tumour. What cannot be interpreted fails."""

from collections.abc import Collection

from reliomics.imaging.dicom.roi_descriptions import read_roi_descriptions, read_stored_name
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.roi_names import find_exclusion, format_names, list_unknown_words, normalise_name

_CONFIRMATION_HINT = "if it is the primary tumour, confirm that with --primary-roi"


def find_primary_tumour_mismatch(lesion: Lesion, anatomy: str | None, primary_rois: Collection[str]) -> str | None:
    """Return the reason why `lesion` cannot be taken for a primary tumour, or None.

    Args:
        lesion: The lesion.
        anatomy: The anatomy of the profile.
        primary_rois: The names of the ROIs that the user confirms as primary tumours.
    """
    if exclusion := find_lesion_exclusion(lesion, anatomy, primary_rois):
        hint = "" if anatomy == "lung" else ": if the model was trained on such lesions, give --primary-roi"
        return f"the ROI's name or codes describe {exclusion}, and the model is for primary tumours{hint}"
    if _is_confirmed(lesion, primary_rois):
        return None
    if unknown_words := list_unknown_words(lesion.roi, anatomy):
        return (
            f"the ROI's name has words that cannot be interpreted ({format_names(unknown_words)}): {_CONFIRMATION_HINT}"
        )
    if not lesion.is_tumour:
        return f"neither the ROI's name nor its codes say that it is a tumour: {_CONFIRMATION_HINT}"
    return None


def find_lesion_exclusion(lesion: Lesion, anatomy: str | None, primary_rois: Collection[str]) -> str | None:
    """Return what the name or codes say that `lesion` is, such as "a metastasis", if that is not a primary tumour.

    The arguments are those of `find_primary_tumour_mismatch`. A confirmation does not override this for the lung. It
    does for another anatomy, where a site may have trained its model on metastases.
    """
    if anatomy != "lung" and _is_confirmed(lesion, primary_rois):
        return None
    descriptions = read_roi_descriptions(lesion.dicom) if lesion.dicom else [lesion.roi]
    return next(filter(None, (find_exclusion(description, anatomy) for description in descriptions)), None)


def _is_confirmed(lesion: Lesion, primary_rois: Collection[str]) -> bool:
    names = [
        lesion.roi,
        read_stored_name(lesion.dicom.outline, lesion.dicom.roi_number) if lesion.dicom else lesion.roi,
    ]
    return not set(map(normalise_name, primary_rois)).isdisjoint(map(normalise_name, names))
