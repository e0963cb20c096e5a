"""The figures of `reliability`.

Each `table` is indexed by feature and has the columns of reliability.csv. Each `threshold` is the whitelist's minimum
ICC, which is drawn as a dashed line.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from reliomics.profiles.icc_tables import VOLUME_CORRELATION_THRESHOLD
from reliomics.reliability.analysis import IccSource
from reliomics.reliability.whitelist import parse_feature_names
from reliomics.reports.plots.style import BLUE, GRID, MUTED, ORANGE, PAGE_WIDTH_IN, create_figure, escape_mathtext

_ICC_TICKS = {"x": (0, 0.9, 0.99, 0.999, 0.9999), "y": (0, 0.5, 0.75, 0.9, 0.99, 0.999, 0.9999)}


def plot_icc_ranking(table: pd.DataFrame, threshold: float) -> Figure:
    """Plot the ICCs in descending order, with their intervals as a band."""
    figure = create_figure(PAGE_WIDTH_IN, 3)
    axes = figure.subplots()
    ranked = table.dropna(subset="icc").sort_values("icc", ascending=False)
    ranks = np.arange(1, len(ranked) + 1)
    low, high = _transform_icc(ranked[["icc_low", "icc_high"]]).T
    axes.fill_between(ranks, low, high, color=BLUE, alpha=0.25, lw=0, step="mid")
    axes.plot(ranks, _transform_icc(ranked["icc"]), color=BLUE)
    _configure_icc_axis(axes, "y", "ICC(1)", threshold)
    axes.set_xlabel("Feature rank by ICC", fontsize=9)
    axes.locator_params("x", integer=True)
    return figure


def plot_icc_controls(table: pd.DataFrame, threshold: float) -> Figure:
    """Plot each feature's ICC against its volume correlation, its volume-adjusted ICC and its ICC under grid shifts."""
    figure = create_figure(PAGE_WIDTH_IN, 3.2)
    panels = figure.subplots(1, 3, sharey=True)
    correlations = table["volume_correlation"].abs()
    is_volume_correlated = correlations > VOLUME_CORRELATION_THRESHOLD
    x_by_panel = (correlations, *_transform_icc(table[["icc_volume_adjusted", "icc_shift"]]).T)
    y = _transform_icc(table["icc"])
    for axes, x in zip(panels, x_by_panel, strict=True):
        for in_series, colour, label in (
            (~is_volume_correlated, BLUE, "other features"),
            (is_volume_correlated, ORANGE, "correlated with volume"),
        ):
            axes.scatter(x[in_series], y[in_series], 9, colour, alpha=0.6, lw=0, label=label)
        if np.isnan(x).all():
            axes.text(0.5, 0.25, "Not available\nfor this study", color=MUTED, ha="center", transform=axes.transAxes)
        _configure_icc_axis(axes, "y", "ICC(1)" if axes is panels[0] else "", threshold)
    panels[0].set_xlim(-0.02, 1.02)
    panels[0].set_xlabel("Absolute Spearman correlation with volume", fontsize=9)
    panels[0].legend(frameon=False, fontsize=8, loc="upper left", markerscale=2, handletextpad=0)
    _configure_icc_axis(panels[1], "x", "Volume-adjusted ICC", threshold)
    _configure_icc_axis(panels[2], "x", "ICC under grid shifts", threshold)
    return figure


def plot_icc_by_class(table: pd.DataFrame, threshold: float) -> Figure:
    """Plot the ICCs as box plots by feature class and by image type."""
    figure = create_figure(PAGE_WIDTH_IN, 3)
    name_parts, groupings = parse_feature_names(table.index), ("feature_class", "image_type")
    width_ratios = [name_parts[grouping].nunique() + 1 for grouping in groupings]
    panels = figure.subplots(1, 2, sharey=True, width_ratios=width_ratios)
    for axes, grouping in zip(panels, groupings, strict=True):
        groups = {
            escape_mathtext(name): _transform_icc(iccs.dropna())
            for name, iccs in table["icc"].groupby(name_parts[grouping], sort=False)
        }
        axes.boxplot(
            list(groups.values()),
            tick_labels=list(groups),
            widths=0.55,
            medianprops={"color": BLUE, "lw": 2},
            flierprops={"markersize": 3, "markeredgecolor": MUTED},
        )
        axes.tick_params("x", labelrotation=30 if len(groups) > 3 and grouping == "image_type" else 0)
        _configure_icc_axis(axes, "y", "ICC(1)" if axes is panels[0] else "", threshold)
    return figure


def plot_source_comparison(first_source: IccSource, other_sources: Sequence[IccSource], threshold: float) -> Figure:
    """Plot the ICCs of `first_source` against those of each of `other_sources`, in a panel each."""
    column_count = min(len(other_sources), 3)
    row_count = math.ceil(len(other_sources) / column_count)
    figure = create_figure(3 * column_count + 0.6 * (column_count < 3), 3.1 * row_count)
    first_iccs = first_source.table["icc"]
    for panel_number, other_source in enumerate(other_sources, 1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        axes.axline((0, 0), slope=1, color=GRID, lw=1, zorder=0)
        other_iccs = other_source.table["icc"].reindex(first_iccs.index)
        axes.scatter(_transform_icc(other_iccs), _transform_icc(first_iccs), 9, BLUE, alpha=0.6, lw=0)
        _configure_icc_axis(axes, "x", escape_mathtext(other_source.name), threshold)
        _configure_icc_axis(axes, "y", escape_mathtext(first_source.name), threshold)
    return figure


def _transform_icc(icc: ArrayLike) -> np.ndarray:
    """Map ICCs to the axis scale -log10(1 - ICC), which resolves the many values close to 1."""
    return -np.log10(1 - np.clip(np.asarray(icc, float), 0, 0.99997))


def _configure_icc_axis(axes: Axes, axis_name: Literal["x", "y"], label: str, threshold: float) -> None:
    """Set the ticks, label and limits of an axis on the scale of `_transform_icc`, and draw the threshold."""
    axis, draw_line = (axes.xaxis, axes.axvline) if axis_name == "x" else (axes.yaxis, axes.axhline)
    ticks = _ICC_TICKS[axis_name]
    axis.set_ticks(_transform_icc(ticks), [f"{tick:g}" for tick in ticks])
    axis.set_label_text(label, fontsize=9)
    axes.set(**{f"{axis_name}lim": (-0.1, 4.65)})
    draw_line(float(_transform_icc(threshold)), color=MUTED, lw=0.8, ls="--")
