"""Synthetic skull-stripped MR images of a brain with a glioma."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

FIELD_OF_VIEW_MM = (140, 180, 150)
"""The extent along (z, y, x)."""
OUTSIDE, GREY, WHITE, FLUID, NECROSIS, OEDEMA, ENHANCEMENT = range(7)
_TISSUE_SIGNALS = {"flair": (0, 330, 270, 60, 260, 560, 450), "t1ce": (0, 420, 560, 150, 250, 380, 900)}
"""For each sequence, the mean intensity of each tissue class."""
_TISSUE_LABELS = np.array([0, 0, 0, 0, 1, 2, 4], np.uint8)
"""The BraTS label of each tissue class."""


def generate_brain_tissues(rng: np.random.Generator, shape: tuple[int, ...], fold_scale_px: float = 1.5) -> np.ndarray:
    """Generate an ovoid brain of grey and white matter with an off-centre ventricle.

    Args:
        rng: The source of the folding pattern.
        shape: The (z, y, x) size in voxels.
        fold_scale_px: The SD in voxels of the Gaussian filter that sets the size of the folds.

    Returns:
        The tissue class of each voxel: `OUTSIDE`, `GREY`, `WHITE` or `FLUID`.
    """
    z, y, x = np.meshgrid(*(np.linspace(-1.15, 1.15, length) for length in shape), indexing="ij")
    tissues = np.where(ndimage.gaussian_filter(rng.normal(size=shape), fold_scale_px) > 0, WHITE, GREY)
    tissues[(x - 0.2) ** 2 * 30 + y**2 * 6 + (z - 0.1) ** 2 * 20 < 1] = FLUID
    return np.where(x**2 * (1 + 0.3 * y) + y**2 + z**2 < 1, tissues, OUTSIDE)


def generate_brain_phantom(rng: np.random.Generator, voxel_mm: float = 2.0) -> dict[str, sitk.Image]:
    """Generate two MR sequences of a brain with a glioma, and the tumour's label map.

    Args:
        rng: The source of the anatomy, and of each sequence's gain, bias field and noise.
        voxel_mm: The isotropic voxel size.

    Returns:
        The images `flair`, `t1ce` and `mask` on one grid. The labels are 1 (necrosis), 2 (oedema) and 4 (enhancement).
    """
    z, y, x = np.meshgrid(
        *(np.arange(-extent_mm / 2, extent_mm / 2, voxel_mm) for extent_mm in FIELD_OF_VIEW_MM),
        indexing="ij",
        sparse=True,
    )
    tissues = generate_brain_tissues(rng, (z.size, y.size, x.size), 4 / voxel_mm)

    def draw_smooth_noise(scale_mm: float) -> np.ndarray:
        values = ndimage.gaussian_filter(rng.standard_normal(tissues.shape, np.float32), scale_mm / voxel_mm)
        return values / values.std()

    distance_mm = np.sqrt((x + 25) ** 2 + (y - rng.uniform(-20, 20)) ** 2 + z**2)
    relative_radius = distance_mm / rng.uniform(18, 28) + 0.06 * draw_smooth_noise(5)  # 1 at the tumour's edge
    tissues = np.select(
        [tissues == OUTSIDE, relative_radius < 0.4, relative_radius < 0.7, relative_radius < 1],
        [OUTSIDE, NECROSIS, ENHANCEMENT, OEDEMA],
        tissues,
    )
    volumes = {}
    for name, tissue_signals in _TISSUE_SIGNALS.items():
        intensities = np.multiply(tissue_signals, rng.uniform(0.85, 1.15, len(tissue_signals)))[tissues]
        textured = intensities * (1 + rng.uniform(0.02, 0.12) * draw_smooth_noise(3) * (relative_radius < 1))
        bias = np.exp(sum(axis * rng.normal(0, 0.002) for axis in (z, y, x)))
        noisy = textured * bias * rng.uniform(0.7, 1.5) + rng.normal(0, 12, tissues.shape)
        volumes[name] = np.where(tissues == OUTSIDE, 0, noisy.clip(1)).astype(np.int16)
    volumes["mask"] = _TISSUE_LABELS[tissues]
    images = {name: sitk.GetImageFromArray(voxels) for name, voxels in volumes.items()}
    for image in images.values():
        image.SetSpacing([voxel_mm] * 3)
    return images
