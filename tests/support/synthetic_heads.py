"""Synthetic MR heads with a known brain mask."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from reliomics.phantom.brain import generate_brain_tissues

SPACING_MM = 3.0


def make_image(voxels, spacing_mm=SPACING_MM):
    image = sitk.GetImageFromArray(voxels.astype(np.uint8 if voxels.dtype == bool else np.float32))
    image.SetSpacing([spacing_mm] * 3)
    return image


def make_brain(seed=0, size=(36, 46, 40), grey=70, white=100, fluid=25):
    return np.array([0, grey, white, fluid], float)[generate_brain_tissues(np.random.default_rng(seed), size)]


def embed_in_head(brain, spacing_mm=SPACING_MM, fat=2.0, seed=0):
    """Surround a stripped brain with 6 mm of dark bone, 7 mm of scalp, a connection between them, and Rician noise.

    Returns:
        The voxels of the head, and its brain mask.
    """
    brain = np.pad(brain, int(18 / spacing_mm))
    brain_mask = ndimage.binary_fill_holes(brain > 0)
    distance_mm, brain_intensity = (
        ndimage.distance_transform_edt(~brain_mask) * spacing_mm,
        np.median(brain[brain_mask]),
    )
    head = np.select(
        [brain_mask, distance_mm <= 6, distance_mm <= 13], [brain, 0.15 * brain_intensity, fat * brain_intensity]
    )
    z, y = (n // 2 for n in brain.shape[:2])
    bridge = (slice(z - 1, z + 1), slice(y - 1, y + 1))
    head[bridge] = np.where((distance_mm[bridge] > 0) & (distance_mm[bridge] <= 6), brain_intensity, head[bridge])
    noise = np.random.default_rng(seed).normal(0, 0.02 * brain_intensity, (2, *head.shape))
    return np.hypot(head + noise[0], noise[1]), brain_mask
