"""The seeding rule: a lesion's random numbers depend on the user's seed and on the lesion's own voxels.

Its ID, its position in the input, its worker and the command that measures it make no difference.
"""

import hashlib

import numpy as np
import SimpleITK as sitk

from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_bounding_box


def compute_lesion_digest(lesion: Lesion) -> str:
    """Return the SHA-256 of the mask's shape and of the voxels inside it. Studies store it as `mask_sha256`."""
    box = compute_bounding_box(lesion.mask)
    mask = sitk.GetArrayViewFromImage(lesion.mask)[box] != 0
    voxels = sitk.GetArrayViewFromImage(lesion.image)[box][mask].astype("<f4")
    return hashlib.sha256(repr(mask.shape).encode() + mask.tobytes() + voxels.tobytes()).hexdigest()


def derive_lesion_seed(seed: int, lesion_digest: str) -> int:
    """Return the seed of one lesion, from the user's `seed` and the result of `compute_lesion_digest`."""
    return int(np.random.SeedSequence([seed, int(lesion_digest, 16)]).generate_state(1)[0])
