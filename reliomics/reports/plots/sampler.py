"""The figures of `sampler evaluate`: figures 2 and 3 of Müller-Franzes et al. 2022, for any sampler and readers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from reliomics.imaging.masks import compute_array_bounding_box
from reliomics.reports.plots.style import BLUE, GRID, INK, ORANGE, PAGE_WIDTH_IN, create_figure
from reliomics.sampler_training.lesions import MultiReaderLesion

_MAX_MASK_PANELS = 4
"""The number of readers, and of draws, that have an individual panel."""


def plot_example_outlines(examples: Sequence[tuple[MultiReaderLesion, np.ndarray]]) -> Figure:
    """Plot a row per lesion: individual readers, all readers overlaid, individual draws, and all draws overlaid.

    Args:
        examples: Single-slice lesions, each with its draws as booleans of shape (draws, 1, y, x).
    """
    figure = create_figure(PAGE_WIDTH_IN, 0.92 * len(examples) + 0.3)
    reader_count = min(_MAX_MASK_PANELS, max(len(lesion.nonempty_masks) for lesion, _ in examples))
    grid = figure.subplots(len(examples), reader_count + _MAX_MASK_PANELS + 2, squeeze=False)
    for row, (lesion, draws) in zip(grid, examples, strict=True):
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for panels, masks, colour in (
            (row[: reader_count + 1], lesion.nonempty_masks, BLUE),
            (row[reader_count + 1 :], draws, ORANGE),
        ):
            for axes, mask in zip(panels[:-1], masks, strict=False):
                _draw_lesion(axes, lesion)
                axes.contour(mask[0], [0.5], colors=colour, linewidths=1)
            _draw_lesion(panels[-1], lesion)
            inclusion_frequency = np.ma.masked_equal(masks[:, 0].mean(axis=0), 0)
            panels[-1].imshow(inclusion_frequency, cmap="plasma", vmin=0, vmax=1, alpha=0.85)
        row[0].set_ylabel(f"{lesion.diameter_mm:.0f} mm", fontsize=9)
    reader_titles = ["Given", *(f"Reader {number}" for number in range(2, reader_count + 1)), "All readers"]
    draw_titles = [*(f"Draw {number}" for number in range(1, _MAX_MASK_PANELS + 1)), "All draws"]
    for axes, title in zip(grid[0], reader_titles + draw_titles, strict=True):
        axes.set_title(title, fontsize=9)
    return figure


def plot_icc_agreement(features: pd.DataFrame) -> Figure:
    """Plot the columns `icc_sampler` and `icc_readers` as box plots by quartile of the latter, and as points."""
    figure = create_figure(PAGE_WIDTH_IN, 3.4)
    box_axes, scatter_axes = figure.subplots(1, 2, width_ratios=[3, 2])
    ranked = features.sort_values("icc_readers", ascending=False)
    quartiles = [ranked.iloc[indices] for indices in np.array_split(np.arange(len(ranked)), 4)]
    for column, label, offset, colour in (
        ("icc_readers", "Readers", -0.18, BLUE),
        ("icc_sampler", "Sampler", 0.18, ORANGE),
    ):
        box_axes.boxplot(
            [quartile[column] for quartile in quartiles],
            positions=np.arange(4) + offset,
            widths=0.3,
            label=label,
            patch_artist=True,
            boxprops={"facecolor": colour},
            medianprops={"color": "white"},
            flierprops={"markersize": 3},
        )
    labels = [f"Q{number}\n{_format_p_value(quartile)}" for number, quartile in enumerate(quartiles, 1)]
    box_axes.set_xticks(range(4), labels)
    box_axes.set(ylabel="ICC", xlabel="Quartile of features, by the readers' ICC")
    box_axes.legend(frameon=False, loc="lower left")
    scatter_axes.axline((1, 1), slope=1, color=GRID, zorder=0)
    scatter_axes.scatter(features["icc_readers"], features["icc_sampler"], s=8, color=INK, alpha=0.5, linewidths=0)
    scatter_axes.set(xlabel="Readers' ICC", ylabel="Sampler's ICC")
    return figure


def _draw_lesion(axes: Axes, lesion: MultiReaderLesion) -> None:
    """Draw the slice, cropped to a square in millimetres around the readers' outlines."""
    box = compute_array_bounding_box(lesion.masks.max(axis=(0, 1)))
    _, row_mm, column_mm = lesion.spacing_mm
    half_side_mm = 0.8 * max((side.stop - side.start) * mm for side, mm in zip(box, (row_mm, column_mm), strict=True))
    centre_y, centre_x = ((side.start + side.stop - 1) / 2 for side in box)
    low, high = np.percentile(lesion.image, 10), np.percentile(lesion.image[lesion.masks.any(axis=0)], 99)
    axes.imshow(lesion.image[0], cmap="gray", vmin=min(low, high), vmax=high + 0.2 * abs(high - low))
    axes.set_xlim(centre_x - half_side_mm / column_mm, centre_x + half_side_mm / column_mm)
    axes.set_ylim(centre_y + half_side_mm / row_mm, centre_y - half_side_mm / row_mm)
    axes.set_box_aspect(1)


def _format_p_value(features: pd.DataFrame) -> str:
    """Format the p-value of Wilcoxon's signed-rank test between the sampler's and the readers' ICCs."""
    differences = features["icc_sampler"] - features["icc_readers"]
    p_value = stats.wilcoxon(differences).pvalue if differences.any() else 1.0
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
