"""Application of one image type to a whole image."""

from reliomics.features import FeatureSettings, compile_kernels
from reliomics.features.filters import FILTERS
from reliomics.features.filters.base import FilterInput
from reliomics.features.geometry import ImageCrop


def compute_bands(image, image_type, overrides, box=None):
    """Return each band of `image_type` by name, on `box` or on the whole image."""
    compile_kernels()
    settings = FeatureSettings.load({"imageType": {image_type: overrides}}).resolve_image_types()[image_type]
    crop, image_filter = ImageCrop.from_image(image), FILTERS[image_type]
    source = FilterInput(crop, crop.box, box or crop.box, [], image_filter.list_band_names(settings), 1)
    return dict(image_filter.apply(source, settings))
