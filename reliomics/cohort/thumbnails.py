"""The picture of each lesion that a study stores for quality control."""

import base64
import io

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from reliomics.cohort.study import THUMBNAIL_KEY, Study
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_bounding_box, count_voxels
from reliomics.pipeline.windows import list_display_windows

PANEL_PIXELS = 128
_MARGIN_MM = 12.0
_OUTLINE_COLOUR = (255, 190, 0)


def render_thumbnail(lesion: Lesion, anatomy: str | None) -> str:
    """Return a base64 JPEG of the largest axial, coronal and sagittal sections of the given outline.

    Args:
        lesion: The unprocessed lesion.
        anatomy: The anatomy of its profile, which selects the window.
    """
    box = compute_bounding_box(lesion.mask, _MARGIN_MM)
    voxels, mask = sitk.GetArrayViewFromImage(lesion.image)[box], sitk.GetArrayViewFromImage(lesion.mask)[box] != 0
    extents_mm = np.multiply(mask.shape, lesion.mask.GetSpacing()[::-1])
    sizes = np.maximum(PANEL_PIXELS * extents_mm / extents_mm.max(), 1).astype(int)
    _, low, high = list_display_windows(lesion, anatomy)[0]
    thumbnail = Image.new("RGB", (3 * PANEL_PIXELS, PANEL_PIXELS))
    for axis in range(3):
        index = count_voxels(np.moveaxis(mask, axis, 0)).argmax()
        height, width = np.delete(sizes, axis).tolist()
        gray = np.clip((voxels.take(index, axis) - low) / (high - low), 0, 1)
        gray, coverage = (
            np.asarray(Image.fromarray(plane.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR))
            for plane in (gray, mask.take(index, axis))
        )
        pixels = np.repeat((255 * gray).astype(np.uint8)[..., None], 3, axis=2)
        is_inside = coverage >= coverage.max() / 2
        pixels[is_inside & ~ndimage.binary_erosion(is_inside)] = _OUTLINE_COLOUR
        corner = (axis * PANEL_PIXELS + (PANEL_PIXELS - width) // 2, (PANEL_PIXELS - height) // 2)
        thumbnail.paste(Image.fromarray(pixels[::-1] if axis else pixels), corner)  # superior is up
    thumbnail.save(buffer := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()


def read_thumbnails(study: Study) -> dict[str, str]:
    """Return the result of `render_thumbnail` by lesion_id, for each lesion whose file has one."""
    return {item["lesion_id"]: item[THUMBNAIL_KEY] for item in study.iter_metadata() if item.get(THUMBNAIL_KEY)}
