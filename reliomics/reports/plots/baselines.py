"""The forest plot of a model and its baselines, which the reports of `train`, `validate` and `classify` share."""

import numpy as np
from matplotlib.axes import Axes

from reliomics.modelling.verdict import VOLUME_ALONE, BaselineComparison
from reliomics.reports.plots.style import BLUE, GRID, MUTED, ORANGE

_MAX_PERMUTATION_TICKS = 200


def draw_baseline_comparison(
    axes: Axes, comparison: BaselineComparison, metric_name: str, permutation_label: str
) -> None:
    """Draw a row per model with its estimate and interval, and a last row with a tick per permutation.

    Args:
        axes: The axes to draw on.
        comparison: The model and its baselines.
        metric_name: The metric on the x axis, such as "AUROC". Its chance level must be 0.5.
        permutation_label: The label of the last row.
    """
    names, permuted_values = comparison.model_names, comparison.permuted[:_MAX_PERMUTATION_TICKS]
    colours = {comparison.model: BLUE, VOLUME_ALONE: ORANGE}
    for row, name in enumerate(names):
        estimate, colour = comparison.bootstrap.get_estimate(name), colours.get(name, MUTED)
        axes.plot([estimate.low, estimate.high], [row, row], color=colour, linewidth=2)
        axes.plot(estimate.value, row, "o", color=colour)
    axes.plot(permuted_values, np.full(len(permuted_values), len(names)), "|", color=MUTED, alpha=0.6, markersize=9)
    axes.axvline(0.5, color=GRID, zorder=0)
    if comparison.has_volume:
        axes.axvline(comparison.bootstrap.observed[VOLUME_ALONE], color=ORANGE, linestyle=":", zorder=0)
    axes.set_yticks(range(len(names) + 1), [*names, permutation_label])
    axes.set(ylim=(len(names) + 0.6, -0.6), xlabel=f"{metric_name} (0.5 is chance)")
