"""The interface of a segmenter."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import SimpleITK as sitk


class Segmenter(Protocol):
    """Labels the voxels of an image.

    Attributes:
        name: The name that reports give it.
        version: Its version.
        sha256: A digest of everything that determines its result.
        modality: The DICOM code of the modality that it accepts.
        label_names: The name of each label other than the background.
    """

    name: str
    version: str
    sha256: str
    modality: str
    label_names: Mapping[int, str]

    def segment(self, image: sitk.Image, device: str) -> np.ndarray:
        """Return the label of each voxel of `image` as a (z, y, x) array, computed on the torch device `device`."""
