"""A synthetic chest CT with a lung tumour."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from reliomics.imaging.masks import make_image_like

FIELD_OF_VIEW_MM = (340, 250)
"""The extent along (x, y)."""
TUMOUR_CENTRE_MM = (-78, 8)
"""The (x, y) offset from the centre of the chest."""


def lung_phantom(
    rng: np.random.Generator,
    diameter_mm: float = 36.0,
    *,
    density_hu: float = 35.0,
    spacing_mm: tuple[float, float, float] = (0.9, 0.9, 3.0),
    whole_chest: bool = True,
) -> tuple[sitk.Image, sitk.Image]:
    """Generate a chest CT with a lobulated tumour in the right lung.

    Args:
        rng: The source of the tumour's shape and texture, the vessels and the noise.
        diameter_mm: The tumour's nominal diameter, up to about 70 mm.
        density_hu: The tumour's mean attenuation.
        spacing_mm: The (x, y, z) voxel size.
        whole_chest: If false, generate only a cube around the tumour, which is faster.

    Returns:
        The image in HU (int16) and the tumour's mask (uint8), on one grid.
    """
    extent_mm = (*FIELD_OF_VIEW_MM, 1.4 * diameter_mm + 30)
    axes = [
        np.arange(-size / 2, size / 2, step, dtype=np.float32) for size, step in zip(extent_mm, spacing_mm, strict=True)
    ]
    if not whole_chest:
        axes[:2] = [
            axis[abs(axis - centre) < extent_mm[2] / 2] for axis, centre in zip(axes, TUMOUR_CENTRE_MM, strict=False)
        ]
    z, y, x = np.meshgrid(*axes[::-1], indexing="ij", sparse=True)
    shape = (z.size, y.size, x.size)

    def blur_gaussian(values: np.ndarray, sd_mm: float) -> np.ndarray:
        return ndimage.gaussian_filter(values, sd_mm / np.array(spacing_mm[::-1]), truncate=3)

    def draw_smooth_noise(scale_mm: float) -> np.ndarray:
        values = blur_gaussian(rng.standard_normal(shape, np.float32), scale_mm)
        return values / values.std()

    def make_ellipse_mask(centre_x: float, centre_y: float, radius_x: float, radius_y: float) -> np.ndarray:
        return np.broadcast_to(((x - centre_x) / radius_x) ** 2 + ((y - centre_y) / radius_y) ** 2 < 1, shape)

    hu = np.full(shape, -1000, np.float32)
    hu[make_ellipse_mask(0, 0, 162, 116)] = -100  # fat
    hu[make_ellipse_mask(0, 0, 150, 104)] = 45  # muscle
    heart = make_ellipse_mask(18, -24, 48, 44)
    lungs = (make_ellipse_mask(-72, 0, 62, 80) | make_ellipse_mask(72, 0, 62, 80)) & ~heart
    fine_noise = draw_smooth_noise(1.4)
    hu[lungs] = (-840 + 20 * fine_noise + 900 * np.clip(fine_noise - 2.1, 0, 0.9))[lungs]  # the peaks are vessels
    hu[make_ellipse_mask(0, 66, 17, 16)] = 380  # vertebra

    radius_mm = np.sqrt((x - TUMOUR_CENTRE_MM[0]) ** 2 + (1.1 * (y - TUMOUR_CENTRE_MM[1])) ** 2 + z**2)
    surface_radius_mm = diameter_mm / 2 * (1 + 0.1 * np.clip(draw_smooth_noise(diameter_mm / 9), -2, 2))
    depth_mm = surface_radius_mm - radius_mm + 0.5 * fine_noise
    tumour_fraction = np.clip(0.5 + depth_mm / 3, 0, 1)
    hu += tumour_fraction * (density_hu + 25 * draw_smooth_noise(2.5) - hu)
    hu = blur_gaussian(hu, 0.6) + 14 * rng.standard_normal(shape, np.float32)

    image = sitk.GetImageFromArray(np.clip(hu.round(), -1024, None).astype(np.int16))
    image.SetSpacing(spacing_mm)
    image.SetOrigin([round(float(axis[0]), 3) for axis in axes])
    return image, make_image_like(ndimage.binary_fill_holes(depth_mm > -0.5).astype(np.uint8), image)
