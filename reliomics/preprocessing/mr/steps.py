"""MR preprocessing steps. Each imports its algorithm when it runs, so that CT profiles do not pay the import time."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import SimpleITK as sitk
from pydantic import AfterValidator, Field, PositiveFloat, ValidationInfo, model_validator

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_volume_mm3, make_image_like, resample_mask
from reliomics.preprocessing.base import NO_AUXILIARY_IMAGES, AuxiliaryImages, PreprocessingStep
from reliomics.preprocessing.mr import intensity
from reliomics.preprocessing.mr.tissue import estimate_background_level


def _resolve_relative_to_source(path: Path, info: ValidationInfo) -> Path:
    """Resolve a relative path against the directory of the settings file that contains it."""
    source = (info.context or {}).get("source")
    return ((source.parent if isinstance(source, Path) else Path()) / path).absolute()


SettingsRelativePath = Annotated[Path, AfterValidator(_resolve_relative_to_source)]


class MRStep(PreprocessingStep):
    """A step whose result depends on the whole image."""

    needs_whole_image: ClassVar[bool] = True


class Register(MRStep):
    """Rigid co-registration, to another image of the patient or to an atlas."""

    step: Literal["register"] = "register"
    column: str | None = None
    """The column of the image on which the outline was drawn. The image is aligned to it; the mask is unchanged."""
    atlas: SettingsRelativePath | None = None
    """An image of a head. The image and its outline are resampled on its grid."""

    @model_validator(mode="after")
    def _validate_reference(self) -> Self:
        if (self.column is None) == (self.atlas is None):
            raise ValueError("specify either column or atlas as the registration target")
        return self

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.atlas,) if self.atlas else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.column else ()

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        from reliomics.preprocessing.mr.registration import register_images, transform_reference_grid

        reference = _read_image(self.atlas) if self.atlas else _get_auxiliary_image(auxiliary_images, self.columns[0])
        if _are_images_equal(reference, image):
            return image, mask
        grid, transform = image, register_images(reference, image)
        if self.atlas:
            grid, transform = transform_reference_grid(reference, transform), sitk.Transform()
            original_volume_mm3, mask = compute_volume_mm3(mask), resample_mask(mask, grid)
            if compute_volume_mm3(mask) < 0.8 * original_volume_mm3:
                raise InputError(f"the outline does not fit on the grid of the atlas {self.atlas}")
        fill_value = estimate_background_level(sitk.GetArrayViewFromImage(image))
        return sitk.Resample(image, grid, transform, sitk.sitkLinear, fill_value, sitk.sitkFloat32), mask


class SkullStrip(MRStep):
    """Set all voxels outside the brain and the lesion to the background level.

    Without `column` or `atlas`, the brain is segmented from the image alone.
    """

    step: Literal["skull-strip"] = "skull-strip"
    column: str | None = None
    """The column with each patient's brain mask."""
    atlas: SettingsRelativePath | None = None
    """An image of a whole head."""
    atlas_mask: SettingsRelativePath | None = None
    """The brain mask of `atlas`."""

    @model_validator(mode="after")
    def _validate_method(self) -> Self:
        if (self.atlas is None) != (self.atlas_mask is None) or (self.atlas and self.column):
            raise ValueError("specify column, or atlas with atlas_mask, or neither")
        return self

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.atlas, self.atlas_mask) if self.atlas and self.atlas_mask else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.column else ()

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        from reliomics.preprocessing.mr import skull

        if self.column:
            brain = resample_mask(_get_auxiliary_image(auxiliary_images, self.column), image)
        elif self.files:
            brain = skull.segment_brain_by_atlas(image, *map(_read_image, self.files))
        else:
            brain = skull.segment_brain_by_morphology(image)
        if not compute_volume_mm3(brain):
            raise InputError("the brain mask is empty, or lies outside the image")
        voxels = sitk.GetArrayViewFromImage(image)
        is_retained = (sitk.GetArrayViewFromImage(brain) != 0) | (sitk.GetArrayViewFromImage(mask) != 0)
        background_level = np.float32(estimate_background_level(voxels))
        return make_image_like(np.where(is_retained, voxels, background_level), image), mask


class N4(MRStep):
    """Bias field correction. It needs positive intensities, so it comes before any z-score."""

    step: Literal["n4"] = "n4"
    iterations: tuple[Annotated[int, Field(ge=1, le=1000)], ...] = Field((50, 40, 30), min_length=1, max_length=6)
    """The maximum number of iterations at each level, from the coarsest to the finest."""
    voxel_mm: PositiveFloat = 4.0
    """The voxel size at which the field is fitted. For a 1 mm image, the default is a shrink factor of 4."""

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        from reliomics.preprocessing.mr.bias import correct_bias

        return correct_bias(image, self.iterations, self.voxel_mm), mask


class Susan(MRStep):
    """Edge-preserving noise reduction."""

    step: Literal["susan"] = "susan"
    sigma_mm: PositiveFloat = 0.5
    threshold: PositiveFloat | None = None
    """The difference in intensity that counts as an edge. By default a tenth of the foreground's median."""

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        from reliomics.preprocessing.mr.susan import denoise_image

        return denoise_image(image, self.sigma_mm, self.threshold), mask


class MatchHistogram(MRStep):
    """Histogram matching. Specify `landmarks`, or a `reference` image, of which only the landmarks are stored."""

    step: Literal["match-histogram"] = "match-histogram"
    landmarks: Annotated[tuple[float, ...], Field(min_length=4)] | None = None
    """Optional only in `compare-preprocessing`, which computes them from one of the cohort's patients."""
    levels: Annotated[int, Field(ge=2, le=65_536)] = 128

    @model_validator(mode="before")
    @classmethod
    def _replace_reference_with_landmarks(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, dict) or "reference" not in values or "landmarks" in values:
            return values
        other_values = {key: value for key, value in values.items() if key != "reference"}
        reference = _read_image(_resolve_relative_to_source(Path(str(values["reference"])), info))
        return cls(**other_values).fit_reference(reference).model_dump()

    @model_validator(mode="after")
    def _validate_landmarks(self) -> Self:
        if any(low > high for low, high in pairwise(self.landmarks or ())):
            raise ValueError(f"landmarks must be non-decreasing, got {self.landmarks}")
        return self

    def fit_reference(self, image: sitk.Image) -> Self:
        """Return a copy of this step with the landmarks of `image`."""
        return self.model_copy(update={"landmarks": intensity.compute_landmarks(image, levels=self.levels)})

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        if self.landmarks is None:
            raise InputError("match-histogram needs a reference image or its landmarks")
        return intensity.match_histogram(image, self.landmarks, self.levels), mask


class ZScore(MRStep):
    """Standardise by the foreground's mean and SD: the brain after skull stripping, otherwise the whole body part."""

    step: Literal["z-score"] = "z-score"
    scale: PositiveFloat = 1.0
    """The foreground's standard deviation in the output. Choose the features' binWidth accordingly."""

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        return intensity.apply_z_score(image, self.scale), mask


def _read_image(path: Path) -> sitk.Image:
    from reliomics.imaging.files import read_image

    return read_image(path)


def _get_auxiliary_image(auxiliary_images: AuxiliaryImages, column: str) -> sitk.Image:
    if column not in auxiliary_images:
        raise InputError(f"the profile needs each patient's {column!r} image, which only a cohort table can name")
    return auxiliary_images[column]


def _are_images_equal(image: sitk.Image, other_image: sitk.Image) -> bool:
    voxels, other_voxels = map(sitk.GetArrayViewFromImage, (image, other_image))
    return image.IsSameImageGeometryAs(other_image) and np.array_equal(voxels, other_voxels)
