"""A 3D encoder that comes as a MONAI bundle."""

from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from reliomics.core.errors import InputError
from reliomics.features.deep.feature_map import FeatureMap, compute_cell_centres
from reliomics.features.deep.settings import DeepFeatureSettings
from reliomics.imaging.bundle import Bundle, get_tensor_grid
from reliomics.imaging.geometry import VoxelGrid

_PROBE_SHAPE = (64, 64, 64)


class BundleEncoder:
    """Implements `Encoder` with the bundle's `preprocessing` and `network`. Of several outputs, the last is used."""

    def __init__(self, directory: Path, device: str) -> None:
        self._bundle = Bundle.read(directory)
        self._loaded = self._bundle.load_network(device)
        self.revision: str | None = None
        self.sha256 = self._bundle.sha256

    @cached_property
    def feature_count(self) -> int:
        probe = sitk.GetImageFromArray(np.random.default_rng(0).uniform(0, 100, _PROBE_SHAPE).astype(np.float32))
        with torch.no_grad():
            return self._run_network(probe)[0].shape[-1]

    def encode(self, crop: sitk.Image, lesion_slices: np.ndarray, settings: DeepFeatureSettings) -> FeatureMap:
        values, input_grid = self._run_network(crop)
        crop_grid = VoxelGrid.from_image(crop)
        steps = np.linalg.solve(crop_grid.axes, input_grid.axes)  # crop voxels per input voxel
        origin = crop_grid.points_to_indices(input_grid.origin[None])[0]
        input_axes = np.abs(steps).argmax(axis=1)
        if (np.abs(steps) > 1e-3).sum() != 3:
            raise InputError(f"the preprocessing of {self._bundle.directory.name} must not rotate the image obliquely")
        positions = []
        for crop_axis, axis in enumerate(input_axes):
            centres = compute_cell_centres(input_grid.size[axis], values.shape[axis])
            nodes = origin[crop_axis] + steps[crop_axis, axis] * centres
            values = values.take(nodes.argsort(), axis)
            positions.append(np.sort(nodes))
        return FeatureMap(values.transpose(*input_axes[::-1], 3), tuple(positions[::-1]))

    def _run_network(self, image: sitk.Image) -> tuple[np.ndarray, VoxelGrid]:
        """Return the output with shape (x, y, z, feature), and the grid of the network's input."""
        with self._bundle.enter_context():
            tensor = self._loaded.preprocess(image)["image"]
            output = self._loaded.network(tensor.as_tensor()[None].to(self._loaded.device))
        output = output[-1] if isinstance(output, list | tuple) else output
        if output.ndim != 5:
            raise InputError(
                f"the network of {self._bundle.directory.name} must return a feature map of shape "
                f"(batch, feature, x, y, z), got {tuple(output.shape)}"
            )
        return output[0].permute(1, 2, 3, 0).cpu().numpy(), get_tensor_grid(tensor)
