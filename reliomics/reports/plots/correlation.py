"""The clustered heat map of correlations between features, which shows their redundancy."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedFormatter, FixedLocator
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from reliomics.modelling.selection import MAX_CORRELATION, compute_absolute_correlations, is_nearly_constant
from reliomics.reports.plots.style import MUTED, PAGE_WIDTH_IN, YELLOW, create_figure

_MAX_PLOTTED_FEATURES = 2000
_MAX_LABELS = 8


@dataclass(frozen=True)
class CorrelationMap:
    """The heat map with its caption and its clusters."""

    figure: Figure
    caption: str
    blocks: list[list[str]]
    """The feature names of each cluster, in plot order. Every pair in one correlates above `MAX_CORRELATION`."""


def plot_correlation_map(
    values: np.ndarray, names: Sequence[str], volumes_mm3: np.ndarray, labelled_names: Collection[str] = ()
) -> CorrelationMap | None:
    """Plot the absolute rank correlations among volume and the features, clustered by complete linkage.

    Features that are nearly constant or not finite are omitted. More than 2,000 are subsampled at a regular stride.

    Args:
        values: Feature values, of shape (lesions, features).
        names: The name of each feature.
        volumes_mm3: The volume of each lesion.
        labelled_names: The features to label beside volume. Only the first eight are used.

    Returns:
        The heat map, or None if fewer than two variables remain.
    """
    labelled_names = list(labelled_names)[:_MAX_LABELS]
    values, names = np.column_stack([volumes_mm3, values]), ["3D volume", *names]
    usable_columns = np.flatnonzero(np.isfinite(values).all(axis=0) & ~is_nearly_constant(values))
    if len(usable_columns) < 2:
        return None
    labelled_columns = [column for column in usable_columns if column == 0 or names[column] in labelled_names]
    stride = math.ceil(len(usable_columns) / _MAX_PLOTTED_FEATURES)
    columns = np.union1d(usable_columns[::stride], labelled_columns).astype(int)
    correlations = compute_absolute_correlations(values[:, columns], ranks=True)
    linkage = hierarchy.linkage(squareform(1 - correlations, checks=False).clip(0), "complete")
    order = hierarchy.leaves_list(linkage)
    cluster_ids = hierarchy.fcluster(linkage, 1 - MAX_CORRELATION, "distance")[order]
    blocks = np.split(np.arange(len(order)), np.flatnonzero(np.diff(cluster_ids)) + 1)

    ordered_columns = columns[order]
    labels = {row: names[column] for row, column in enumerate(ordered_columns) if column in labelled_columns}
    figure = _plot_heat_map(correlations[np.ix_(order, order)], blocks, labels)
    for axis in (figure.axes[0].xaxis, figure.axes[0].yaxis):  # Hidden, but they name the rows of the exported matrix.
        axis.set_major_locator(FixedLocator(range(len(order))))
        axis.set_major_formatter(FixedFormatter([names[column] for column in ordered_columns]))
    has_volume = usable_columns[0] == 0
    count_text = f"{len(columns) - has_volume}"
    if len(columns) < len(usable_columns):
        count_text += f" of the {len(usable_columns) - has_volume}"
    caption = (
        f"{'Volume and ' if has_volume else ''}{count_text} features, clustered by Spearman correlation, in "
        f"{len(blocks)} blocks. Within a frame, every pair correlates above {MAX_CORRELATION:g}."
    )
    return CorrelationMap(figure, caption, [[names[column] for column in ordered_columns[block]] for block in blocks])


def _plot_heat_map(correlations: np.ndarray, blocks: Sequence[np.ndarray], labels: Mapping[int, str]) -> Figure:
    """Plot an ordered matrix, with a frame around each block of row indices and `labels` for some rows."""
    figure = create_figure(PAGE_WIDTH_IN, 4.8)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0.39, 0.02, 0.512, 0.96))
    image = axes.imshow(correlations, cmap="Blues", vmin=0, vmax=1)
    for block in blocks:
        if len(block) > 1:
            axes.add_patch(Rectangle((block[0] - 0.5,) * 2, len(block), len(block), fill=False, color=YELLOW, lw=0.8))
    # Labels are evenly spaced, with leader lines, because those of adjacent rows would overlap.
    for label_index, (row, label) in enumerate(labels.items()):
        axes.annotate(
            label,
            xy=(0, row),
            xytext=(-0.06, 1 - (label_index + 0.5) / len(labels)),
            xycoords=axes.get_yaxis_transform(),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": MUTED, "linewidth": 0.6, "relpos": (1, 0.5), "shrinkB": 0},
            fontsize=7,
            ha="right",
            va="center",
        )
    axes.set_axis_off()
    figure.colorbar(
        image, figure.add_axes((0.915, 0.2, 0.015, 0.6)), ticks=(0, 1), label="Absolute Spearman correlation"
    )
    return figure
