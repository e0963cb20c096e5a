"""The figure of `compare-preprocessing`."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reliomics.reports.plots import style

IMAGE_TYPE_LABELS = {"lbp": "LBP", "log": "LoG", "squareroot": "square root"}
"""The label of each image type whose name is not its label."""
_PIPELINE_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PURPLE, style.MUTED, style.YELLOW, style.INK)
_GROUP_WIDTH = 0.8


def plot_excellent_icc_bars(percentages: pd.Series, threshold: float) -> Figure:
    """Plot one sequence's bar chart, with a panel per region, a group per image type and a bar per pipeline.

    Args:
        percentages: The percentage of features that reach `threshold`, indexed by (region, image type, pipeline).
        threshold: The ICC threshold, for the axis label.
    """
    regions, image_types, pipelines = (percentages.index.unique(level) for level in range(3))
    column_count = min(len(regions), 2)
    row_count = math.ceil(len(regions) / column_count)
    tick_labels = [IMAGE_TYPE_LABELS.get(name, name).replace(" ", "\n") for name in image_types]
    figure = style.create_figure(style.PAGE_WIDTH_IN, 0.4 + 2.1 * row_count)
    for region_index, region in enumerate(regions):
        axes = figure.add_subplot(row_count, column_count, region_index + 1)
        for pipeline_index, pipeline in enumerate(pipelines):
            positions = np.arange(len(image_types)) + _GROUP_WIDTH * ((pipeline_index + 0.5) / len(pipelines) - 0.5)
            heights = [percentages[region, image_type, pipeline] for image_type in image_types]
            colour = _PIPELINE_COLOURS[pipeline_index % len(_PIPELINE_COLOURS)]
            axes.bar(positions, heights, _GROUP_WIDTH / len(pipelines), color=colour)
        axes.set_xticks(range(len(image_types)), tick_labels)
        axes.set_ylim(0, 100)
        axes.set_title(style.escape_mathtext(region), fontsize=10, loc="left")
        axes.set_ylabel(f"% with ICC ≥ {threshold:g}" if region_index % column_count == 0 else "", fontsize=9)
    figure.legend(
        axes.patches[:: len(image_types)],
        [style.escape_mathtext(pipeline) for pipeline in pipelines],
        loc="outside upper center",
        ncols=min(len(pipelines), 5),
        frameon=False,
        fontsize=9,
    )
    return figure
