"""Whether a profile applies to a lesion, and the warnings that accompany a risk."""

import re
from collections.abc import Iterator

from reliomics.imaging.lesion import Lesion
from reliomics.imaging.modality import MODALITY_NAMES
from reliomics.imaging.units import format_unit
from reliomics.pipeline.anatomy import find_anatomy_mismatch
from reliomics.pipeline.measurement import Measurement
from reliomics.predictors.classifier import Classifier
from reliomics.predictors.term_model import TermModel
from reliomics.profiles.profile import ProfileSettings

MIN_RELATIVE_VOLUME = 0.5
"""The smallest volume that gets a risk, as a fraction of the smallest training volume."""
_SIZE_FEATURE_DIMENSIONS = {r"Diameter\w*|AxisLength|_Perimeter": 1, r"Surface|SurfaceArea": 2, r"Volume": 3}


def find_profile_mismatch(settings: ProfileSettings, lesion: Lesion) -> str | None:
    """Return the reason why `lesion` is outside the scope of a profile (modality, ROI type or anatomy), or None."""
    kind = f"{settings.anatomy} tumours" if settings.anatomy else "tumours"
    scope = f"{settings.name} is for {kind}" + (f" on {MODALITY_NAMES[settings.modality]}" if settings.modality else "")
    if settings.modality not in (None, lesion.modality):
        return f"{scope}, and this image is {MODALITY_NAMES.get(lesion.modality, lesion.modality)}"
    if lesion.is_non_hounsfield_ct:
        return f"{scope}, and this image is in {format_unit(lesion.intensity_unit)}, not HU"
    if lesion.is_tumour is False:
        return f"{scope}, and this ROI is not a tumour"
    if settings.anatomy and (reason := find_anatomy_mismatch(settings.anatomy, lesion)):
        return f"{scope}, and {reason}"
    return None


def find_image_warnings(lesion: Lesion) -> tuple[str, ...]:
    """Return a sentence for each property of the image or the outline that affects its features under any profile."""
    warnings = {
        "The outline was drawn automatically, and no one has reviewed it.": lesion.is_automatic,
        "The image was compressed with loss, which alters texture features.": lesion.is_lossy_compressed,
    }
    return tuple(sentence for sentence, applies in warnings.items() if applies)


def find_single_slice_violations(settings: ProfileSettings, signature: TermModel, lesion: Lesion) -> list[str]:
    """Return the reason why `signature` does not apply to a single-slice image, if it requires a volume."""
    is_volumetric = settings.region == "volume" or any(term.kind == "volume" for term in signature.terms)
    if is_volumetric and min(lesion.image.GetSize()) == 1:
        return ["the image is a single slice, and the signature requires the lesion's volume"]
    return []


def find_size_violations(signature: TermModel, measurement: Measurement) -> list[str]:
    """Return the reason why the lesion is too small for `signature`, if it is.

    A signature that does not record its training volumes is checked by those of its terms that measure size.
    """
    volume_ranges = [signature.reference.volume_mm3, *(t.training_range for t in signature.terms if t.kind == "volume")]
    sizes = [("its volume in mm3", measurement.volumes_mm3[0], limits[0], 3) for limits in volume_ranges if limits]
    sizes = sizes or [
        (term.name, measurement.features[term.name].iloc[0], term.training_range[0], dimension)
        for term in signature.terms
        for pattern, dimension in _SIZE_FEATURE_DIMENSIONS.items()
        if re.fullmatch(rf"original_shape\w*({pattern})", term.name)
    ]
    return [
        f"the lesion is far smaller than those in training: {name} is {size:,.6g}, and their minimum is {minimum:,.6g}"
        for name, size, minimum, dimension in sizes
        if size < minimum * MIN_RELATIVE_VOLUME ** (dimension / 3)
    ][:1]


def find_risk_warnings(
    settings: ProfileSettings, model: TermModel, lesion: Lesion, measurement: Measurement
) -> Iterator[str]:
    """Yield a sentence for each source of error that the risk's interval does not cover.

    Args:
        settings: The profile's settings.
        model: The signature or the classifier.
        lesion: The lesion that is scored.
        measurement: Its measurement.
    """
    reference = model.reference
    if settings.anatomy is None:
        claim = "prediction holds only for lesions" if isinstance(model, Classifier) else "risk holds only for tumours"
        yield f"The profile names no anatomy. The {claim} like those of {reference.name}."

    for name, value, training_range, unit in (
        ("Slice thickness", lesion.slice_thickness_mm, reference.thickness_mm, " mm"),
        ("Image noise", measurement.noise, reference.noise, ""),
    ):
        if (
            value is not None
            and training_range is not None
            and (value < training_range[0] / 1.25 or value > training_range[1] * 1.25)
        ):
            range_text = " to ".join(dict.fromkeys(f"{limit:.3g}" for limit in training_range))
            yield f"{name} is {value:.3g}{unit}, unlike that of the training images ({range_text}{unit})."
