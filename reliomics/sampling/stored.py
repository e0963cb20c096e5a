"""The random samplers, each of which is loaded from a directory of settings and weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from reliomics.core.settings import read_json
from reliomics.sampling.geometric import GeometricSliceSampler
from reliomics.sampling.network_input import NetworkInputBuilder
from reliomics.sampling.protocol import Draws, SamplingRequest
from reliomics.sampling.rejection import draw_with_rejection
from reliomics.sampling.settings import SETTINGS_FILE, WEIGHTS_FILE, SamplerSettings
from reliomics.sampling.slice_masks import SliceSampler
from reliomics.sampling.window import compute_diameter_mm

SHIPPED_SAMPLERS_DIRECTORY = Path(__file__).parents[1] / "models" / "samplers"
_REJECTION_NOTE_THRESHOLD = 0.2
"""The report carries a note when a larger fraction of the draws was rejected."""


class InitialisedSampler(NamedTuple):
    """A sampler initialised for one lesion, with the provenance that `Draws` records."""

    slice_sampler: SliceSampler
    device: str
    weights_sha256: str | None


@dataclass(frozen=True)
class StoredSampler:
    """A trained `learned`, `phiseg` or `geometric` sampler. It implements `Sampler`."""

    directory: Path
    settings: SamplerSettings

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the settings in `directory`, or raise `InputError`. The weights are loaded on the first draw."""
        path = directory / SETTINGS_FILE
        return cls(directory, SamplerSettings.parse(read_json(path), path))

    @property
    def name(self) -> str:
        """The kind, followed by the directory's name unless the sampler is a shipped one."""
        kind = self.settings.kind
        is_shipped = self.directory == SHIPPED_SAMPLERS_DIRECTORY / kind
        return kind if is_shipped else f"{kind} ({self.directory.resolve().name})"

    @property
    def files(self) -> list[Path]:
        """The settings file and, for a network, the weights file."""
        names = [SETTINGS_FILE] if self.settings.kind == "geometric" else [SETTINGS_FILE, WEIGHTS_FILE]
        return [self.directory / name for name in names]

    def draw(self, request: SamplingRequest) -> Draws:
        """Sample `request.draw_count` outlines, and redraw those that are rejected."""
        slice_sampler, device, weights_sha256 = self.initialise_for_lesion(
            request.image, request.mask, request.spacing_mm, request.device, request.draw_count
        )
        outlines, rejected_count = draw_with_rejection(
            slice_sampler, request.mask, request.draw_count, request.rng, request.mask_filter, request.pack_bits
        )
        notes = self._build_notes(
            compute_diameter_mm(request.mask, request.spacing_mm),
            rejected_count / (rejected_count + request.draw_count),
        )
        return Draws(outlines, self.name, rejected_count, notes, device, weights_sha256)

    def initialise_for_lesion(
        self, image: np.ndarray, mask: np.ndarray, spacing_mm: tuple[float, ...], device: str, draw_count: int
    ) -> InitialisedSampler:
        """Do the work for one lesion that all its draws share. The arguments are as in `SamplingRequest`.

        Raises:
            InputError: If `device` is unavailable, or the weights are unreadable or do not match the settings.
        """
        settings = self.settings
        if settings.kind == "geometric" and settings.geometric:
            geometric = GeometricSliceSampler(mask, spacing_mm, settings.geometric, settings.large_lesions)
            return InitialisedSampler(geometric, "cpu", None)

        # Imported here so that the other samplers do not import torch.
        from reliomics.sampling import learned, networks, phiseg

        assert settings.network
        input_builder = NetworkInputBuilder(image, mask, spacing_mm, settings.network.pixel_range_mm)
        sampler_class: Any = learned.LearnedSliceSampler if settings.kind == "learned" else phiseg.PHiSegSliceSampler
        torch_device = networks.choose_device(device, sampler_class.estimate_cpu_seconds(input_builder, draw_count))
        network, weights_sha256 = networks.load_network(
            self.directory / WEIGHTS_FILE, settings.kind, settings.network.width, torch_device
        )
        slice_sampler = sampler_class(network, input_builder, settings, torch_device)
        return InitialisedSampler(slice_sampler, str(torch_device), weights_sha256)

    def _build_notes(self, diameter_mm: float, rejected_fraction: float) -> tuple[str, ...]:
        settings, notes = self.settings, []
        if settings.kind == "geometric":
            notes.append(
                f"The geometric sampler does not look at the image. Its spread is calibrated on {settings.trained_on}."
            )
        min_mm, max_mm = settings.diameter_range_mm
        large_lesions = settings.large_lesions
        if large_lesions and max_mm < diameter_mm <= (large_lesions.max_diameter_mm or max_mm):
            reference_study = large_lesions.calibrated_to or settings.trained_on
            notes.append(
                f"With a mean diameter of {diameter_mm:.0f} mm, the lesion is larger than those on which the sampler "
                f"was tested against readers. Its spread is calibrated to {reference_study}."
            )
        elif not min_mm <= diameter_mm <= max_mm:
            notes.append(
                f"With a mean diameter of {diameter_mm:.0f} mm, the lesion is outside the sizes at which the sampler "
                f"was checked against readers ({min_mm:.0f} to {max_mm:.0f} mm), so its spread is an extrapolation."
            )
        if rejected_fraction > _REJECTION_NOTE_THRESHOLD:
            notes.append(f"{rejected_fraction:.0%} of the draws were rejected and redrawn, which narrows the spread.")
        return tuple(notes)
