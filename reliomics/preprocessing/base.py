"""The base class of preprocessing steps."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar

import SimpleITK as sitk

from reliomics.core.settings import Settings

AuxiliaryImages = Mapping[str, sitk.Image]
"""Other images of the same patient, such as a brain mask, by the name of their column in the cohort table."""
NO_AUXILIARY_IMAGES: AuxiliaryImages = MappingProxyType({})


class PreprocessingStep(Settings):
    """One transformation of an image, and of its mask if the grid changes. The mask keeps its physical position.

    To add a step, subclass this with a literal `step` field as its name, and add the class to `steps.AnyStep`.
    """

    needs_whole_image: ClassVar[bool] = False
    """Whether the result near the lesion depends on voxels far from it."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the step reads for every patient, such as an atlas. Their content is part of the cache key."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys that the step needs in `auxiliary_images`."""
        return ()

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        """Transform an image and its mask, without modifying either.

        Args:
            image: A 3D image.
            mask: The lesion's binary mask, on the grid of `image`.
            auxiliary_images: The patient's images for `columns`.

        Returns:
            The transformed image and mask, on one grid.

        Raises:
            InputError: The step cannot be applied to this image.
        """
        raise NotImplementedError
