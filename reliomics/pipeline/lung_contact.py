"""Decides from a CT image whether a lesion lies in the lung, by the part of its surface that borders aerated lung.

A tumour in the lung displaces aerated tissue, so even one that is attached to the pleura or the hilum protrudes into
it. A lesion of the liver, the chest wall or the mediastinum only touches it. `benchmarks/scope.py` measures the rule.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_array_bounding_box

GRID_SPACING_MM = 2.0
AERATED_HU = -400
LUNG_BOUNDARY_HU = -300
"""The limit for voxels at the boundary of the lung, which are partly tissue."""
GAS_HU = -965
"""The median of the trachea, bowel gas and the air around the patient is below this value; that of lung is above it."""
MIN_LUNG_COMPONENT_MM3 = 10_000.0
"""Smaller pockets with the density of lung are bowel contents, unless they continue beyond the region examined."""
CONTEXT_MARGIN_MM = 60.0
"""The anteroposterior margin that is classified. Whole rows are, since only the air beside the patient shows that the
couch's foam, which has the density of lung, is outside the body."""
MIN_PROTRUSION_MM = 3.5
SUFFICIENT_CONTACT_FRACTION = 0.35
MAX_SUPERIOR_COMPONENT = 0.65
"""Above this value the lung only covers the lesion, as it covers the liver, the spleen and the stomach."""

_BOUNDARY_VOXELS = 3

_IN_PLANE_CONNECTIVITY = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True)
class LungContact:
    """The interface between a lesion and aerated lung.

    Attributes:
        fraction: The fraction of the voxels adjacent to the lesion that are lung.
        protrusion_mm: The height of the cap that is that fraction of the surface of a sphere of the lesion's volume.
        superior_component: The mean superior component of the unit vectors from the lesion's centroid to that lung.
    """

    fraction: float
    protrusion_mm: float
    superior_component: float

    @property
    def is_in_lung(self) -> bool:
        """Whether the interface is that of a lesion in the lung."""
        return self.fraction >= SUFFICIENT_CONTACT_FRACTION or (
            self.protrusion_mm >= MIN_PROTRUSION_MM and self.superior_component <= MAX_SUPERIOR_COMPONENT
        )


def measure_lung_contact(lesion: Lesion) -> LungContact:
    """Measure the interface between aerated lung and `lesion`, whose image must be in HU."""
    hu, mask = _sample_isotropic_grid(lesion)
    box = tuple(
        slice(max(extent.start - _BOUNDARY_VOXELS - 1, 0), extent.stop + _BOUNDARY_VOXELS + 1)
        for extent in compute_array_bounding_box(mask)
    )

    lung_core = _segment_lung_core(hu[box[0]])[:, box[1], box[2]]
    hu, mask = hu[box], mask[box]
    lung = ndimage.binary_dilation(lung_core, iterations=_BOUNDARY_VOXELS, mask=hu < LUNG_BOUNDARY_HU)
    shell = ndimage.binary_dilation(mask, ndimage.generate_binary_structure(3, 2)) & ~mask
    offsets = np.argwhere(shell & lung) - np.argwhere(mask).mean(axis=0)
    if not len(offsets):
        return LungContact(0.0, 0.0, 0.0)
    fraction = len(offsets) / int(np.count_nonzero(shell))
    diameter_mm = float(np.cbrt(6 * lesion.volume_mm3 / np.pi))
    superior_component = np.mean(offsets[:, 0] / np.maximum(np.linalg.norm(offsets, axis=1), 1))
    return LungContact(fraction, fraction * diameter_mm, float(superior_component))


def _sample_isotropic_grid(lesion: Lesion) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest image and mask voxels on a grid that passes through a mask voxel, around the mask."""
    image, mask = map(sitk.GetArrayViewFromImage, (lesion.image, lesion.mask))
    box = compute_array_bounding_box(mask)
    anchor = np.add(np.unravel_index(mask[box].argmax(), mask[box].shape), [extent.start for extent in box])
    steps = GRID_SPACING_MM / np.array(lesion.mask.GetSpacing()[::-1])
    margins = steps * (_BOUNDARY_VOXELS + 1, CONTEXT_MARGIN_MM / GRID_SPACING_MM, np.inf)
    indices = []
    for anchor_index, step, size, extent, margin in zip(anchor, steps, mask.shape, box, margins, strict=True):
        axis = (np.arange((anchor_index + 0.5) % step, size, step) + 1e-6).astype(int).clip(max=size - 1)
        indices.append(axis[(axis >= extent.start - margin) & (axis < extent.stop + margin)])
    return image[np.ix_(*indices)], mask[np.ix_(*indices)] != 0


def _segment_lung_core(hu: np.ndarray) -> np.ndarray:
    """Return the aerated components that are not gas, eroded to remove the partial-volume rim of any gas pocket."""
    core = ndimage.minimum_filter(hu < AERATED_HU, size=(1, 3, 3))
    is_gas = core & (hu < GAS_HU)
    lung = core.copy()
    # The trachea is separate from the lung only within a slice, and a gas pocket's top slice is gas only in 3D.
    for connectivity in (_IN_PLANE_CONNECTIVITY, None):
        labels, label_count = ndimage.label(core, connectivity)
        gas_counts, sizes = (np.bincount(labels[voxels], minlength=label_count + 1) for voxels in (is_gas, core))
        lung &= (2 * gas_counts < sizes)[labels]
    is_large = sizes * GRID_SPACING_MM**3 >= MIN_LUNG_COMPONENT_MM3
    is_large[labels[:, [0, -1]]] = is_large[labels[:, :, [0, -1]]] = True
    return lung & is_large[labels]
