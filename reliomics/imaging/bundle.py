"""MONAI bundles in the layout of MONAI's model zoo. A bundle's configuration is code, which `load_network` runs."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import SimpleITK as sitk

from reliomics.core.cuda_runtime import preload_cuda_runtime
from reliomics.core.errors import InputError
from reliomics.core.output import compute_file_digest
from reliomics.core.settings import read_json
from reliomics.imaging.geometry import VoxelGrid
from reliomics.imaging.modality import parse_modality

METADATA_FILE = Path("configs", "metadata.json")
_WEIGHTS_FILE = Path("models", "model.pt")
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])


def compute_model_digest(directory: Path, patterns: tuple[str, ...]) -> str:
    """Return a SHA-256 over the relative path and the content of the files in `directory` that match `patterns`."""
    paths = sorted({path for pattern in patterns for path in directory.glob(pattern) if path.is_file()})
    lines = (f"{compute_file_digest(path)}  {path.relative_to(directory).as_posix()}\n" for path in paths)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


@dataclass(frozen=True)
class Bundle:
    """The description of a bundle whose network takes one 3D image.

    Attributes:
        directory: The bundle's root.
        config_path: Its inference configuration.
        version: The version in its metadata.
        sha256: A digest of its configurations, scripts and weights.
        modality: The DICOM code of its input's stated modality, or "".
        output_names: The name of each output channel or label, by its number.
    """

    directory: Path
    config_path: Path
    version: str
    sha256: str
    modality: str
    output_names: dict[int, str] = field(compare=False)

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read a bundle's metadata, without running any of its code.

        Raises:
            InputError: If a file or a key is missing, or the input has several channels.
        """
        directory = directory.resolve()
        config_paths = sorted(directory.glob("configs/inference.*"))
        if not (config_paths and (directory / METADATA_FILE).is_file() and (directory / _WEIGHTS_FILE).is_file()):
            raise InputError(
                f"{directory} is not a MONAI bundle: expected a directory with {METADATA_FILE}, "
                f"configs/inference.json or .yaml, and {_WEIGHTS_FILE}"
            )
        metadata = read_json(directory / METADATA_FILE)
        try:
            (image,) = metadata["network_data_format"]["inputs"].values()
            output = next(iter(metadata["network_data_format"]["outputs"].values()))
            output_names = {int(number): str(name) for number, name in output.get("channel_def", {}).items()}
            channel_count = image.get("num_channels", 1)
        except (AttributeError, KeyError, StopIteration, TypeError, ValueError):
            raise InputError(
                f"{directory / METADATA_FILE}: network_data_format must describe one input and an output"
            ) from None
        if channel_count != 1:
            raise InputError(f"the bundle {directory.name} takes {channel_count} channels, and a series has 1")
        sha256 = compute_model_digest(directory, ("configs/*", "models/*.pt", "scripts/**/*.py"))
        modality = parse_modality(str(image.get("modality", "")))
        return cls(directory, config_paths[0], str(metadata.get("version", "0")), sha256, modality, output_names)

    def load_network(self, device: str) -> "BundleNetwork":
        """Run the bundle's configuration, and load its weights onto the torch device `device`."""
        preload_cuda_runtime()
        import torch
        from monai.bundle import ConfigParser

        for name in [name for name in sys.modules if name.partition(".")[0] == "scripts"]:
            del sys.modules[name]  # every bundle's package has this name
        with self.enter_context():
            config = ConfigParser()
            config.read_config(self.config_path)
            config["bundle_root"], config["device"] = str(self.directory), f"$torch.device({device!r})"
            network = config.get_parsed_content("network" if "network" in config else "network_def")
            state = torch.load(self.directory / _WEIGHTS_FILE, map_location="cpu", weights_only=True)
            network.load_state_dict(state.get("model", state))
            return BundleNetwork(config, network.to(device).eval(), device)

    @contextmanager
    def enter_context(self) -> Iterator[None]:
        """Make the bundle's `scripts` importable, and report an error of its code as an `InputError`."""
        sys.path.insert(0, str(self.directory))
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            while error.__cause__ and isinstance(error.__cause__, Exception):  # MONAI wraps the cause several times
                error = error.__cause__
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"the bundle {self.directory.name} failed ({type(error).__name__}: {cause})") from None
        finally:
            sys.path.remove(str(self.directory))


@dataclass(frozen=True)
class BundleNetwork:
    """A bundle's parsed configuration, and its network on `device`. Use it within `Bundle.enter_context`."""

    config: Any
    network: Any
    device: str

    def preprocess(self, image: sitk.Image) -> dict[str, Any]:
        """Apply the bundle's `preprocessing` to `image`, which it reads as a NIfTI file."""
        with TemporaryDirectory() as directory:
            sitk.WriteImage(image, path := Path(directory, "image.nii"))
            return dict(self.config.get_parsed_content("preprocessing")({"image": str(path)}))


def get_tensor_grid(tensor: Any) -> VoxelGrid:
    """Return the grid of a MONAI MetaTensor of shape (channel, x, y, z), in LPS coordinates."""
    affine = np.asarray(tensor.affine.cpu(), float)[:3]
    affine = affine if tensor.meta.get("space") == "LPS" else _RAS_TO_LPS @ affine
    return VoxelGrid(affine[:, 3], affine[:, :3], np.array(tensor.shape[1:]))
