"""Voxel-wise feature maps, with the keys, geometry and values of pyradiomics' voxel-based extraction."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.features.catalog import FAMILIES, select_band_features
from reliomics.features.columns import get_column_layout
from reliomics.features.extraction import compile_kernels, convert_inputs, resolve_thread_count
from reliomics.features.filters import FILTERS
from reliomics.features.filters.base import FilterInput
from reliomics.features.geometry import CroppedMask, MaskRegion
from reliomics.features.map_kernels import KernelSet
from reliomics.features.preparation import prepare_regions
from reliomics.features.settings import FeatureSettings, Params
from reliomics.features.task_pool import TaskPool
from reliomics.imaging.inputs import ImageLike


def compute_feature_maps(
    image: ImageLike, mask: ImageLike, params: Params, threads: int | None = None
) -> dict[str, sitk.Image]:
    """Compute each feature in the kernel around every voxel of a mask.

    Args:
        image: A 3D scalar SimpleITK image, or its file.
        mask: A SimpleITK image, a file, or a (z, y, x) array on the image's grid. The setting `label` selects the mask.
        params: A pyradiomics parameter file, its dict, or `FeatureSettings`. Its `voxelSetting` defines the kernel.
        threads: The maximum number of threads. The default is one for each core available to the process.

    Returns:
        A float64 image for each feature but those of shape, by name. It covers the mask's bounding box and
        `kernelRadius` further voxels, on the resampled grid if there is one. It is `initValue` outside the mask.

    Raises:
        InputError: If an argument or a setting is invalid, or the mask is too small to measure.

    Examples:
        >>> from reliomics.phantom import lung_phantom
        >>> image, mask = lung_phantom(np.random.default_rng(0), diameter_mm=10, whole_chest=False)
        >>> params = {"featureClass": {"glcm": ["Contrast"]}, "voxelSetting": {"kernelRadius": 2}}
        >>> list(reliomics.compute_feature_maps(image, mask, params))
        ['original_glcm_Contrast']
    """
    settings = FeatureSettings.load(params)
    maps = dict(generate_feature_maps(image, mask, settings, threads))
    return {name: maps[name] for name in list_map_names(settings) if name in maps}


def list_map_names(settings: FeatureSettings) -> list[str]:
    """Return the features that have maps, in order. Like pyradiomics, this skips shape.

    Raises:
        InputError: If there are none, or `featureClass` has a family that is not defined for kernels.
    """
    if unsupported := [name for name in settings.featureClass if not FAMILIES[name].in_pyradiomics]:
        raise InputError(f"featureClass.{unsupported[0]} has no voxel-wise maps: remove it from the parameter file")
    if not (names := select_band_features(settings.list_feature_names())):
        raise InputError("featureClass enables only shape features, which have no voxel-wise maps")
    return names


def generate_feature_maps(
    image: ImageLike, mask: ImageLike, settings: FeatureSettings, threads: int | None = None
) -> Iterator[tuple[str, sitk.Image]]:
    """Yield the names and images of `compute_feature_maps` in any order, with one band in memory at a time."""
    selections = get_column_layout(tuple(list_map_names(settings))).band_selections
    thread_count, voxel_settings = resolve_thread_count(threads), settings.voxelSetting
    image, masks = convert_inputs(image, mask, settings)
    if len(masks) != 1:
        raise InputError(f"mask must be a single mask of shape (z, y, x), got {len(masks)} masks")
    compile_kernels()
    with TaskPool(thread_count) as pool:
        region = _prepare_region(image, masks[0], settings, pool)
        crop, box = region.crop, region.intensity_mask.box.expand(voxel_settings.kernelRadius, region.window)
        is_centre = region.intensity_mask.to_array(box)
        is_included = is_centre if voxel_settings.maskedKernel else np.ones(box.shape, bool)
        filtered_regions = [replace(region, intensity_mask=CroppedMask(is_included, box))]
        for image_type, band_settings in settings.resolve_image_types().items():
            image_filter = FILTERS[image_type]
            band_names = image_filter.list_band_names(band_settings)
            source = FilterInput(crop, region.window, box, filtered_regions, band_names, thread_count)
            kernel_set = KernelSet(is_centre, is_included, voxel_settings.kernelRadius, crop.spacing_mm, band_settings)
            indices = np.ravel_multi_index(kernel_set.centres, box.shape)
            voxels = np.full(box.shape, voxel_settings.initValue, float)
            for band, values in image_filter.apply(source, band_settings):
                features = kernel_set.compute_features(band, values, selections[band], pool)
                for (family_name, name), feature_values in features.items():
                    if name in selections[band][family_name]:
                        voxels.reshape(-1)[indices] = feature_values
                        yield f"{band}_{family_name}_{name}", crop.create_image(voxels, box)


def _prepare_region(image: sitk.Image, mask: np.ndarray, settings: FeatureSettings, pool: TaskPool) -> MaskRegion:
    if (cropped_mask := CroppedMask.from_array(mask, (0, 0, 0))) is None:
        raise InputError("mask is empty")
    # Kernels reach beyond the mask as a filter does, so resampling must keep the image around it.
    regions = prepare_regions(image, [cropped_mask], settings.setting, pool, has_filters=True)
    if not regions:
        raise InputError(
            "mask is below minimumROIDimensions or minimumROISize, after any resampling and resegmentation"
        )
    return regions[0]
