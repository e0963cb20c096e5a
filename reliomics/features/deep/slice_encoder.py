"""A 2D vision model of the transformers library, applied to slices."""

import inspect
import math
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch

from reliomics.core.errors import InputError
from reliomics.core.settings import read_json
from reliomics.features.deep.feature_map import FeatureMap, compute_cell_centres
from reliomics.features.deep.settings import DeepFeatureSettings
from reliomics.imaging.bundle import compute_model_digest

_MODEL_FILES = ("config.json", "preprocessor_config.json", "model*.safetensors*")
_IMAGENET_NORMALISATION = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_WINDOW_PERCENTILES = (0.5, 99.5)


class SliceEncoder:
    """Implements `Encoder`. Only safetensors weights are read, and no code of the model's repository is run."""

    def __init__(self, model: str, revision: str | None, device: str) -> None:
        try:
            import transformers
        except ImportError:
            raise InputError("deep features need transformers: pip install 'reliomics[deep]'") from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            directory = Path(model) if Path(model).is_absolute() else _download_model(model, revision)
            if not (directory / "config.json").is_file():
                raise FileNotFoundError("expected a directory with config.json, or with configs/metadata.json")
            network, report = transformers.AutoModel.from_pretrained(
                directory, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        except Exception as error:  # the hub, safetensors and transformers each have their own exception types
            raise InputError(f"cannot load the encoder {model}: {' '.join(str(error).split())[:300]}") from None
        if missing_keys := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"the encoder {model} lacks weights, such as {missing_keys[0]}")
        self._network = getattr(network, "vision_model", network).to(device).eval()
        parameters, config = inspect.signature(self._network.forward).parameters, self._network.config
        mask_ratio = getattr(config, "mask_ratio", 0)
        if "pixel_values" not in parameters or mask_ratio:
            raise InputError(f"the encoder {model} must map a whole image to a feature map, got {config.model_type}")
        self._options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in parameters else {}
        preprocessor_path = directory / "preprocessor_config.json"
        preprocessor = _IMAGENET_NORMALISATION | (read_json(preprocessor_path) if preprocessor_path.exists() else {})
        if not preprocessor.get("do_normalize", True):
            preprocessor |= {"image_mean": (0.0, 0.0, 0.0), "image_std": (1.0, 1.0, 1.0)}
        size: Any = preprocessor.get("crop_size") or preprocessor.get("size") or getattr(config, "image_size", 224)
        self._input_size = int(min(filter(None, size.values())) if isinstance(size, dict) else size)
        self._mean, self._sd = (
            torch.tensor(preprocessor[key], device=device).reshape(-1, 1, 1)[: getattr(config, "num_channels", 3)]
            for key in _IMAGENET_NORMALISATION
        )
        self.revision = None if Path(model).is_absolute() else directory.name
        self.sha256 = compute_model_digest(directory, _MODEL_FILES)

    @cached_property
    def feature_count(self) -> int:
        with torch.no_grad():
            return self._encode_squares(np.zeros((1, 8, 8), np.float32), self._input_size).shape[-1]

    def encode(self, crop: sitk.Image, lesion_slices: np.ndarray, settings: DeepFeatureSettings) -> FeatureMap:
        slice_count = min(settings.max_slices, len(lesion_slices))
        slices = lesion_slices[np.round(compute_cell_centres(len(lesion_slices), slice_count)).astype(int)]
        pixels = sitk.GetArrayViewFromImage(crop)[slices].astype(np.float32)
        low, high = settings.window or np.percentile(pixels, _WINDOW_PERCENTILES)
        pixels = np.clip((pixels - low) / ((high - low) or 1), 0, 1)
        shape, spacing_mm = np.array(pixels.shape[1:]), np.array(crop.GetSpacing()[1::-1])
        padding = np.round((shape * spacing_mm).max() / spacing_mm).astype(int) - shape  # to a square in mm
        squares = np.pad(pixels, [(0, 0), *((count // 2, count - count // 2) for count in padding)], "edge")
        values = self._encode_squares(squares, settings.input_size or self._input_size)
        y, x = (
            compute_cell_centres(squares.shape[axis], values.shape[axis]) - padding[axis - 1] // 2 for axis in (1, 2)
        )
        return FeatureMap(values, (slices, y, x))

    def _encode_squares(self, squares: np.ndarray, input_size: int) -> np.ndarray:
        """Map grey images from 0 to 1, of shape (image, y, x), to the last layer, of shape (image, y, x, feature)."""
        patch_size = getattr(self._network.config, "patch_size", 1)
        patch_count = max(input_size // patch_size, 1)
        grey = torch.as_tensor(squares[:, None], dtype=torch.float32, device=self._mean.device)
        grey = torch.nn.functional.interpolate(grey, patch_count * patch_size, mode="bilinear", antialias=True)
        states = self._network(pixel_values=(grey - self._mean) / self._sd, **self._options).last_hidden_state.cpu()
        if states.ndim == 4:
            return states.permute(0, 2, 3, 1).numpy()
        # Class and register tokens precede the patches, and a hierarchical model merges patches.
        side = min(patch_count, math.isqrt(states.shape[1]))
        return states[:, -side * side :].unflatten(1, (side, side)).numpy()


def _download_model(name: str, revision: str | None) -> Path:
    """Return a model's directory in the Hugging Face cache. The hub is contacted only if it is not there."""
    from huggingface_hub import snapshot_download

    patterns = list(_MODEL_FILES)
    with suppress(FileNotFoundError):
        directory = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=True))
        if any(directory.glob("*.safetensors")):
            return directory
    return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
