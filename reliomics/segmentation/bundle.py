"""A segmenter that runs a MONAI bundle's own preprocessing, network, inferer and postprocessing."""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from reliomics.core.cuda_runtime import preload_cuda_runtime
from reliomics.core.errors import InputError
from reliomics.imaging.bundle import METADATA_FILE, Bundle, get_tensor_grid
from reliomics.imaging.modality import MODALITY_NAMES


class BundleSegmenter:
    """Implements `Segmenter`. The network is loaded on first use.

    Raises:
        InputError: If the bundle's metadata state no supported modality or no label.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self.name, self.version = bundle.directory.name, bundle.version
        self.sha256, self.modality = bundle.sha256, bundle.modality
        names = bundle.output_names
        self.label_names: Mapping[int, str] = (
            {1: names[0]} if list(names) == [0] else {label: name for label, name in names.items() if label}
        )
        if self.modality not in MODALITY_NAMES or not self.label_names:
            raise InputError(
                f"{bundle.directory / METADATA_FILE}: network_data_format must give the input's modality (CT, MR or "
                "PET) and the output's channel_def"
            )
        self.load_network = cache(bundle.load_network)

    def segment(self, image: sitk.Image, device: str) -> np.ndarray:
        preload_cuda_runtime()
        import torch
        from monai.data import MetaTensor
        from monai.transforms import SaveImaged

        loaded = self.load_network(device)
        with self._bundle.enter_context(), torch.no_grad():
            data = loaded.preprocess(image)
            output = loaded.config.get_parsed_content("inferer")(data["image"][None].to(device), loaded.network)
            data["pred"] = MetaTensor(output[0].as_subclass(torch.Tensor).cpu(), meta=dict(data["image"].meta))
            for transform in loaded.config.get_parsed_content("postprocessing").flatten().transforms:
                data = data if isinstance(transform, SaveImaged) else transform(data)
            labels = get_tensor_grid(data["pred"]).make_image(self._convert_to_labels(data["pred"]).T.copy())
        # This changes nothing if the postprocessing has inverted the preprocessing, as that of most bundles does.
        return sitk.GetArrayFromImage(sitk.Resample(labels, image, sitk.Transform(), sitk.sitkNearestNeighbor))

    def _convert_to_labels(self, prediction: Any) -> np.ndarray:
        """Convert a label map or one-hot channels, of shape (channel, x, y, z), to labels of shape (x, y, z)."""
        values = np.asarray(prediction.as_tensor())
        is_label_map = len(values) == 1 and np.isin(values, [0, *self.label_names]).all()
        if not (is_label_map or (np.isin(values, (0, 1)).all() and (values.sum(axis=0) == 1).all())):
            raise InputError(
                f"the postprocessing of the bundle {self.name} must give the labels of channel_def, or one-hot "
                "channels: end it with AsDiscreted"
            )
        return (values[0] if is_label_map else values.argmax(axis=0)).astype(np.uint16)


def load_segmenter(directory: Path) -> BundleSegmenter:
    """Return the segmenter in `directory`. Successive jobs share its loaded network while its files are unchanged."""
    return _create_segmenter(Bundle.read(directory))


_create_segmenter = lru_cache(maxsize=1)(BundleSegmenter)
