"""The gradient magnitude."""

import SimpleITK as sitk

from reliomics.features.base_settings import TextureSettings
from reliomics.features.filters.base import Bands, FilterInput, ImageFilter


class GradientSettings(TextureSettings):
    """Whether the gradient is per millimetre, instead of per voxel."""

    gradientUseSpacing: bool = True


class GradientFilter(ImageFilter[GradientSettings]):
    """ITK's gradient magnitude, from central differences."""

    settings_type = GradientSettings
    in_pyradiomics = True

    def list_band_names(self, settings: GradientSettings) -> list[str]:
        return ["gradient"]

    def get_radius(self, settings: GradientSettings) -> int:
        return 1

    def apply(self, source: FilterInput, settings: GradientSettings) -> Bands:
        support = source.box.expand(self.get_radius(settings), source.window)
        itk_filter = sitk.GradientMagnitudeImageFilter()
        itk_filter.SetUseImageSpacing(settings.gradientUseSpacing)
        itk_filter.SetNumberOfThreads(source.thread_count)
        magnitude = sitk.GetArrayFromImage(itk_filter.Execute(source.crop.extract_image(support)))
        yield "gradient", magnitude[source.box.to_slices(support)]
