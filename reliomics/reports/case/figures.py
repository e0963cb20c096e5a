"""The figures of a lesion's report, as JPEG, which both HTML and PDF embed without transcoding.

Axes have fixed positions: a layout engine would draw each figure twice, and drawing dominates the time of a report.
"""

import io
from textwrap import shorten

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MultipleLocator, PercentFormatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from reliomics.reports.case.figure_data import LesionSlice, PlottedCurve, RiskPlot
from reliomics.reports.plots.style import GROUP_COLOURS, INK, MUTED, PAGE_WIDTH_IN, YELLOW, apply_style, escape_mathtext

SAMPLED_OUTLINE_COLOUR = "#38c6f4"


def render_lesion_figure(lesion_slice: LesionSlice) -> bytes:
    """Return a JPEG of the lesion's largest slice in three panels: overview, outlines, and probability map."""
    source_spacing_mm, crop_spacing_mm = lesion_slice.source_spacing_mm, lesion_slice.crop_spacing_mm
    crop_pixels, sampled_masks, window = lesion_slice.crop_pixels, lesion_slice.sampled_masks, lesion_slice.window

    figure = Figure(figsize=(PAGE_WIDTH_IN, 3.2))
    overview_axes, outline_axes, probability_axes = (figure.add_axes((x, 0.01, 0.305, 0.88)) for x in (0, 0.312, 0.624))
    _plot_slice(overview_axes, lesion_slice.source_pixels, source_spacing_mm, window, "Largest slice")
    width, height = np.multiply(crop_pixels.shape[::-1], crop_spacing_mm) / source_spacing_mm
    overview_axes.add_patch(Rectangle(lesion_slice.crop_corner, width, height, fill=False, color=YELLOW, linewidth=0.8))
    for x, side in ((0.02, "R"), (0.94, "L")):
        overview_axes.text(x, 0.5, side, color="white", transform=overview_axes.transAxes, fontsize=9)

    _plot_slice(
        outline_axes,
        crop_pixels,
        crop_spacing_mm,
        window,
        f"Given outline (yellow), {len(sampled_masks)} sampled (blue)",
    )
    outline_axes.add_collection(
        build_contour_lines(sampled_masks, color=SAMPLED_OUTLINE_COLOUR, linewidth=0.5, alpha=0.55), autolim=False
    )
    outline_axes.add_collection(
        build_contour_lines(lesion_slice.given_mask[None], color=YELLOW, linewidth=1.3), autolim=False
    )
    scale_bar_arguments = (outline_axes.transData, 10 / crop_spacing_mm[0], "10 mm", "lower left")
    scale_bar = AnchoredSizeBar(
        *scale_bar_arguments, pad=0.5, frameon=False, color="white", label_top=True, fontproperties={"size": 8}
    )
    outline_axes.add_artist(scale_bar)
    for artist in (*scale_bar.size_bar.get_children(), *scale_bar.txt_label.get_children()):
        artist.set_path_effects([withStroke(linewidth=2.5, foreground="black")])  # legible on any background

    probabilities = lesion_slice.probabilities
    _plot_slice(probability_axes, crop_pixels, crop_spacing_mm, window, "Probability map")
    heat_map = probability_axes.imshow(
        np.ma.masked_equal(probabilities, 0), "viridis", vmin=0, vmax=1, alpha=0.8, aspect=probability_axes.get_aspect()
    )
    figure.colorbar(
        heat_map, cax=figure.add_axes((0.936, 0.1, 0.01, 0.7)), ticks=[0, 0.5, 1], format=PercentFormatter(1)
    )
    return encode_jpeg(figure)


def _plot_slice(
    axes: Axes, pixels: np.ndarray, spacing_mm: tuple[float, float], window: tuple[float, float], title: str
) -> None:
    aspect = spacing_mm[1] / spacing_mm[0]
    axes.imshow(pixels, "gray", vmin=window[0], vmax=window[1], aspect=aspect, interpolation="bilinear")
    axes.set_title(title, fontsize=9, color=INK, y=1)
    axes.set_anchor("N")
    axes.set_axis_off()


def build_contour_lines(masks: np.ndarray, **line_style: object) -> LineCollection:
    """Return the contours of `masks`, of shape (count, y, x), in pixel coordinates."""
    lines = [
        np.asarray(line) - 1 for mask in masks for line in contour_generator(z=np.pad(mask, 1).astype(float)).lines(0.5)
    ]
    return LineCollection(lines, **line_style)  # type: ignore[arg-type]


def render_risk_figure(plot: RiskPlot) -> bytes:
    """Return a JPEG of the score and its 95% intervals on the reference distribution, and the groups' survival."""
    figure = Figure(figsize=(PAGE_WIDTH_IN, 3.1))
    score_axes, survival_axes = figure.add_axes((0.125, 0.16, 0.36, 0.74)), figure.add_axes((0.585, 0.16, 0.405, 0.74))
    quantiles, limits_by_label = plot.reference_quantiles, plot.limits_by_label
    bin_width = np.ptp(quantiles) / 18
    bin_edges = plot.threshold + bin_width * np.arange(-19, 20)
    bin_fractions = np.diff(np.interp(bin_edges, quantiles, np.linspace(0, 1, len(quantiles))))
    for group, bins in (("low", slice(0, 19)), ("high", slice(19, 38))):
        bar_heights = 3.6 * bin_fractions[bins] / bin_fractions.max()
        score_axes.stairs(
            bar_heights, bin_edges[bins.start : bins.stop + 1], fill=True, color=GROUP_COLOURS[group], alpha=0.35
        )
    row_positions = -0.8 - 1.1 * np.arange(len(limits_by_label))
    lows, highs = np.array(list(limits_by_label.values())).T
    score_axes.hlines(row_positions, lows, highs, [MUTED, INK][: len(lows)], linewidth=4)
    score_axes.axvline(plot.score, color=INK, linewidth=1)
    score_axes.set_yticks([1.8, *row_positions], ["Reference\npatients", *limits_by_label])
    x_limits = min(quantiles[0], *lows) - bin_width, max(quantiles[-1], *highs) + bin_width
    score_axes.set(xlim=x_limits, ylim=(-2.7, 3.8), xlabel="Risk score (log hazard ratio)")
    score_axes.set_title("This lesion's rank, with 95% intervals", fontsize=10, y=1.02)

    for curve in plot.curves:
        _plot_survival_curve(survival_axes, curve)
    survival_axes.set(xlim=(0, min(5, survival_axes.dataLim.x1)), ylim=(0, 1), xlabel="Years")
    survival_axes.xaxis.set_major_locator(MultipleLocator(1))
    survival_axes.yaxis.set_major_formatter(PercentFormatter(1))
    survival_axes.legend(frameon=False, fontsize=8.5, loc="best")
    title = shorten(plot.curves_title, 52, placeholder="\N{HORIZONTAL ELLIPSIS}")
    survival_axes.set_title(escape_mathtext(title), fontsize=10, y=1.02)
    return encode_jpeg(figure)


def _plot_survival_curve(axes: Axes, curve: PlottedCurve) -> None:
    colour, line_width = GROUP_COLOURS[curve.group] if curve.group else INK, 2.2 if curve.is_bold else 1.1
    axes.step(curve.years, curve.survival, where="post", color=colour, linewidth=line_width, label=curve.label)
    axes.fill_between(curve.years, curve.low, curve.high, step="post", color=colour, alpha=0.13, linewidth=0)


def encode_jpeg(figure: Figure) -> bytes:
    """Return `figure` as a JPEG at 150 dpi, in the shared style."""
    buffer = io.BytesIO()
    apply_style(figure).savefig(buffer, format="jpeg", dpi=150, pil_kwargs={"quality": 92, "subsampling": 0})
    return buffer.getvalue()
