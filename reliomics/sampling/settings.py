"""The schema of a trained sampler's directory: `sampler.json` and, for a network, its weights."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from reliomics.core.settings import Settings, VersionedSettings
from reliomics.sampling.network_input import MAX_DIAMETER_PX

SETTINGS_FILE = "sampler.json"
WEIGHTS_FILE = "weights.safetensors"

GAIN_RAMP_START = 0.75
"""The gains of `LargeLesionSettings` start to apply at this fraction of `start_diameter_mm`."""

SamplerKind = Literal["learned", "phiseg", "geometric"]


class NetworkSettings(Settings):
    """The settings of the kinds `learned` and `phiseg`."""

    width: Annotated[int, Field(ge=4, le=256)]
    """The number of channels at the finest level."""
    pixel_range_mm: tuple[PositiveFloat, PositiveFloat]
    """The range of pixel sizes in training. Images outside it are resampled to the nearer bound."""
    slice_coherence: Annotated[float, Field(ge=0, le=1)]
    """The fraction of the style latent's variance that is constant across slices. The rest is autocorrelated."""
    spread: Annotated[float, Field(ge=0.5, le=3)]
    """A scale factor on the sampling noise, which corrects a network's overconfidence on unseen lesions."""
    steps: PositiveInt
    """The number of training steps."""

    pixel_exponent: float = 0.0
    """For `learned`, the spread in working pixels grows with this power of their size."""
    coarse_noise_gain: PositiveFloat = 1.0
    """For `learned`, a factor on the local noise in pixels of 1 mm or more, at which resampling has smoothed the
    readers' outlines."""
    slice_centring_mm: tuple[PositiveFloat, PositiveFloat] | None = None
    """For `learned` on a single slice, the diameters between which the median draw moves from the size that the
    network predicts to the given outline's. The network mistakes another convention for one reader's error."""
    volume_centring_mm: tuple[PositiveFloat, PositiveFloat] | None = None
    """The same for an image of several slices."""


class GeometricSettings(Settings):
    """The settings of the kind `geometric`. Lengths are in working pixels, for a lesion diameter of 15 pixels."""

    pixel_mm: PositiveFloat
    """The minimum size of a working pixel: the median pixel size of the calibration images."""
    offset_sd_px: PositiveFloat
    """The SD of a uniform inward or outward shift of the whole outline."""
    noise_sd_px: PositiveFloat
    """The SD of the local shifts."""
    noise_sigma_px: PositiveFloat
    """The sigma of the Gaussian filter that smooths the local shifts."""
    size_exponent: float
    """The three lengths above scale with this power of the lesion's diameter."""
    slice_step_px: PositiveFloat
    """An upper bound on the effective slice spacing, so that the end slices of a thick-slice image still vary."""


class ShiftGains(NamedTuple):
    """The gains of `LargeLesionSettings` for one lesion. The defaults leave a sampler as it was trained."""

    offset: float = 1.0
    noise: float = 1.0
    weight: float = 0.0
    """How far the gains are phased in, from 0 to 1."""


class LargeLesionSettings(Settings):
    """How the spread of `learned` or `geometric` depends on the size of a large lesion."""

    start_diameter_mm: PositiveFloat
    """The diameter above which these settings apply."""
    growth_exponent: float
    """The shifts in mm grow with this power of the diameter."""
    slice_step_exponent: float | None = None
    """For `geometric`, the same for the bound on the effective slice spacing. None means `growth_exponent`."""
    offset_gain: PositiveFloat = 1.0
    """In 3D, a factor on the shifts that determine the volume: the offset of `geometric`, or the style of `learned`."""
    noise_gain: PositiveFloat = 1.0
    """In 3D, a factor on each draw's local shifts."""
    calibrated_to: str | None = None
    """The description of the reader study that reports show, if it is not the training data."""
    max_diameter_mm: PositiveFloat | None = None
    """The largest diameter in that study."""

    def compute_gains(self, diameter_mm: float, *, is_volume: bool) -> ShiftGains:
        """Compute the gains for one lesion. They rise linearly to their full value at `start_diameter_mm`."""
        progress = (diameter_mm / self.start_diameter_mm - GAIN_RAMP_START) / (1 - GAIN_RAMP_START)
        weight = is_volume * min(max(progress, 0.0), 1.0)
        return ShiftGains(1 + weight * (self.offset_gain - 1), 1 + weight * (self.noise_gain - 1), weight)

    def compute_slice_step_scale(self, diameter_mm: float) -> float:
        """Compute the factor by which the effective slice spacing grows faster than the shifts."""
        if self.slice_step_exponent is None:
            return 1.0
        return max(diameter_mm / self.start_diameter_mm, 1) ** (self.slice_step_exponent - self.growth_exponent)

    def compute_shift_scale(self, diameter_mm: float, pixel_mm: float, size_exponent: float) -> float:
        """Compute the factor on a sampler's shifts that replaces their own growth by `growth_exponent`.

        Args:
            diameter_mm: The lesion's diameter.
            pixel_mm: The working pixel size before `MAX_DIAMETER_PX` enlarges it.
            size_exponent: The power of the diameter in working pixels with which the unscaled shifts grow.
        """

        def compute_unscaled_shift(diameter: float) -> float:
            return diameter**size_exponent * max(pixel_mm, diameter / MAX_DIAMETER_PX) ** (1 - size_exponent)

        start_mm = min(diameter_mm, self.start_diameter_mm)
        growth = (diameter_mm / start_mm) ** self.growth_exponent
        return growth * compute_unscaled_shift(start_mm) / compute_unscaled_shift(diameter_mm)


class SamplerSettings(VersionedSettings):
    """The content of `sampler.json`. Format 2 adds `large_lesions` and the optional fields of `network`."""

    LATEST_FORMAT: ClassVar[int] = 2

    kind: SamplerKind
    trained_on: str
    """The description of the training data that reports show."""
    lesions: PositiveInt
    patients: PositiveInt
    diameter_range_mm: tuple[PositiveFloat, PositiveFloat]
    """The range of the training lesions' diameters on their largest slice. Reports flag a lesion outside it."""
    seed: int
    network: NetworkSettings | None = None
    geometric: GeometricSettings | None = None
    large_lesions: LargeLesionSettings | None = None

    @model_validator(mode="after")
    def _check_section_exists(self) -> Self:
        section = "geometric" if self.kind == "geometric" else "network"
        if getattr(self, section) is None:
            raise ValueError(f"kind {self.kind!r} requires the section {section!r}")
        return self
