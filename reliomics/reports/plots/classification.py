"""The figures of a classifier's discrimination. Each takes plain data."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reliomics.modelling.verdict import VOLUME_ALONE, BaselineComparison
from reliomics.reports.plots.baselines import draw_baseline_comparison
from reliomics.reports.plots.style import BLUE, GRID, INK, MUTED, ORANGE, PAGE_WIDTH_IN, create_figure


def plot_overview(comparison: BaselineComparison, roc_curves: pd.DataFrame) -> Figure:
    """Plot the AUROC of a model and of its baselines, beside ROC curves.

    Args:
        comparison: The AUROCs.
        roc_curves: A column of sensitivities per model, indexed by the false positive rate.
    """
    figure = create_figure(PAGE_WIDTH_IN, 3.2)
    auroc_axes, roc_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    draw_baseline_comparison(auroc_axes, comparison, "AUROC", "permuted labels")
    roc_axes.plot([0, 1], [0, 1], color=GRID)
    for name, sensitivities in roc_curves.items():
        colour = ORANGE if name == VOLUME_ALONE else BLUE
        roc_axes.plot([0, *roc_curves.index], [0, *sensitivities], color=colour, label=name)
    roc_axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", aspect=1)
    roc_axes.legend(frameon=False, fontsize=9, loc="lower right")
    return figure


def plot_threshold_sweep(rows: Sequence[Mapping[str, float]], volume_auroc: float | None) -> Figure:
    """Plot the AUROC at each ICC threshold, with random feature subsets of equal size as the control.

    Args:
        rows: The entries of "by_icc_threshold" in metrics.json.
        volume_auroc: The AUROC of volume alone, if there are volumes.
    """
    figure = create_figure(PAGE_WIDTH_IN, 3.3)
    axes, positions = figure.subplots(), np.arange(len(rows))
    for key, offset, colour, label in (
        ("auroc", -0.06, BLUE, "features that meet the threshold"),
        ("auroc_random", 0.06, MUTED, "a random subset of equal size"),
    ):
        means, sds = [row[key] for row in rows], [row[f"{key}_sd"] for row in rows]
        axes.errorbar(positions + offset, means, sds, fmt="o-", color=colour, elinewidth=0.8, markersize=5, label=label)
    if volume_auroc is not None:
        axes.axhline(volume_auroc, color=ORANGE, linestyle=":", label=VOLUME_ALONE)
    axes.set_xticks(positions, [f"{row['min_icc'] or 'none'}\n{row['features']:.0f}" for row in rows])
    axes.set(xlabel="ICC threshold, and the number of features retained", ylabel="AUROC")
    figure.legend(frameon=False, fontsize=9, ncols=3, loc="outside upper center")
    return figure


def plot_pipeline_heat_map(aurocs: pd.DataFrame, sds: pd.DataFrame) -> Figure:
    """Plot `aurocs` and their `sds`, by classifier (row) and selection method (column), and frame the best."""
    figure = create_figure(PAGE_WIDTH_IN, 4.2)
    axes, values, (row_count, column_count) = figure.subplots(), aurocs.to_numpy(), aurocs.shape
    # The colour scale spans at least 0.1, so that it does not exaggerate differences due to noise.
    low, high = min(values.min(), values.mean() - 0.05), max(values.max(), values.mean() + 0.05)
    figure.colorbar(axes.pcolormesh(values, cmap="Blues", vmin=low, vmax=high, ec="white"), label="AUROC", pad=0.02)
    for (row, column), auroc in np.ndenumerate(values):
        colour = "white" if auroc > low + 0.6 * (high - low) else INK
        text = f"{auroc:.3f}\n({sds.iloc[row, column]:.3f})"
        axes.text(column + 0.5, row + 0.5, text, color=colour, size=8, ha="center", va="center")
    best_row, best_column = divmod(int(values.argmax()), column_count)
    axes.bar(best_column + 0.5, 0.94, 0.96, best_row + 0.03, fill=False, edgecolor=ORANGE, linewidth=2.5)
    axes.set_xticks(np.arange(column_count) + 0.5, [name.replace(" ", "\n") for name in aurocs.columns])
    axes.set_yticks(np.arange(row_count) + 0.5, aurocs.index)
    axes.set(xlim=(0, column_count), ylim=(row_count, 0))
    return figure
