"""The choice of a profile when the user names none. `run` and `extract` both apply it."""

from reliomics.imaging.modality import MODALITY_NAMES

DEFAULT_PROFILE = "lung-ct"
"""The profile of every lesion that is within its scope."""


def select_default_profile(modality: str, *, fits_default: bool) -> str:
    """Return the name of the profile that measures a lesion.

    Args:
        modality: The DICOM code of the image's modality, a key of `MODALITY_NAMES`.
        fits_default: Whether the lesion is within the scope of `DEFAULT_PROFILE`. If not, the modality's generic
            profile is selected.
    """
    return DEFAULT_PROFILE if fits_default else f"generic-{MODALITY_NAMES[modality].lower()}"
