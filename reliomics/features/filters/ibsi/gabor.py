"""The Gabor filter: the modulus of the response to a plane wave under a 2D Gaussian envelope."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from reliomics.features.base_settings import PositiveReal, Real
from reliomics.features.filters.base import FilterInput
from reliomics.features.filters.ibsi.base import (
    BandFunction,
    IbsiFilter,
    PoolingSettings,
    format_band_name,
    read_padded,
)
from reliomics.features.filters.ibsi.separable import check_kernel_radius

_TRUNCATION_SIGMAS = 5
"""The envelope is 4e-6 of its peak here. Truncating it earlier lets the mean intensity leak into the response."""


class GaborSettings(PoolingSettings):
    """The parameters of the kernels.

    Attributes:
        gaborSigma: The envelope's standard deviations along the wave, in mm.
        gaborWavelength: The wavelengths, in mm.
        gaborGamma: The ratio of the envelope's width along the wave to its width across it.
        gaborTheta: The wave's directions in degrees, from the x axis towards the y axis.
        gaborThetaStep: With `rotationPooling`, the angle in degrees between the pooled directions.
        gaborPlanes: 1 for the planes across `force2Ddimension`, or 3 for the mean over the three orthogonal planes.
    """

    gaborSigma: tuple[PositiveReal, ...] = ()
    gaborWavelength: tuple[PositiveReal, ...] = ()
    gaborGamma: PositiveReal = 1
    gaborTheta: tuple[Annotated[Real, Field(ge=0, lt=360)], ...] = Field((0,), min_length=1)
    gaborThetaStep: Annotated[Real, Field(ge=1, le=180)] | None = None
    gaborPlanes: Literal[1, 3] = 1


class GaborFilter(IbsiFilter[GaborSettings]):
    """One band for each combination of sigma, wavelength and direction."""

    settings_type = GaborSettings
    required_keys = ("gaborSigma", "gaborWavelength")
    ibsi_code = "Q88H"

    def define_bands(self, settings: GaborSettings) -> dict[str, BandFunction]:
        step, pooling = settings.gaborThetaStep, settings.rotationPooling
        if (step is None) != (pooling is None):
            raise ValueError("gaborThetaStep and rotationPooling require each other")
        if step and not (360 / step).is_integer():
            raise ValueError(f"gaborThetaStep must divide 360 degrees, got {step:g}")
        if settings.gaborPlanes == 3 and settings.force2D:
            raise ValueError("gaborPlanes: 3 requires force2D: false")
        plane_settings = settings.model_copy(update={"force2D": settings.gaborPlanes == 1})
        bands: dict[str, BandFunction] = {}
        for sigma_mm, wavelength_mm, theta in itertools.product(
            settings.gaborSigma, settings.gaborWavelength, settings.gaborTheta
        ):
            shape_name = f"sigma{sigma_mm:g}-lambda{wavelength_mm:g}-gamma{settings.gaborGamma:g}"
            direction_names = (f"theta{theta:g}" if theta or not step else None, f"step{step:g}" if step else None)
            # Opposite directions have conjugate responses, and so the same modulus.
            angles = np.radians(np.unique(np.round((theta + np.arange(0, 360, step or 360)) % 180, 9)))
            name = format_band_name("gabor", shape_name, *direction_names, pooling, settings=plane_settings)
            bands[name] = partial(self._compute_band, sigma_mm, wavelength_mm, angles, settings)
        return bands

    def _compute_band(
        self, sigma_mm: float, wavelength_mm: float, angles: np.ndarray, settings: GaborSettings, source: FilterInput
    ) -> np.ndarray:
        normal_axes = range(3) if settings.gaborPlanes == 3 else [settings.force2Ddimension]
        extent_mm = _TRUNCATION_SIGMAS * sigma_mm / min(1, settings.gaborGamma)
        total = np.zeros(source.box.shape)
        for normal_axis in normal_axes:
            spacings_mm, radii, offsets_mm = source.crop.spacing_mm, [0, 0, 0], []
            for axis in sorted({0, 1, 2} - {normal_axis}):
                radii[axis] = check_kernel_radius(math.ceil(extent_mm / spacings_mm[axis]), "gaborSigma")
                offsets_mm.append(np.arange(-radii[axis], radii[axis] + 1) * spacings_mm[axis])
            plane_kernels = _build_kernels(offsets_mm, sigma_mm, wavelength_mm, settings.gaborGamma, angles)
            planes = np.moveaxis(read_padded(source, radii, self.get_padding(settings)), normal_axis, 0)
            _add_pooled_moduli(planes, plane_kernels, settings.rotationPooling, np.moveaxis(total, normal_axis, 0))
        # Single precision hides the rounding error of the FFT, which depends on the box and so on the other masks.
        return (total / len(normal_axes)).astype(np.float32)


def _build_kernels(
    offsets_mm: Sequence[np.ndarray], sigma_mm: float, wavelength_mm: float, gamma: float, angles: np.ndarray
) -> np.ndarray:
    """Return the complex kernels, with shape (angle_count, row_count, column_count)."""
    y, x = offsets_mm[0][:, None], offsets_mm[1]
    cosines, sines = np.cos(angles)[:, None, None], np.sin(angles)[:, None, None]
    along, across = x * cosines + y * sines, x * sines - y * cosines
    return np.exp(-(along**2 + (gamma * across) ** 2) / (2 * sigma_mm**2) + 2j * np.pi * along / wavelength_mm)


def _add_pooled_moduli(planes: np.ndarray, plane_kernels: np.ndarray, pooling: str | None, out: np.ndarray) -> None:
    """Convolve each padded plane with the kernels, and add the pooled modulus of the valid part to `out`."""
    from scipy import fft

    fft_shape = [fft.next_fast_len(size) for size in planes.shape[1:]]
    transfer_functions = fft.fft2(plane_kernels, fft_shape)
    rows, columns = map(slice, np.subtract(plane_kernels.shape[1:], 1), planes.shape[1:])
    for plane, out_plane in zip(planes, out, strict=True):
        responses = fft.ifft(fft.fft2(plane, fft_shape) * transfer_functions, axis=1, overwrite_x=True)[:, rows]
        moduli = np.abs(fft.ifft(responses, overwrite_x=True)[..., columns])
        out_plane += moduli.max(axis=0) if pooling == "max" else moduli.mean(axis=0)
