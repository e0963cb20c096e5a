"""What a lesion's figures show, as plain values.

The process that builds them does not import matplotlib, and the one that renders them does not import the pipeline.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class LesionSlice:
    """The largest slice of a lesion. Arrays end in the axes (y, x), and pairs are in the order (x, y).

    Attributes:
        source_pixels: The whole slice of the unprocessed image.
        source_spacing_mm: Its pixel size.
        crop_corner: The position of the crop's first pixel, in pixels of `source_pixels`.
        crop_pixels: The unprocessed image on the grid of the outlines.
        crop_spacing_mm: The pixel size of that grid.
        given_mask: The given outline.
        sampled_masks: The draws to plot.
        probabilities: The fraction of all outlines that contain each pixel.
        window: The intensities that are shown as black and as white.
    """

    source_pixels: np.ndarray
    source_spacing_mm: tuple[float, float]
    crop_corner: tuple[float, float]
    crop_pixels: np.ndarray
    crop_spacing_mm: tuple[float, float]
    given_mask: np.ndarray
    sampled_masks: np.ndarray
    probabilities: np.ndarray
    window: tuple[float, float]

    def render_jpeg(self) -> bytes:
        """Render the figure of the outlines."""
        from reliomics.reports.case.figures import render_lesion_figure

        return render_lesion_figure(self)


class PlottedCurve(NamedTuple):
    """A survival curve with its 95% band. `group` is None for the patient's own prediction."""

    label: str
    group: str | None
    is_bold: bool
    years: tuple[float, ...]
    survival: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class RiskPlot:
    """A lesion's risk against the reference cohort.

    Attributes:
        score: The lesion's risk score.
        limits_by_label: Its 95% intervals, on the scale of the reference scores.
        reference_quantiles: Evenly spaced quantiles of the reference scores.
        threshold: The score that divides the risk groups.
        curves: The survival curves, in the order of the legend.
        curves_title: The endpoint and the population of `curves`.
    """

    score: float
    limits_by_label: dict[str, np.ndarray]
    reference_quantiles: np.ndarray
    threshold: float
    curves: list[PlottedCurve]
    curves_title: str

    def render_jpeg(self) -> bytes:
        """Render the figure of the risk."""
        from reliomics.reports.case.figures import render_risk_figure

        with warnings.catch_warnings(action="ignore"):  # matplotlib warns about each glyph that its font lacks
            return render_risk_figure(self)
