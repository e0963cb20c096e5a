"""The steps that a profile can list, and their application, which is the same in training and in inference."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import SimpleITK as sitk
from pydantic import BeforeValidator, Field, model_validator

from reliomics.imaging.masks import make_image_like
from reliomics.preprocessing.base import NO_AUXILIARY_IMAGES, AuxiliaryImages, PreprocessingStep
from reliomics.preprocessing.mr.steps import N4, MatchHistogram, Register, SkullStrip, Susan, ZScore
from reliomics.preprocessing.resampling import GridShift, Resample


class Clip(PreprocessingStep):
    """Limit intensities to a range, in the image's units."""

    step: Literal["clip"] = "clip"
    low: float
    high: float

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        return self

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        return make_image_like(np.clip(sitk.GetArrayViewFromImage(image), self.low, self.high), image), mask


def _normalise_step_names(values: Any) -> Any:
    """Accept spellings such as N4, SUSAN, skull_strip and BSpline."""
    if not isinstance(values, dict):
        return values
    names = {key: values[key] for key in ("step", "interpolator") if isinstance(values.get(key), str)}
    return values | {key: re.sub(r"[_ ]", "-", name.lower()) for key, name in names.items()}


AnyStep = Annotated[
    Clip | Resample | Register | SkullStrip | N4 | Susan | MatchHistogram | ZScore,
    Field(discriminator="step"),
    BeforeValidator(_normalise_step_names),
]
"""The type of a settings field that holds any step, selected by its `step` key."""


def apply_steps(
    steps: Sequence[PreprocessingStep],
    image: sitk.Image,
    mask: sitk.Image,
    auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES,
    margin_mm: float | None = None,
    shifts: Sequence[GridShift] = ((0, 0, 0),),
) -> Iterator[tuple[sitk.Image, sitk.Image]]:
    """Apply `steps` once for each sub-voxel shift of the grid.

    The steps up to the last that needs the whole image run once, and only the remaining steps run per shift.

    Args:
        steps: The steps, in order.
        image: A 3D image.
        mask: The lesion's binary mask, on the grid of `image`.
        auxiliary_images: The patient's images for the steps' `columns`.
        margin_mm: If given, a `Resample` among the remaining steps crops to this margin around the mask.
        shifts: The first `Resample` among the remaining steps applies each. Without one, the image's own grid is
            shifted.

    Yields:
        The image and mask for each of `shifts`.
    """
    shared_step_count = max(
        (step_count for step_count, step in enumerate(steps, 1) if step.needs_whole_image), default=0
    )
    for step in steps[:shared_step_count]:
        image, mask = step.apply(image, mask, auxiliary_images)
    for shift in shifts:
        remaining_steps, result = list(steps[shared_step_count:]), (image, mask)
        if any(shift) and not any(isinstance(step, Resample) for step in remaining_steps):
            remaining_steps.insert(0, Resample(spacing_mm=(0, 0, 0)))
        for step in remaining_steps:
            if isinstance(step, Resample):
                result, shift = step.resample(*result, margin_mm, shift), (0, 0, 0)
            else:
                result = step.apply(*result, auxiliary_images)
        yield result
